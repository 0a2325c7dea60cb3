//! The Postgres servers on this host, in every network namespace, as `/proc` shows them.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs;
use std::net::SocketAddr;

use procfs::FromRead;
use procfs::net::TcpState;
use procfs::process::Stat;

use super::encryption::StatusReader;
use super::{Namespace, Process, UnixSocket};

/// One scan of every server. Take it once, then ask about any number of connections.
#[derive(Default)]
pub struct Servers {
    /// By client and server. `None` where the holder is no backend, or namespaces share the pair.
    backends: HashMap<(SocketAddr, SocketAddr), Option<u32>>,
    status: StatusReader,
    /// The ports that they listen on, over TCP or as the name of a Unix socket.
    pub ports: BTreeSet<u16>,
    /// By the inode of each socket that a postmaster's child holds.
    holders: HashMap<u64, u32>,
    postmasters: HashSet<u32>,
}

impl Servers {
    pub fn find() -> Self {
        let mut processes = server_processes();
        // Just after a fork the postmaster still holds its backend's socket, so the younger wins.
        processes.sort_by_key(Process::start_order);
        let mut holders = HashMap::new();
        let mut by_namespace = BTreeMap::new();
        for &Process { pid, .. } in processes.iter().rev() {
            for inode in Process::socket_inodes(pid) {
                holders.entry(inode).or_insert(pid);
            }
            // The oldest is the least likely to exit before its tables are read.
            if let Ok(namespace) = Namespace::of_process(pid) {
                by_namespace.insert(namespace.inode(), pid);
            }
        }
        // Without root, this is the only namespace that can be told.
        if let Ok(own) = Namespace::of_process(std::process::id()) {
            by_namespace.insert(own.inode(), std::process::id());
        }
        let mut servers = Self::default();
        for pid in by_namespace.into_values() {
            if let Ok(member) = procfs::process::Process::new(pid as i32) {
                servers.read_tcp(&member, &holders);
            }
            let listeners = Namespace::of_process(pid).and_then(|it| UnixSocket::listening_in(&it));
            for listener in listeners
                .iter()
                .flatten()
                .filter(|it| holders.contains_key(&it.inode))
            {
                servers.ports.extend(listener.server_port());
            }
        }
        let postmasters = HashSet::<u32>::from_iter(postmasters(&processes).map(|it| it.pid));
        holders.retain(|_, pid| !postmasters.contains(pid));
        Self {
            holders,
            postmasters,
            ..servers
        }
    }

    /// The backend that has the server's end of a connection over a Unix socket.
    pub fn backend_holding(&self, inode: u64) -> Option<u32> {
        self.holders.get(&inode).copied()
    }

    /// Whether one of them listens on this Unix socket, and not a pooler.
    pub fn has_socket(&self, path: &str) -> bool {
        (self.postmasters.iter()).any(|&pid| listens_on(pid, |it| it.path.as_deref() == Some(path)))
    }

    /// The backend at the other end of a client's connection. `None` if that is on another host,
    /// or behind a pooler or NAT.
    pub fn backend_of(&self, client: SocketAddr, server: SocketAddr) -> Option<u32> {
        *self.backends.get(&(canonical(client), canonical(server)))?
    }

    /// As [`Self::backend_of`]; failing that, the one backend whose client has the same port,
    /// which a NAT keeps when it can.
    pub fn backend_despite_nat(&self, client: SocketAddr, server: SocketAddr) -> Option<u32> {
        if let Some(&holder) = self.backends.get(&(canonical(client), canonical(server))) {
            return holder;
        }
        let all = self.backends.iter();
        let same_port = all.filter(|((other, _), _)| other.port() == client.port());
        let mut alike = same_port.filter_map(|(_, holder)| *holder);
        alike.next().filter(|_| alike.next().is_none())
    }

    /// Whether a connection uses TLS, found without sending on it. `None` when that is not certain.
    pub fn uses_tls(&mut self, client: SocketAddr, server: SocketAddr) -> Option<bool> {
        let backend = self.backend_of(client, server)?;
        self.status.uses_tls(backend, client.port())
    }

    fn read_tcp(&mut self, member: &procfs::process::Process, holders: &HashMap<u64, u32>) {
        if holders.is_empty() {
            return;
        }
        let tables = [member.tcp(), member.tcp6()];
        // A table that changes while it is read may list a socket twice.
        let sockets: HashMap<_, _> = (tables.into_iter().flatten().flatten())
            .filter(|socket| socket.inode != 0)
            .map(|socket| (socket.inode, socket))
            .collect();
        for (inode, socket) in sockets {
            let holder = holders.get(&inode).copied();
            if socket.state == TcpState::Listen {
                self.ports
                    .extend(holder.map(|_| socket.local_address.port()));
            } else {
                let (client, server) = (socket.remote_address, socket.local_address);
                let ends = self.backends.entry((canonical(client), canonical(server)));
                ends.and_modify(|known| *known = None).or_insert(holder);
            }
        }
    }
}

