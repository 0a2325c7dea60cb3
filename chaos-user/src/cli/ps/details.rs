//! What only a container engine or the server can add to a row.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::process::Stdio;
use std::time::Duration;

use anyhow::Result;
use tokio::process::Command;

use super::Row;
use crate::experiment::Dsn;
use crate::observe::Database;

const ENGINE_PATIENCE: Duration = Duration::from_secs(10);

const TLS_BY_CLIENT: &str = "select host(client_addr), client_port, ssl \
    from pg_stat_activity join pg_stat_ssl using (pid) where client_addr is not null";

/// Puts names in place of short ids.
pub async fn name_containers(rows: &mut [Row]) {
    if rows.iter().all(|row| row.container.is_none()) {
        return;
    }
    let (docker, podman) = tokio::join!(listing_of("docker"), listing_of("podman"));
    let lines = docker.iter().chain(&podman).flat_map(|text| text.lines());
    let names: HashMap<_, _> = lines.filter_map(|line| line.split_once(' ')).collect();
    for container in rows.iter_mut().filter_map(|row| row.container.as_mut()) {
        if let Some(&name) = names.get(container.as_str()) {
            name.clone_into(container);
        }
    }
}

async fn listing_of(engine: &str) -> Option<String> {
    let mut command = Command::new(engine);
    command.args(["ps", "--format", "{{.ID}} {{.Names}}"]);
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output();
    let output = tokio::time::timeout(ENGINE_PATIENCE, output).await;
    String::from_utf8(output.ok()?.ok()?.stdout).ok()
}

/// Fills in the rows that are still unknown and lead to the server of `dsn`.
pub async fn ask_about_tls(dsn: &Dsn, rows: &mut [Row]) -> Result<()> {
    if rows.iter().all(|row| row.tls.is_some()) {
        return Ok(());
    }
    let database = Database::new(dsn.clone());
    let sessions = database.rows(TLS_BY_CLIENT, usize::MAX).await?.sample;
    let by_client = sessions.iter().filter_map(|session| {
        let [Some(address), Some(port), Some(tls)] = &session[..] else {
            return None;
        };
        let client = SocketAddr::new(address.parse().ok()?, port.parse().ok()?);
        Some((client, tls == "t"))
    });
    let by_client: HashMap<_, _> = by_client.collect();
    let addresses = addresses_of(dsn).await;
    for row in rows {
        let route = row.route.filter(|it| addresses.contains(&it.server));
        row.tls = row
            .tls
            .or(route.and_then(|it| by_client.get(&it.client).copied()));
    }
    Ok(())
}

async fn addresses_of(dsn: &Dsn) -> Vec<SocketAddr> {
    let hosts = dsn.get("hostaddr").or(dsn.get("host"));
    let hosts = hosts.filter(|_| !dsn.names_unix_socket());
    let mut addresses = Vec::new();
    for host in hosts.unwrap_or("127.0.0.1,::1").split(',') {
        let found = tokio::net::lookup_host((host, dsn.port())).await;
        addresses.extend(found.into_iter().flatten());
    }
    addresses
}
