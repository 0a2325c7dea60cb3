//! Opening a connection the way libpq would for the invoking user.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tokio::task::AbortHandle;
use tokio_postgres::config::SslMode;
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::error::explain;
use super::settings::{Settings, default_host, login};
use super::tls;
use crate::experiment::{DEFAULT_PORT, Dsn, Refusal};

const CONNECT_LIMIT: Duration = Duration::from_secs(5);

pub struct Connection {
    pub client: Client,
    driver: AbortHandle,
}

/// Otherwise the socket would stay open until a query that nobody waits for had ended.
impl Drop for Connection {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

/// One way to reach one server.
struct Attempt {
    place: String,
    config: Config,
    tls: MakeRustlsConnect,
}

pub async fn connect(dsn: &Dsn) -> Result<Connection> {
    let owned = dsn.clone();
    // This reads the user database, the password file and certificates.
    let plan = move || attempts(&Settings::new(owned));
    let mut failures: Vec<String> = Vec::new();
    let mut silent = None;
    for Attempt { place, config, tls } in tokio::task::spawn_blocking(plan).await?? {
        if silent.as_ref() == Some(&place) {
            continue;
        }
        // The driver's own timeout does not cover the handshake.
        let limit = config
            .get_connect_timeout()
            .copied()
            .unwrap_or(CONNECT_LIMIT);
        let cause = match tokio::time::timeout(limit, config.connect(tls)).await {
            Ok(Ok((client, driver))) => {
                return Ok(Connection {
                    client,
                    driver: tokio::spawn(driver).abort_handle(),
                });
            }
            Ok(Err(error)) => explain(&error, "", dsn).to_string(),
            Err(_) => {
                silent = Some(place.clone());
                format!("no answer within {}", humantime::format_duration(limit))
            }
        };
        let failure = format!("at {place}: {cause}{}", cure(&cause));
        if !failures.contains(&failure) {
            failures.push(failure);
        }
    }
    Err(anyhow!(
        "cannot connect to Postgres {}",
        failures.join("\nnor ")
    ))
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

fn attempts(settings: &Settings) -> Result<Vec<Attempt>> {
    let (hosts, addresses) = (settings.list("host"), settings.list("hostaddr"));
    let ports = settings.list("port");
    let mut attempts = Vec::new();
    for index in 0..hosts.len().max(addresses.len()).max(1) {
        let given = |list: &[String]| list.get(index).filter(|item| !item.is_empty()).cloned();
        // One port serves every host; in a list, a gap is the default.
        let port = ports.get(index).map_or(settings.dsn.port(), |port| {
            port.trim().parse().unwrap_or(DEFAULT_PORT)
        });
        let address = given(&addresses);
        let host = given(&hosts)
            .or(address.clone())
            .unwrap_or_else(|| default_host(port));

        let mut config = login(settings, &host, port);
        if let Some(address) = address {
            let refusal = || Refusal::new(format!("hostaddr `{address}` is not an IP address"));
            config.hostaddr(address.parse().map_err(|_| refusal())?);
        }
        // libpq never uses TLS on a Unix socket.
        let mode = if host.starts_with('/') {
            "disable".into()
        } else {
            tls::mode(settings)
        };
        let tries: &[SslMode] = match mode.as_str() {
            "disable" => &[SslMode::Disable],
            "allow" => &[SslMode::Disable, SslMode::Prefer],
            "prefer" => &[SslMode::Prefer, SslMode::Disable],
            "require" | "verify-ca" | "verify-full" => &[SslMode::Require],
            other => anyhow::bail!(Refusal::new(format!(
                "sslmode `{other}` is not one of disable, allow, prefer, require, verify-ca and verify-full"
            ))),
        };
        let tls = tls::connector(settings, &mode).context("cannot set up TLS")?;
        attempts.extend(tries.iter().map(|mode| Attempt {
            place: format!("{host}, port {port}"),
            config: config.clone().ssl_mode(*mode).clone(),
            tls: tls.clone(),
        }));
    }
    Ok(attempts)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn planned(pairs: &[(&str, &str)]) -> Result<Vec<(String, SslMode)>> {
        let dsn = Dsn::from_pairs(pairs.iter().copied());
        let attempts = attempts(&Settings::new(dsn))?;
        Ok(attempts
            .into_iter()
            .map(|it| (it.place, it.config.get_ssl_mode()))
            .collect())
    }

    #[test]
    fn each_host_is_tried_in_turn_and_a_unix_socket_without_tls() {
        let plan = planned(&[
            ("host", "a,/sockets"),
            ("port", "1,2"),
            ("sslmode", "prefer"),
        ]);
        let expected = [
            ("a, port 1".into(), SslMode::Prefer),
            ("a, port 1".into(), SslMode::Disable),
            ("/sockets, port 2".into(), SslMode::Disable),
        ];
        assert_eq!(plan.unwrap(), expected);
    }

    #[test]
    fn require_never_falls_back_and_a_misspelling_is_refused() {
        let plan = |mode| planned(&[("host", "a"), ("port", "1"), ("sslmode", mode)]);
        assert_eq!(
            plan("require").unwrap(),
            [("a, port 1".into(), SslMode::Require)]
        );
        assert!(plan("required").unwrap_err().is::<Refusal>());
    }
}
