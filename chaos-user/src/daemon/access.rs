//! Who gets in. What they may then aim at is the allow-list's to say.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::body::Body;
use axum::extract::Request;
use axum::http::{HeaderMap, header};
use axum::middleware::Next;
use axum::response::Response;
use http_body_util::BodyExt;
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use super::TOKEN_VARIABLE;
use super::error::{ApiError, Code};
use crate::experiment::Refusal;
use crate::run::require_enabled;

const LARGEST_BODY: usize = 64 << 10;
/// A client that is still sending when the line closes sees a reset, and not why it was refused.
const MOST_DISCARDED: usize = 64 << 20;
const BODY_PATIENCE: Duration = Duration::from_secs(10);
const SHORTEST_TOKEN: usize = 16;

/// What is known of a connection before it has sent anything.
#[derive(Clone)]
pub enum Peer {
    /// The socket's permissions have let it in.
    Local(Caller),
    Remote(Caller, Token),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Caller {
    pub name: String,
    /// `None` over TCP.
    pub uid: Option<u32>,
    /// It is in a container of some kind, so its PIDs name other processes than ours do.
    pub has_other_pids: bool,
}

impl Caller {
    pub fn on_socket(uid: u32, pid: Option<i32>) -> Self {
        let user = nix::unistd::User::from_uid(uid.into()).ok().flatten();
        let namespace = |of: &str| Path::new("/proc").join(of).join("ns/pid").metadata().ok();
        let theirs = pid.and_then(|pid| namespace(&pid.to_string()));
        Self {
            name: user.map_or_else(|| uid.to_string(), |user| user.name),
            uid: Some(uid),
            has_other_pids: theirs
                .zip(namespace("self"))
                .is_some_and(|(theirs, ours)| theirs.ino() != ours.ino()),
        }
    }

    pub fn over_tcp(address: std::net::IpAddr) -> Self {
        Self {
            name: format!("token from {address}"),
            uid: None,
            has_other_pids: false,
        }
    }

    pub fn is_root(&self) -> bool {
        self.uid == Some(0)
    }
}

#[derive(Clone)]
pub struct Token(Arc<str>);

impl Token {
    pub fn find(file: Option<&Path>) -> Result<Self, Refusal> {
        let text = match file {
            Some(file) => std::fs::read_to_string(file).map_err(|error| {
                Refusal(format!(
                    "cannot read the token in {}: {error}",
                    file.display()
                ))
            })?,
            None => std::env::var(TOKEN_VARIABLE).map_err(|_| {
                Refusal(format!(
                    "--listen needs a token. Give --token-file FILE or set {TOKEN_VARIABLE}; \
                     `openssl rand -hex 24` makes one."
                ))
            })?,
        };
        let token = text.trim_start_matches('\u{feff}').trim();
        if token.len() < SHORTEST_TOKEN || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Refusal(format!(
                "the token must be one word of at least {SHORTEST_TOKEN} ASCII characters; \
                 `openssl rand -hex 24` makes one."
            )));
        }
        Ok(Self(token.into()))
    }

    fn check(&self, headers: &HeaderMap) -> Result<(), ApiError> {
        let given = text(headers, header::AUTHORIZATION.as_str())
            .and_then(|value| value.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        match given {
            Some((_, token)) if token.trim().as_bytes().ct_eq(self.0.as_bytes()).into() => Ok(()),
            Some(_) => Err(Code::Unauthorized.because("the token is wrong")),
            None => Err(Code::Unauthorized
                .because("there is no token; send the header `Authorization: Bearer TOKEN`")),
        }
    }
}

/// Stands before every route of the API, and hands it the [`Caller`].
pub async fn admit(
    Extension(peer): Extension<Peer>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let (mut head, body) = request.into_parts();
    let caller = match peer {
        // No token guards the socket, and a page could reach it through a forwarded port.
        Peer::Local(_) if is_from_browser(&head.headers) => {
            let cause = "the socket serves no web page or origin; a browser needs --listen";
            return Err(Code::Forbidden.because(cause));
        }
        Peer::Local(caller) => caller,
        Peer::Remote(..) if is_from_elsewhere(&head.headers) => {
            return Err(Code::Forbidden.because("a page on another origin cannot use the daemon"));
        }
        Peer::Remote(caller, token) => token.check(&head.headers).map(|()| caller)?,
    };
    let body = tokio::time::timeout(BODY_PATIENCE, read_within_limit(body))
        .await
        .map_err(|_| Code::BadRequest.because("the body did not arrive in time"))??;
    head.extensions.insert(caller);
    Ok(next.run(Request::from_parts(head, body.into())).await)
}

/// Stands before every route but status.
pub async fn require_gate(request: Request, next: Next) -> Result<Response, ApiError> {
    gate()?;
    Ok(next.run(request).await)
}

pub fn gate() -> Result<(), ApiError> {
    require_enabled()
        .map_err(|_| Code::Disabled.because("the daemon was started without PGCHAOS_ENABLED=true"))
}

async fn read_within_limit(mut body: Body) -> Result<Vec<u8>, ApiError> {
    let (mut kept, mut length) = (Vec::new(), 0);
    while length <= MOST_DISCARDED
        && let Some(frame) = body.frame().await
    {
        let data = match frame {
            Ok(frame) => frame.into_data().unwrap_or_default(),
            Err(_) if length > LARGEST_BODY => break,
            Err(error) => {
                return Err(Code::BadRequest.because(format!("cannot read the body: {error}")));
            }
        };
        length += data.len();
        if length <= LARGEST_BODY {
            kept.extend_from_slice(&data);
        }
    }
    if length > LARGEST_BODY {
        let cause = format!("the body is over the limit of {} KiB", LARGEST_BODY >> 10);
        return Err(Code::TooLarge.because(cause));
    }
    Ok(kept)
}

fn is_from_browser(headers: &HeaderMap) -> bool {
    headers.contains_key(header::ORIGIN) || headers.contains_key("sec-fetch-site")
}

/// The scheme is not compared, since a proxy in front may end TLS.
fn is_from_elsewhere(headers: &HeaderMap) -> bool {
    let origin = text(headers, "origin").and_then(|origin| origin.split_once("://"));
    let is_own = origin
        .zip(text(headers, "host"))
        .is_some_and(|((_, origin), host)| origin.eq_ignore_ascii_case(host));
    headers.contains_key(header::ORIGIN) && !is_own
        || matches!(
            text(headers, "sec-fetch-site"),
            Some("cross-site" | "same-site")
        )
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}
