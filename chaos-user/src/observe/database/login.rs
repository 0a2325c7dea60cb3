//! Logging in at one server.

use std::io;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};
use tokio::task::AbortHandle;
use tokio_postgres::config::SslMode;
use tokio_postgres::error::DbError;
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{Client, Config, SimpleQueryMessage};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::auth::Guarded;
use super::error::explain;
use super::settings::{Settings, login};
use super::tls;
use crate::experiment::{Dsn, Endpoint, Refusal, SessionKind};

const CONNECT_LIMIT: Duration = Duration::from_secs(5);

pub struct Connection {
    pub client: Client,
    pub server: Endpoint,
    /// For one that stands in for the pinned server: when to try that again.
    pub expires: Option<Instant>,
    driver: AbortHandle,
}

/// Otherwise the socket would stay open until a query that nobody waits for had ended.
impl Drop for Connection {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

/// What a session may do.
#[derive(Clone, Copy)]
pub struct Role {
    pub is_standby: bool,
    pub is_read_only: bool,
}

impl Role {
    /// Why it is not of that kind, if it is not.
    pub fn objection(self, wanted: SessionKind) -> Option<&'static str> {
        match wanted {
            SessionKind::ReadWrite | SessionKind::Primary if self.is_standby => {
                Some("the server is a standby")
            }
            SessionKind::ReadWrite if self.is_read_only => Some("the session is read-only"),
            SessionKind::ReadOnly if !self.is_read_only => Some("the session is not read-only"),
            SessionKind::Standby if !self.is_standby => Some("the server is not a standby"),
            _ => None,
        }
    }
}

impl Connection {
    /// The first value that a query of pgchaos's own gives.
    pub async fn value(&self, sql: &str) -> Result<Option<String>, tokio_postgres::Error> {
        let messages = self.client.simple_query(sql).await?;
        Ok(messages.iter().find_map(|message| match message {
            SimpleQueryMessage::Row(row) => row.get(0).map(str::to_owned),
            _ => None,
        }))
    }

    pub async fn role(&self) -> Result<Role, tokio_postgres::Error> {
        let sql = "select case when pg_catalog.pg_is_in_recovery() then 'standby' \
                   else pg_catalog.current_setting('transaction_read_only') end";
        let answer = self.value(sql).await?;
        Ok(Role {
            is_standby: answer.as_deref() == Some("standby"),
            is_read_only: answer.as_deref() != Some("off"),
        })
    }
}

#[derive(Debug)]
pub struct Failure {
    pub cause: String,
    /// The server's own refusal, if that is what it was.
    pub said: Option<Box<DbError>>,
}

impl Failure {
    pub fn new(cause: String) -> Self {
        Self { cause, said: None }
    }

    pub fn of(error: &tokio_postgres::Error, dsn: &Dsn) -> Self {
        Self {
            cause: explain(error, "", dsn).to_string(),
            said: error.as_db_error().cloned().map(Box::new),
        }
    }
}

/// All that it takes to log in at one host.
#[derive(Clone)]
pub struct Login {
    pub server: Endpoint,
    /// To be tried in turn.
    pub ssl_modes: &'static [SslMode],
    config: Config,
    tls: MakeRustlsConnect,
    allowed_auth: Option<Vec<&'static str>>,
}

impl Login {
    /// This reads the password file and certificates.
    pub fn new(settings: &Settings, server: Endpoint) -> Result<Self> {
        // libpq never uses TLS on a Unix socket.
        let mode = match server.is_unix_socket() {
            true => "disable",
            false => tls::mode(settings),
        };
        let ssl_modes: &[SslMode] = match mode {
            "disable" => &[SslMode::Disable],
            "allow" => &[SslMode::Disable, SslMode::Prefer],
            "prefer" => &[SslMode::Prefer, SslMode::Disable],
            // `no-verify` is node-postgres's.
            "require" | "no-verify" | "verify-ca" | "verify-full" => &[SslMode::Require],
            other => anyhow::bail!(Refusal::new(format!(
                "sslmode `{other}` is not one of disable, allow, prefer, require, verify-ca and verify-full"
            ))),
        };
        Ok(Self {
            config: login(settings, &server.host, server.port),
            tls: tls::connector(settings, mode).context("cannot set up TLS")?,
            allowed_auth: settings.dsn.allowed_auth()?,
            ssl_modes,
            server,
        })
    }

    /// How long one attempt may take.
    pub fn limit(&self) -> Duration {
        let given = self.config.get_connect_timeout();
        given.copied().unwrap_or(CONNECT_LIMIT)
    }

    pub async fn attempt(&self, mode: SslMode, dsn: &Dsn) -> Result<Connection, Failure> {
        let unreachable =
            |error: io::Error| Failure::new(format!("error connecting to server: {error}"));
        let Endpoint { host, port, .. } = &self.server;
        let logged_in = match self.server.address {
            Some(address) => {
                let stream = TcpStream::connect((address, *port)).await;
                let stream = stream.map_err(unreachable)?;
                stream.set_nodelay(true).map_err(unreachable)?;
                self.over(stream, mode).await
            }
            None => {
                let stream = UnixStream::connect(format!("{host}/.s.PGSQL.{port}")).await;
                self.over(stream.map_err(unreachable)?, mode).await
            }
        };
        logged_in.map_err(|error| Failure::of(&error, dsn))
    }

    async fn over<S>(&self, stream: S, mode: SslMode) -> Result<Connection, tokio_postgres::Error>
    where
        S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        let mut tls = self.tls.clone();
        let Ok(tls) = MakeTlsConnect::<Guarded<S>>::make_tls_connect(&mut tls, &self.server.host);
        let stream = Guarded::new(stream, self.allowed_auth.clone());
        let tls = Guarded::new(tls, self.allowed_auth.clone());
        let mut config = self.config.clone();
        let (client, driver) = config.ssl_mode(mode).connect_raw(stream, tls).await?;
        Ok(Connection {
            client,
            server: self.server.clone(),
            expires: None,
            driver: tokio::spawn(driver).abort_handle(),
        })
    }
}