/// Those that listen on a Unix socket that is named after this port, in any folder.
pub fn postmasters_on_socket(port: u16) -> Vec<u32> {
    let processes = server_processes();
    let pids = postmasters(&processes).map(|it| it.pid);
    pids.filter(|&pid| listens_on(pid, |it| it.server_port() == Some(port)))
        .collect()
}

fn listens_on(pid: u32, is_wanted: impl Fn(&UnixSocket) -> bool) -> bool {
    let listeners = Namespace::of_process(pid).and_then(|it| UnixSocket::listening_in(&it));
    let mut wanted = listeners.into_iter().flatten().filter(is_wanted);
    wanted.any(|it| Process::socket_inodes(pid).any(|own| own == it.inode))
}

fn postmasters(servers: &[Process]) -> impl Iterator<Item = &Process> {
    let pids = HashSet::<u32>::from_iter(servers.iter().map(|it| it.pid));
    servers.iter().filter(move |it| !pids.contains(&it.parent))
}

/// The kernel names a process after its file, which a package may have renamed: Nix runs
/// `.postgres-wrapped`. The title of its children tells such a server from `postgrest`.
fn server_processes() -> Vec<Process> {
    const NAMES: [&str; 2] = ["postgres", "postmaster"];
    let mut processes = Process::all();
    processes.retain(|process| NAMES.iter().any(|name| process.comm.contains(name)));
    let is_renamed = |process: &Process| !NAMES.contains(&process.comm.as_str());
    let titled = (processes.iter())
        .filter(|process| is_renamed(process) && process.command_line().starts_with(b"postgres: "));
    let families: HashSet<u32> = titled.flat_map(|it| [it.pid, it.parent]).collect();
    processes.retain(|process| {
        // A backend has no title for a moment after its fork.
        !is_renamed(process)
            || families.contains(&process.pid)
            || families.contains(&process.parent)
    });
    processes
}

fn canonical(address: SocketAddr) -> SocketAddr {
    (address.ip().to_canonical(), address.port()).into()
}

/// From a backend's process title. `None` if that does not tell, as with `update_process_title` off.
pub fn is_idle_outside_transaction(pid: u32) -> Option<bool> {
    let title = title_of(pid)?;
    if activity_in(&title)? != "idle" {
        return Some(false);
    }
    // The title overwrites the arguments and the environment, and is cut where those ended.
    let stat = Stat::from_file(format!("/proc/{pid}/stat")).ok()?;
    let room = stat.env_end?.checked_sub(stat.arg_start?)?;
    (room > (title.len() + " in\0".len()) as u64).then_some(true)
}

/// From a backend's process title, once it has logged in.
pub fn database_in_title(pid: u32) -> Option<String> {
    let title = title_of(pid)?;
    let (names, _) = split_title(&title)?;
    names.split_whitespace().next_back().map(Into::into)
}

fn title_of(pid: u32) -> Option<String> {
    let line = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
    Some(String::from_utf8_lossy(line.split(|&byte| byte == 0).next()?).into())
}

fn activity_in(title: &str) -> Option<&str> {
    split_title(title)?.1.strip_prefix(' ')
}

/// A title is `postgres: USER DATABASE HOST(PORT) ACTIVITY`, and the names may hold anything. Gives
/// what stands before and after the peer.
fn split_title(title: &str) -> Option<(&str, &str)> {
    let title = title.strip_prefix("postgres: ")?.trim_end();
    let is_peer = |word: &str| {
        let port = word.strip_suffix(')').and_then(|it| it.rsplit_once('('));
        word == "[local]" || port.is_some_and(|(_, port)| port.parse::<u16>().is_ok())
    };
    let peer = title.rsplit(' ').find(|word| is_peer(word))?;
    title.rsplit_once(peer)
}

#[test]
fn the_activity_is_what_follows_the_peer() {
    for (title, activity) in [
        ("postgres: app app ::1(40000) idle  ", Some("idle")),
        ("postgres: 15/main: app app [local] idle", Some("idle")),
        ("postgres: a(1) idle db(2) SELECT", Some("SELECT")),
        (
            "postgres: a b db(2) idle in transaction (aborted)",
            Some("idle in transaction (aborted)"),
        ),
        ("postgres: app idle 10.0.0.1(40000) ", None),
        ("postgres: checkpointer ", None),
        ("worker db(2) idle", None),
    ] {
        assert_eq!(activity_in(title), activity, "{title}");
    }
}
