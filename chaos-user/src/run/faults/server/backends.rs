//! Has the server end the backends of the target's own connections, as by `pg_terminate_backend`.

use std::collections::HashMap;
use std::net::SocketAddr;

use anyhow::{Context, Result};

use super::task::{Report, Task};
use crate::history::counted;
use crate::kernel::ConnectionSnapshot;
use crate::observe::Database;

const CLIENTS: &str = "select pid, host(client_addr), client_port, current_setting('port') \
    from pg_stat_activity where client_port > 0";

/// A client's address, and the server's port. The address alone is not enough: a connection to a
/// pooler can have the very one that a bystander has to the server.
type Ends = (SocketAddr, u16);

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
    let database = Database::new(task.dsn.clone().context("there is no dsn")?);
    let backends = backends_by_ends(&database).await?;
    let with_backend = |it: &ConnectionSnapshot| {
        Some((*backends.get(&(it.client, it.server.port()))?, it.clone()))
    };
    let found: HashMap<u32, ConnectionSnapshot> =
        task.connections.iter().filter_map(with_backend).collect();
    if found.is_empty() {
        // Not a doubt: they may only have closed, and a fault that never fires is one anyway.
        let text = format!(
            "{} found no backend for {}: the server must see the agents' own addresses, with no pooler or NAT between, and the dsn's role must be allowed to see their sessions",
            task.fault.kind.name(),
            counted(task.connections.len() as u64, "connection")
        );
        task.note(text);
        return Ok(());
    }
    task.mark_terminating(found.values().cloned().collect());
    // With the port too, so that a PID which has changed hands is left alone.
    let pair = |(pid, it): (_, &ConnectionSnapshot)| format!("({pid}, {})", it.client.port());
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
        }
    }
    Ok(())
}

async fn backends_by_ends(database: &Database) -> Result<HashMap<Ends, u32>> {
    let read = |row: Vec<Option<String>>| {
        let [pid, address, port, server_port] = <[_; 4]>::try_from(row).ok()?;
        let address: std::net::IpAddr = address?.parse().ok()?;
        let client = SocketAddr::new(address.to_canonical(), port?.parse().ok()?);
        Some(((client, server_port?.parse().ok()?), pid?.parse().ok()?))
    };
    let rows = database.rows(CLIENTS, usize::MAX).await?;
    Ok(rows.sample.into_iter().filter_map(read).collect())
}
