//! What the faults that act on processes and servers need to know of the connections.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use chaos_ebpf::{TCP_ESTABLISHED, UNIX_COOKIE};

use super::busy::was_lately_at_work;
use super::connections::Connections;
use super::now;
use super::tracked::{Opening, Tracked};
use crate::experiment::ServiceId;
use crate::history::Ends;
use crate::target::{AgentId, OpenSocket, Process, sockets_of};

/// An open connection, as it was a moment ago.
#[derive(Clone, Debug)]
pub struct ConnectionSnapshot {
    pub cookie: u64,
    pub agent: AgentId,
    /// The process that opened it, or was found to hold it.
    pub pid: u32,
    pub service: ServiceId,
    pub ends: Ends,
    /// It was open before the programs saw it.
    pub was_adopted: bool,
    pub is_at_work: bool,
    pub awaits_reply: bool,
    pub(super) has_unsent: bool,
}

/// Of those that are still established.
pub fn snapshots(connections: &Connections) -> Vec<ConnectionSnapshot> {
    let (all, mut asked) = (connections.in_order(|_| true), HashSet::new());
    let mut sockets: HashMap<u64, OpenSocket> = HashMap::new();
    for Tracked { network, route, .. } in all.iter().filter_map(|it| connections.get(it.cookie)) {
        if asked.insert((network.namespace.inode(), route.server.port())) {
            let listed = network.table.borrow_mut().connected_to(route.server.port());
            sockets.extend(listed.into_iter().flatten().map(|it| (it.cookie, it)));
        }
    }
    let snapshot = |connection: &Opening| {
        let (is_at_work, awaits_reply, has_unsent) = match connection.ends {
            Ends::Tcp { .. } => {
                let socket = sockets
                    .get(&connection.cookie)
                    .filter(|it| it.state == TCP_ESTABLISHED)?;
                let is_at_work = was_lately_at_work(socket.since_sent, socket.data_segments_sent);
                (
                    is_at_work,
                    socket.since_sent < socket.since_received,
                    socket.unacknowledged > 0,
                )
            }
            Ends::Unix(_) => {
                let entry = connections.entry(connection.cookie)?;
                let silence = now().saturating_sub(Duration::from_nanos(entry.last_request));
                (
                    was_lately_at_work(silence, entry.turns.into()),
                    entry.awaits_reply != 0,
                    false,
                )
            }
        };
        Some(ConnectionSnapshot {
            cookie: connection.cookie,
            agent: connection.agent,
            pid: connection.pid,
            service: connection.service,
            ends: connection.ends.clone(),
            was_adopted: !connection.reports_close,
            is_at_work,
            has_unsent,
            awaits_reply,
        })
    };
    all.into_iter().filter_map(snapshot).collect()
}

/// The process that opened the connection, or if that has handed it on, whichever of `others`
/// holds it now.
pub fn holder_of(connection: &Opening, others: impl FnOnce() -> Vec<u32>) -> Option<u32> {
    let among = |pids: &[u32]| {
        let Ends::Tcp { server, .. } = connection.ends else {
            let is_it = |inode| UNIX_COOKIE | inode == connection.cookie;
            return pids
                .iter()
                .copied()
                .find(|&pid| Process::socket_inodes(pid).any(is_it));
        };
        let found = sockets_of(pids, &[server.port()]).ok()?;
        let mut held = found.into_iter().flat_map(|(_, held)| held);
        held.find_map(|(pid, socket)| (socket.cookie == connection.cookie).then_some(pid))
    };
    among(&[connection.pid]).or_else(|| among(&others()))
}
