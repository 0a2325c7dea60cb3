//! Talks to a daemon on its socket, for `status` and `reset`.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use axum::http::{Method, Request, header};
use http_body_util::BodyExt;
use serde::de::DeserializeOwned;
use tokio::net::UnixStream;

use super::error::{ApiError, Code};
use super::routes::PREFIX;
use crate::experiment::Refusal;
use crate::observe::http;

const PATIENCE: Duration = Duration::from_secs(10);
/// A reset waits for the users' own rollback commands.
const RESET_PATIENCE: Duration = Duration::from_secs(120);

pub struct Client(pub PathBuf);

impl Client {
    pub async fn get<T: DeserializeOwned>(&self, route: &str) -> Result<T> {
        self.call(Method::GET, route, PATIENCE).await
    }

    pub async fn reset(&self) -> Result<super::Stopped> {
        self.call(Method::POST, "reset", RESET_PATIENCE).await
    }

    async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        route: &str,
        patience: Duration,
    ) -> Result<T> {
        let socket = self.0.display();
        let stream = UnixStream::connect(&self.0).await.map_err(|error| match error.kind() {
            ErrorKind::PermissionDenied => anyhow!(Refusal(format!(
                "only root and the daemon's --group may use {socket}; try sudo"
            ))),
            ErrorKind::NotFound | ErrorKind::ConnectionRefused => anyhow!(
                "no daemon listens on {socket}. Start `pgchaos daemon`, or name its socket with --socket."
            ),
            _ => anyhow!("cannot connect to {socket}: {error}"),
        })?;
        let request = Request::builder()
            .method(method)
            .uri(format!("{PREFIX}/{route}"))
            .header(header::HOST, "localhost");
        let exchange = async {
            let (head, body) = http::send(stream, request).await?.into_parts();
            anyhow::Ok((head.status, body.collect().await?.to_bytes()))
        };
        let (status, body) = tokio::time::timeout(patience, exchange)
            .await
            .map_err(|_| anyhow!("it said nothing for {} s", patience.as_secs()))
            .flatten()
            .with_context(|| format!("the daemon on {socket} did not answer"))?;
        let not_ours = || format!("what listens on {socket} does not answer as a pgchaos daemon");
        if status.is_success() {
            return serde_json::from_slice(&body).with_context(not_ours);
        }
        let ApiError { error, code } = serde_json::from_slice(&body).with_context(not_ours)?;
        match code {
            Code::Failed => Err(anyhow!(error)),
            _ => Err(Refusal(error).into()),
        }
    }
}
