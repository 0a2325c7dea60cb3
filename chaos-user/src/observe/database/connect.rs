//! Opening a connection the way libpq would for the invoking user: to the first host that will do.

use std::fmt;
use std::time::Instant;

use anyhow::Result;
use itertools::Itertools;
use tokio::time::timeout;
use tokio_postgres::error::{DbError, SqlState};

pub use super::login::Connection;
use super::login::{Failure, Login};
use super::settings::{Settings, default_host};
use crate::experiment::{DEFAULT_PORT, Dsn, Endpoint, Refusal, SessionKind};

/// A connection to another server than the pinned one lasts so many times as long as it took to
/// make, so that the waits for a server that is silent take a small part of the time.
const STAND_IN_LIFE: u32 = 10;

/// What each attempt ran into.
#[derive(Debug, Default)]
pub struct CannotConnect(Vec<(Endpoint, Failure)>);

impl CannotConnect {
    /// The refusals of the servers that answered.
    pub fn refusals(&self) -> impl Iterator<Item = &DbError> {
        (self.0.iter()).filter_map(|(_, failure)| failure.said.as_deref())
    }
}

impl std::error::Error for CannotConnect {}

impl fmt::Display for CannotConnect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = (self.0.iter())
            .map(|(server, Failure { cause, .. })| format!("at {server}: {cause}{}", cure(cause)));
        let lines = lines.unique().join("\nnor ");
        write!(f, "cannot connect to Postgres {lines}")
    }
}

/// The servers that a connection string names, with an entry for each address of a name.
pub struct Candidates<'a> {
    dsn: &'a Dsn,
    logins: Vec<Login>,
    failures: CannotConnect,
}

pub async fn connect(dsn: &Dsn) -> Result<Connection> {
    let (began, wanted) = (Instant::now(), dsn.wanted_sessions()?);
    let Some(pinned) = dsn.pinned() else {
        return Candidates::of(dsn).await?.first(wanted).await;
    };
    // By its address, so that it waits for no other host's name.
    let only_pinned = dsn.narrowed_to(pinned);
    let mut first = Candidates::of(&only_pinned).await?;
    // A server that has come up since the choice does not displace it, though libpq would prefer it.
    let least = wanted.last().copied().unwrap_or(SessionKind::Any);
    if let Some(connection) = first.pass(least).await? {
        return Ok(connection);
    }
    let mut others = Candidates::of(dsn).await?;
    others.logins.retain(|login| login.server != *pinned);
    others.failures.0.splice(..0, first.failures.0);
    let mut connection = others.first(wanted).await?;
    connection.expires = Some(Instant::now() + began.elapsed() * STAND_IN_LIFE);
    Ok(connection)
}

impl<'a> Candidates<'a> {
    pub async fn of(dsn: &'a Dsn) -> Result<Self> {
        let owned = dsn.clone();
        // This reads the user database, the password file and certificates.
        let named = tokio::task::spawn_blocking(move || logins(&Settings::new(owned))).await??;
        let mut candidates = Self {
            dsn,
            logins: Vec::new(),
            failures: CannotConnect::default(),
        };
        for login in named {
            candidates.resolve(login).await;
        }
        Ok(candidates)
    }

    async fn resolve(&mut self, login: Login) {
        let server = &login.server;
        if server.address.is_some() || server.is_unix_socket() {
            return self.logins.push(login);
        }
        let lookup = tokio::net::lookup_host((server.host.as_str(), server.port));
        let cause = match timeout(login.limit(), lookup).await {
            Ok(Ok(addresses)) => {
                return self.logins.extend(addresses.map(|address| {
                    let mut login = login.clone();
                    login.server.address = Some(address.ip());
                    login
                }));
            }
            Ok(Err(error)) => format!("error connecting to server: {error}"),
            Err(_) => "no answer from the resolver".into(),
        };
        self.failures.0.push((server.clone(), Failure::new(cause)));
    }

    pub fn are_several(&self) -> bool {
        self.logins.len() + self.failures.0.len() > 1
    }

    /// Tries all the servers for each kind of session in turn.
    pub async fn first(mut self, wanted: &[SessionKind]) -> Result<Connection> {
        // Where there is no choice, a preference makes no difference.
        let least = &wanted[wanted.len() - 1..];
        for &kind in if self.are_several() { wanted } else { least } {
            if let Some(connection) = self.pass(kind).await? {
                return Ok(connection);
            }
        }
        Err(self.failures.into())
    }

