//! What the faults that act on processes and servers need to know of the connections.

use std::collections::{HashMap, HashSet};
use std::net::SocketAddr;

use super::busy::was_lately_at_work;
use super::tracked::Tracked;
use crate::experiment::ServiceId;
use crate::target::{AgentId, OpenSocket, sockets_of};

/// An open connection, as it was a moment ago.
#[derive(Clone, Debug)]
pub struct ConnectionSnapshot {
    pub cookie: u64,
    pub agent: AgentId,
    pub service: ServiceId,
    pub client: SocketAddr,
    pub server: SocketAddr,
    /// It was open before the programs saw it.
    pub was_adopted: bool,
    pub is_at_work: bool,
    pub awaits_reply: bool,
    pub(super) has_unsent: bool,
}

/// Of those that are still established.
pub fn snapshots(all: Vec<&Tracked>) -> Vec<ConnectionSnapshot> {
    let mut asked = HashSet::new();
    let mut sockets: HashMap<u64, OpenSocket> = HashMap::new();
    for Tracked { network, route, .. } in &all {
        if asked.insert((network.namespace.inode(), route.server.port())) {
            let listed = network.table.borrow_mut().connected_to(route.server.port());
            sockets.extend(listed.into_iter().flatten().map(|it| (it.cookie, it)));
        }
    }
    let snapshot = |connection: &Tracked| {
        let socket = sockets.get(&connection.cookie)?;
        (socket.state == chaos_ebpf::TCP_ESTABLISHED).then(|| ConnectionSnapshot {
            cookie: connection.cookie,
            agent: connection.agent,
            service: connection.service,
            client: connection.route.client,
            server: connection.route.server,
            was_adopted: !connection.reports_close,
            is_at_work: was_lately_at_work(socket.since_sent, socket.data_segments_sent),
            has_unsent: socket.unacknowledged > 0,
            awaits_reply: socket.since_sent < socket.since_received,
        })
    };
    all.into_iter().filter_map(snapshot).collect()
}

/// The process that opened the connection, or if that has handed it on, whichever of `others`
/// holds it now.
pub fn holder_of(connection: &Tracked, others: impl FnOnce() -> Vec<u32>) -> Option<u32> {
    let among = |pids: &[u32]| {
        let found = sockets_of(pids, &[connection.route.server.port()]).ok()?;
        let mut held = found.into_iter().flat_map(|(_, held)| held);
        held.find_map(|(pid, socket)| (socket.cookie == connection.cookie).then_some(pid))
    };
    among(&[connection.pid]).or_else(|| among(&others()))
}
