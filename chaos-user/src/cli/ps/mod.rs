//! `pgchaos ps`.

mod details;

use std::collections::HashMap;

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
    Hierarchy, Namespace, Node, OpenSocket, Process, Route, Servers, SocketTable, UnixSocket,
    container_of, is_idle_outside_transaction, unit_of,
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
    client: String,
    server: String,
    /// The same two, over TCP.
    #[serde(skip)]
    route: Option<Route>,
    backend: Option<u32>,
    idle: Option<bool>,
}

enum Socket {
    Tcp(OpenSocket),
    /// The server's end, which has the path and knows the client's inode.
    Unix(UnixSocket),
}

impl Socket {
    /// A socket that its process has closed lingers without one.
    fn client_inode(&self) -> Option<u64> {
        match self {
            Self::Tcp(socket) => Some(socket.inode).filter(|&it| it != 0),
            Self::Unix(socket) => socket.peer,
        }
    }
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
        say(format!("Nobody{in_sight} is connected to port {port}."));
    }
    if sockets.is_empty() {
        tell_of_other_ports(&servers, port);
    }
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
fn sockets_to(port: u16) -> Result<(Vec<Socket>, usize)> {
    let list = |namespace: &Namespace| {
        let over_tcp = SocketTable::open(namespace)?
            .connected_to(port)?
            .into_iter();
        // `doctor` tells of a kernel that cannot list these.
        let mut local = UnixSocket::connected_in(namespace).unwrap_or_default();
        local.retain(|it| it.server_port() == Some(port));
        let all = over_tcp
            .map(Socket::Tcp)
            .chain(local.into_iter().map(Socket::Unix));
        std::io::Result::Ok(Vec::from_iter(all))
    };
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
    sockets.retain(|socket| socket.client_inode().is_some());
    Ok((sockets, closed_namespaces))
}

fn rows_for(sockets: &[Socket], servers: &mut Servers) -> Vec<Row> {
    let hierarchy = Hierarchy::find().ok();
    let node = hierarchy.as_ref().map(Node::look).unwrap_or_default();
    let mut unclaimed: HashMap<_, _> = sockets
        .iter()
        .filter_map(|it| Some((it.client_inode()?, it)))
        .collect();
    let mut processes = Process::all();
    // A socket that was inherited goes to the oldest process that holds it.
    processes.sort_by_key(|process| (process.start_time, process.pid));
    let mut rows = Vec::new();
    for Process { pid, comm, .. } in processes {
        for socket in Process::socket_inodes(pid).filter_map(|inode| unclaimed.remove(&inode)) {
            let cgroup = hierarchy.as_ref().and_then(|it| it.of_process(pid));
            let (client, server, route, backend, tls) = match socket {
                Socket::Tcp(it) => (
                    it.client.to_string(),
                    it.server.to_string(),
                    Some(it.route()),
                    servers.backend_of(it.client, it.server),
                    servers.uses_tls(it.client, it.server),
                ),
                Socket::Unix(it) => {
                    let (path, backend) = (it.path.clone(), servers.backend_holding(it.inode));
                    (
                        "[local]".into(),
                        path.unwrap_or_default(),
                        None,
                        backend,
                        Some(false),
                    )
                }
            };
            rows.push(Row {
                pid,
                process: comm.clone(),
                cgroup: cgroup.as_ref().map(ToString::to_string),
                unit: cgroup.as_ref().and_then(unit_of),
                container: cgroup.as_ref().and_then(container_of),
                pod: cgroup.as_ref().and_then(|it| node.pod_of(it)),
                tls,
                client,
                server,
                route,
                backend,
                idle: backend.and_then(is_idle_outside_transaction),
            });
        }
    }
    rows.sort_by_key(|row| (row.pid, row.route.map(|it| it.client)));
    rows
}

fn tell_of_other_ports(servers: &Servers, port: u16) {
    let others = servers.ports.iter().filter(|&&it| it != port).join(", ");
    if !others.is_empty() {
        say(format!(
            "Postgres listens on other ports: {others}. Choose one with --port."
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
            row.client.clone(),
            printable(&row.server),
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
            client: "[::1]:9".into(),
            server: "[::1]:5".into(),
            route: None,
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
