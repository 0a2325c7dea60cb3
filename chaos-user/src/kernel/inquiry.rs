//! What the faults that act on processes and servers need to know of the connections.

use std::collections::{HashMap, HashSet};
use std::net::SocketAddr;

use anyhow::Result;

use super::busy::was_lately_at_work;
use super::injector::Injector;
use super::notice::{Activity, Notice};
use super::tracked::Tracked;
use crate::experiment::ServiceId;
use crate::target::{AgentId, OpenSocket, sockets_of};

/// An open connection, as it was a moment ago.
#[derive(Clone, Debug)]
pub struct Glimpse {
    pub cookie: u64,
    pub agent: AgentId,
    pub service: ServiceId,
    pub client: SocketAddr,
    pub server: SocketAddr,
    /// It was open before the programs saw it.
    pub was_adopted: bool,
    pub is_at_work: bool,
    pub awaits_reply: bool,
    has_unsent: bool,
}

impl Injector {
    /// Every agent's connections, in the order of their opening.
    pub fn glimpse(&self) -> Vec<Glimpse> {
        let mut all: Vec<&Tracked> = self.tracked.values().collect();
        all.sort_by_key(|connection| connection.ordinal);
        let mut asked = HashSet::new();
        let mut sockets: HashMap<u64, OpenSocket> = HashMap::new();
        for Tracked { network, route, .. } in &all {
            if asked.insert((network.namespace.inode(), route.server.port())) {
                let listed = network.table.borrow_mut().connected_to(route.server.port());
                sockets.extend(listed.into_iter().flatten().map(|it| (it.cookie, it)));
            }
        }
        let glimpse = |connection: &Tracked| {
            let socket = sockets.get(&connection.cookie)?;
            (socket.state == chaos_ebpf::TCP_ESTABLISHED).then(|| Glimpse {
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
        all.into_iter().filter_map(glimpse).collect()
    }

    /// Tells of a fault that is about to end this connection from the server's side.
    pub fn strike(&mut self, connection: &Glimpse) {
        let what = Activity::Struck {
            busy: connection.is_at_work || connection.awaits_reply,
            awaiting: connection.awaits_reply,
        };
        self.tell(
            (connection.agent, connection.service),
            connection.cookie,
            super::now(),
            what,
        );
    }

    /// Has every connection report its next try and its next answer, as after a rule's hit.
    pub fn expect_answers(&mut self) -> Result<()> {
        self.switch.acts = self.switch.acts.wrapping_add(1);
        self.write_switch()
    }

    /// The process that opened the connection, or if that has handed it on, whichever of `others`
    /// holds it now.
    pub fn holder_of(&self, cookie: u64, others: impl FnOnce() -> Vec<u32>) -> Option<u32> {
        let connection = self.tracked.get(&cookie)?;
        let among = |pids: &[u32]| {
            let found = sockets_of(pids, &[connection.route.server.port()]).ok()?;
            let mut held = found.into_iter().flat_map(|(_, held)| held);
            held.find_map(|(pid, socket)| (socket.cookie == cookie).then_some(pid))
        };
        among(&[connection.pid]).or_else(|| among(&others()))
    }

    /// For the connection of an agent that `fault` has killed: resets it if another fault is
    /// withholding a message, which would otherwise arrive when that fault lifts.
    pub fn end_if_withheld(&mut self, fault: usize, connection: &Glimpse) {
        if connection.has_unsent
            && self.unreleased.contains_key(&connection.cookie)
            && let Some(tracked) = self.tracked.get(&connection.cookie)
        {
            self.cuts.order(tracked, fault, super::now());
        }
    }

    /// Ends the agent's side of the connections that tripped a `kill`. A dead agent's socket would
    /// live on, and send the withheld message as soon as the hold lifted.
    pub fn end_tripped(&mut self, fault: usize, cookie: u64) {
        self.lift(fault);
        let survivor = self.tracked.get(&cookie);
        if let Some(connection) = survivor.filter(|it| !matches!(it.state(), Ok(None)))
            && let Err(error) = connection.destroy()
            && !matches!(connection.state(), Ok(None))
        {
            self.notices.push(Notice::Doubt(format!(
                "a killed agent's socket could not be destroyed, so its withheld message may still arrive: {error}"
            )));
        }
    }
}
