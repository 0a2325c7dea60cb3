//! Finds the backends of the target's own connections, and has the server end them.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};

use anyhow::Result;

use super::task::{Report, Task};
use crate::history::{Ends, counted, port_of_socket};
use crate::kernel::ConnectionSnapshot;
use crate::observe::Database;
use crate::target::LocalEnds;

pub const CLIENTS: &str = "select pid, coalesce(host(client_addr), ''), client_port, current_setting('port'), datname \
    from pg_stat_activity where client_port <> 0";

/// The `client_port` of a client on a Unix socket.
const NO_PORT: i32 = -1;

/// A client, and the server's port. The address alone is not enough: a connection to a
/// pooler can have the very one that a bystander has to the server.
#[derive(PartialEq, Eq, Hash)]
enum Key {
    Address(SocketAddr, u16),
    Backend(u32, u16),
}

pub struct Backend {
    pub pid: u32,
    pub database: String,
    pub connection: ConnectionSnapshot,
}

pub async fn end(task: Task<'_>, function: &str) -> Result<()> {
    if !task.connections.is_empty()
        && let Err(error) = call_on_backends(&task, function).await
    {
        task.doubt(error);
    }
    task.report(Report::Terminated);
    Ok(())
}

async fn call_on_backends(task: &Task<'_>, function: &str) -> Result<()> {
    let database = Database::new(task.dsn()?.clone());
    let rows = database.rows(CLIENTS, usize::MAX).await?.sample.into_iter();
    let rows = rows.map(|row| row.into_iter().flatten().collect());
    let found = find(task, rows.collect()).into_iter();
    let found: HashMap<u32, ConnectionSnapshot> = found.map(|it| (it.pid, it.connection)).collect();
    if found.is_empty() {
        return Ok(());
    }
    task.mark_terminating(found.values().cloned().collect());
    // With the port too, so that a PID which has changed hands is left alone.
    let pair = |(pid, it): (_, &ConnectionSnapshot)| match &it.ends {
        Ends::Tcp { client, .. } => format!("({pid}, {})", client.port()),
        Ends::Unix(_) => format!("({pid}, {NO_PORT})"),
    };
    let pairs = Vec::from_iter(found.iter().map(pair)).join(", ");
    let sql = format!(
        "select pid, {function}(pid) from pg_stat_activity where (pid, client_port) in (values {pairs})"
    );
    for row in database.rows(&sql, usize::MAX).await?.sample {
        if let [Some(pid), Some(ended)] = &row[..]
            && ended == "t"
            && let Some(connection) = found.get(&pid.parse()?).cloned()
        {
            task.report(Report::Hit(vec![connection]));
            task.resume_after_its_end();
        }
    }
    Ok(())
}

/// Those of the firing's connections that have a backend among the rows of [`CLIENTS`].
pub fn find(task: &Task, rows: Vec<Vec<String>>) -> Vec<Backend> {
    let dsn_port = task.dsn().map_or(0, |dsn| dsn.port());
    let found = backends_of(&task.connections, rows, dsn_port);
    if found.is_empty() && !task.connections.is_empty() {
        // Not a doubt: they may only have closed, and a fault that never fires is one anyway.
        task.note(format!(
            "{} found no backend for {}: the server must see the agents' own addresses, with no pooler or NAT between, and the dsn's role must be allowed to see their sessions, as by pg_read_all_stats",
            task.fault.kind.name(),
            counted(task.connections.len() as u64, "connection")
        ));
    }
    found
}

/// `dsn_port` is the one through which the rows were asked for.
pub fn backends_of(
    connections: &[ConnectionSnapshot],
    rows: Vec<Vec<String>>,
    dsn_port: u16,
) -> Vec<Backend> {
    let own_port = rows.first().and_then(|row| row.get(3)?.parse().ok());
    let read = |row: Vec<String>| {
        let [pid, address, port, server_port, database] = <[_; 5]>::try_from(row).ok()?;
        let (pid, server_port) = (pid.parse().ok()?, server_port.parse().ok()?);
        let key = match (address.parse::<IpAddr>(), port.parse::<i32>().ok()?) {
            (_, NO_PORT) => Key::Backend(pid, server_port),
            (address, port) => {
                let client = SocketAddr::new(address.ok()?.to_canonical(), port.try_into().ok()?);
                Key::Address(client, server_port)
            }
        };
        Some((key, (pid, database)))
    };
    let mut by_key: HashMap<Key, (u32, String)> = rows.into_iter().filter_map(read).collect();
    let mut local_ends = LocalEnds::default();
    let with_backend = |it: &ConnectionSnapshot| {
        let key = match &it.ends {
            // A Kubernetes Service or a published port changes the server's port and keeps the
            // client's address, which then has to be enough.
            &Ends::Tcp { client, server } => {
                let is_translated = |&port: &u16| {
                    server.port() == dsn_port
                        && port != dsn_port
                        && by_key.contains_key(&Key::Address(client, port))
                        && local_ends.is_alone(it.pid, client, server)
                };
                Key::Address(
                    client,
                    own_port.filter(is_translated).unwrap_or(server.port()),
                )
            }
            Ends::Unix(ends) => Key::Backend(ends.backend, port_of_socket(&ends.path)?),
        };
        let (pid, database) = by_key.remove(&key)?;
        let connection = it.clone();
        Some(Backend {
            pid,
            database,
            connection,
        })
    };
    connections.iter().filter_map(with_backend).collect()
}
