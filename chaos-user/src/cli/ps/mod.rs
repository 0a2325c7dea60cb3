//! `pgchaos ps`.

mod details;

use std::collections::HashMap;
use std::net::SocketAddr;

use anyhow::{Context, Result};
use clap::Args;
use console::{Alignment, measure_text_width, pad_str};
use itertools::Itertools;
use serde::Serialize;

use super::print;
use crate::experiment::Dsn;
use crate::report::{printable, say};
use crate::run::command_to_retype;
use crate::target::{
    Hierarchy, Namespace, Node, OpenSocket, Process, Servers, SocketTable, container_of,
    is_idle_outside_transaction, unit_of,
};

#[derive(Args)]
pub struct Arguments {
    /// The server's port [default: the one in --dsn, else PGPORT, else 5432]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    port: Option<u16>,
    /// Ask this server which connections use TLS; one on this host needs no asking
    #[arg(long, value_name = "URL")]
    dsn: Option<String>,
    /// Print an array, with an object for each connection
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Row {
    pid: u32,
    process: String,
    cgroup: Option<String>,
    unit: Option<String>,
    container: Option<String>,
    pod: Option<String>,
    tls: Option<bool>,
    client: SocketAddr,
    server: SocketAddr,
    backend: Option<u32>,
    idle: Option<bool>,
}

pub async fn main(arguments: &Arguments) -> Result<u8> {
    let dsn = arguments.dsn.as_deref().map(Dsn::parse).transpose()?;
    let port = match arguments.port.or(dsn.as_ref().map(Dsn::port)) {
        Some(port) => port,
        None => Dsn::parse("postgresql://")?.port(),
    };
    let (sockets, closed_namespaces) = sockets_to(port)?;
    let mut servers = Servers::find();
    let mut rows = rows_for(&sockets, &mut servers);
    details::name_containers(&mut rows).await;
    if let Some(dsn) = dsn
        && let Err(error) = details::ask_about_tls(&dsn, &mut rows).await
    {
        say(format!("warning: cannot read pg_stat_ssl: {error:#}"));
    }

    if arguments.json {
        print(serde_json::to_string_pretty(&rows)?);
    } else if !rows.is_empty() {
        print(table(&rows));
    }
    let unseen = sockets.len() - rows.len();
    let is_root = nix::unistd::geteuid().is_root();
    if sockets.is_empty() {
        let in_sight = if is_root { "" } else { " in sight" };
        say(format!(
            "Nobody{in_sight} is connected to port {port} over TCP."
        ));
    }
    tell_of_other_ways_in(&servers, port, sockets.is_empty());
    if unseen > 0 {
        say(format!(
            "Connections to port {port} whose process is hidden: {unseen}."
        ));
    }
    if !is_root {
        say(format!(
            "Other users' processes and other network namespaces are hidden. To see them all:\n\n    {}",
            command_to_retype(false)
        ));
    } else if closed_namespaces > 0 {
        say(format!(
            "Network namespaces that pgchaos may not enter, and so are hidden: {closed_namespaces}."
        ));
    }
    Ok(0)
}

/// Those in every namespace, and the number of namespaces that could not be read.
fn sockets_to(port: u16) -> Result<(Vec<OpenSocket>, usize)> {
    let list = |namespace: &Namespace| SocketTable::open(namespace)?.connected_to(port);
    let own = Namespace::open("/proc/self/ns/net".as_ref()).context("cannot read /proc")?;
    let mut sockets = list(&own).context("cannot list the sockets (CONFIG_INET_DIAG)")?;
    let mut closed_namespaces = 0;
    let all = Namespace::all();
    for other in all.iter().filter(|it| it.inode() != own.inode()) {
        match list(other) {
            Ok(more) => sockets.extend(more),
            Err(_) => closed_namespaces += 1,
        }
    }
    // A socket that its process has closed lingers without an inode.
    sockets.retain(|socket| socket.inode != 0);
    Ok((sockets, closed_namespaces))
}

fn rows_for(sockets: &[OpenSocket], servers: &mut Servers) -> Vec<Row> {
    let hierarchy = Hierarchy::find().ok();
    let node = hierarchy.as_ref().map(Node::look).unwrap_or_default();
    let mut unclaimed: HashMap<_, _> = sockets.iter().map(|it| (it.inode, it)).collect();
    let mut processes = Process::all();
    // A socket that was inherited goes to the oldest process that holds it.
    processes.sort_by_key(|process| (process.start_time, process.pid));
    let mut rows = Vec::new();
    for Process { pid, comm, .. } in processes {
        for socket in Process::socket_inodes(pid).filter_map(|inode| unclaimed.remove(&inode)) {
            let cgroup = hierarchy.as_ref().and_then(|it| it.of_process(pid));
            let backend = servers.backend_of(socket.client, socket.server);
            rows.push(Row {
                pid,
                process: comm.clone(),
                cgroup: cgroup.as_ref().map(ToString::to_string),
                unit: cgroup.as_ref().and_then(unit_of),
                container: cgroup.as_ref().and_then(container_of),
                pod: cgroup.as_ref().and_then(|it| node.pod_of(it)),
                tls: servers.uses_tls(socket.client, socket.server),
                client: socket.client,
                server: socket.server,
                backend,
                idle: backend.and_then(is_idle_outside_transaction),
            });
        }
    }
    rows.sort_by_key(|row| (row.pid, row.client));
    rows
}

fn tell_of_other_ways_in(servers: &Servers, port: u16, is_unused: bool) {
    let others = servers.ports.iter().filter(|&&it| it != port).join(", ");
    if is_unused && !others.is_empty() {
        say(format!(
            "Postgres listens on other ports: {others}. Choose one with --port."
        ));
    }
    let sockets = servers.unix_clients.iter();
    for (port, clients) in sockets.filter(|&(&other, _)| is_unused || other == port) {
        say(format!(
            "Clients on the Unix socket .s.PGSQL.{port}: {clients}. pgchaos cannot fault those; \
             connect them with host=127.0.0.1."
        ));
    }
}

fn table(rows: &[Row]) -> String {
    let optional = |text: &Option<String>| text.as_deref().map_or("-".into(), printable);
    let cells = |row: &Row| {
        let tls = row.tls.map_or("?", |tls| if tls { "yes" } else { "no" });
        vec![
            row.pid.to_string(),
            printable(&row.process),
            optional(&row.cgroup),
            optional(&row.unit),
            optional(&row.container),
            tls.into(),
            row.client.to_string(),
            row.server.to_string(),
        ]
    };
    let heading = "PID PROCESS CGROUP UNIT CONTAINER TLS CLIENT SERVER";
    let mut lines = vec![heading.split(' ').map(String::from).collect_vec()];
    lines.extend(rows.iter().map(cells));
    if rows.iter().any(|row| row.pod.is_some()) {
        let pods = rows.iter().map(|row| optional(&row.pod));
        for (line, pod) in lines
            .iter_mut()
            .zip(std::iter::once("POD".into()).chain(pods))
        {
            line.insert(2, pod);
        }
    }
    // The last column is not padded.
    for column in 0..lines[0].len() - 1 {
        let widths = lines.iter().map(|line| measure_text_width(&line[column]));
        let width = widths.max().unwrap_or_default();
        for line in &mut lines {
            line[column] = pad_str(&line[column], width, Alignment::Left, None).into();
        }
    }
    lines.iter().map(|line| line.join("  ")).join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_and_names_stay_text() {
        let row = |process: &str, tls| Row {
            pid: 7,
            process: process.into(),
            cgroup: Some("/".into()),
            unit: None,
            container: None,
            pod: None,
            tls,
            client: "[::1]:9".parse().unwrap(),
            server: "[::1]:5".parse().unwrap(),
            backend: None,
            idle: None,
        };
        assert_eq!(
            table(&[row("a\x1b[2J\nb", Some(true)), row("労働者", None)]),
            "PID  PROCESS  CGROUP  UNIT  CONTAINER  TLS  CLIENT   SERVER\n\
             7    a\u{fffd}[2J b  /       -     -          yes  [::1]:9  [::1]:5\n\
             7    労働者   /       -     -          ?    [::1]:9  [::1]:5"
        );
    }
}