    /// Tries each server, and forgets those that cannot be reached.
    async fn pass(&mut self, wanted: SessionKind) -> Result<Option<Connection>> {
        for login in self.logins.clone() {
            let Some(connection) = self.log_in(&login).await else {
                // As in libpq: a server that is up and turns us away ends the search.
                let is_final = |said: &DbError| *said.code() != SqlState::CANNOT_CONNECT_NOW;
                if self.failures.refusals().any(is_final) {
                    return Err(std::mem::take(&mut self.failures).into());
                }
                self.logins.retain(|other| other.server != login.server);
                continue;
            };
            if wanted == SessionKind::Any {
                return Ok(Some(connection));
            }
            let failure = match timeout(login.limit(), connection.role()).await {
                Ok(Ok(role)) => match role.objection(wanted) {
                    Some(objection) => Failure::new(objection.into()),
                    None => return Ok(Some(connection)),
                },
                Ok(Err(error)) => Failure::new(Failure::of(&error, self.dsn).cause),
                Err(_) => silence(&login),
            };
            self.failures.0.push((login.server, failure));
        }
        Ok(None)
    }

    async fn log_in(&mut self, login: &Login) -> Option<Connection> {
        let mut failures = Vec::new();
        for &mode in login.ssl_modes {
            match timeout(login.limit(), login.attempt(mode, self.dsn)).await {
                Ok(Ok(connection)) => return Some(connection),
                Ok(Err(failure)) => failures.push(failure),
                Err(_) => {
                    failures.push(silence(login));
                    break;
                }
            }
        }
        let located = failures.into_iter().map(|it| (login.server.clone(), it));
        self.failures.0.extend(located);
        None
    }
}

fn silence(login: &Login) -> Failure {
    let limit = humantime::format_duration(login.limit());
    Failure::new(format!("no answer within {limit}"))
}

fn cure(cause: &str) -> &'static str {
    if cause.contains("password missing") {
        "; put the password in the dsn, PGPASSWORD or ~/.pgpass"
    } else if cause.contains("Peer authentication") {
        "; pgchaos connects as root, so name a TCP host and a password in the dsn"
    } else if cause.contains("UnsupportedCertVersion") {
        "; the server's certificate is X.509 version 1, so reissue it with a subjectAltName"
    } else if cause.contains("invalid peer certificate") {
        "; check sslrootcert, and that the host is among the certificate's subjectAltNames"
    } else if cause.contains("error connecting") || cause.contains("no answer") {
        "; check that the server runs, and that the dsn reaches it from this host"
    } else {
        ""
    }
}

fn logins(settings: &Settings) -> Result<Vec<Login>> {
    let (hosts, addresses) = (settings.list("host"), settings.list("hostaddr"));
    let ports = settings.list("port");
    let login = |index: usize| {
        let given = |list: &[&str]| Some(list.get(index)?.to_string()).filter(|it| !it.is_empty());
        // One port serves every host; in a list, a gap is the default.
        let port = match ports.get(index) {
            Some(port) => port.trim().parse().unwrap_or(DEFAULT_PORT),
            None => settings.dsn.port(),
        };
        let address = given(&addresses);
        let host = given(&hosts).or(address.clone());
        let address = address.map(|address| {
            let refusal = |_| Refusal::new(format!("hostaddr `{address}` is not an IP address"));
            address.parse().map_err(refusal)
        });
        let server = Endpoint {
            host: host.unwrap_or_else(|| default_host(port)),
            address: address.transpose()?,
            port,
        };
        Login::new(settings, server)
    };
    (0..hosts.len().max(addresses.len()).max(1))
        .map(login)
        .collect()
}

#[cfg(test)]
mod tests {
    use tokio_postgres::config::SslMode;

    use super::*;

    fn planned(host: &str, port: &str, mode: &str) -> Result<Vec<(String, SslMode)>> {
        let dsn = Dsn::from_pairs([("host", host), ("port", port), ("sslmode", mode)]);
        let attempts = logins(&Settings::new(dsn))?.into_iter().flat_map(|login| {
            let place = login.server.to_string();
            (login.ssl_modes.iter()).map(move |mode| (place.clone(), *mode))
        });
        Ok(attempts.collect())
    }

    #[test]
    fn each_host_is_tried_in_turn_and_a_unix_socket_without_tls() {
        let plan = planned("a,/sockets", "1,2", "prefer");
        let expected = [
            ("a, port 1".into(), SslMode::Prefer),
            ("a, port 1".into(), SslMode::Disable),
            ("/sockets, port 2".into(), SslMode::Disable),
        ];
        assert_eq!(plan.unwrap(), expected);
    }

    #[test]
    fn require_never_falls_back_and_a_misspelling_is_refused() {
        let plan = planned("a", "1", "require").unwrap();
        assert_eq!(plan, [("a, port 1".into(), SslMode::Require)]);
        assert!(planned("a", "1", "required").unwrap_err().is::<Refusal>());
    }
}
