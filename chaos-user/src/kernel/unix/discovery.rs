//! Finds the agents' connections over a Unix socket that no probe has reported: those from before
//! the run, to a server that started later, or to a pooler.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use chaos_ebpf::UNIX_COOKIE;

use super::table::{Found, Table};
use crate::kernel::{Pace, now};
use crate::target::{AgentId, Finder, Namespace, Process, Servers, TargetAgents, UnixSocket};

const LOOKING: Pace = Pace {
    share: 600,
    shortest: Duration::from_secs(1),
    longest: Duration::from_secs(10),
};

pub struct Discovery {
    pub port: u16,
    next_look: Duration,
    /// The inodes of the clients that need no second look while the target has these processes.
    settled: HashSet<u64>,
    pids: Vec<u32>,
}

/// An agent, and the path of its socket.
type Unreadable = (AgentId, String);

impl Discovery {
    pub fn new(port: u16) -> Self {
        Self {
            port,
            next_look: Duration::ZERO,
            settled: HashSet::new(),
            pids: Vec::new(),
        }
    }

    pub fn next_due(&self, table: &Table) -> Duration {
        self.next_look
            .min(table.next_check().unwrap_or(Duration::MAX))
    }

    pub fn look(
        &mut self,
        target: &mut TargetAgents,
        is_known: impl Fn(u64) -> bool,
        is_first: bool,
    ) -> (Vec<Found>, Vec<Unreadable>) {
        if now() < self.next_look {
            return Default::default();
        }
        let news;
        (news, self.next_look) = LOOKING.keep(|| self.search(target, is_known, is_first));
        news
    }

    fn search(
        &mut self,
        target: &mut TargetAgents,
        is_known: impl Fn(u64) -> bool,
        is_first: bool,
    ) -> (Vec<Found>, Vec<Unreadable>) {
        let holders = holders(target);
        let pids = Vec::from_iter(holders.iter().map(|&(pid, _)| pid));
        if self.pids != pids {
            (self.pids, self.settled) = (pids, HashSet::new());
        }
        let mut new = self.accepted();
        self.settled.retain(|client| new.contains_key(client));
        new.retain(|&client, _| !is_known(UNIX_COOKIE | client) && self.settled.insert(client));
        let mut held = Vec::new();
        for &(pid, agent) in &holders {
            let own = Process::socket_inodes(pid).take_while(|_| !new.is_empty());
            let own = Vec::from_iter(own.filter(|it| new.contains_key(it)));
            held.extend(
                own.iter()
                    .filter_map(|it| Some((pid, agent, new.remove_entry(it)?))),
            );
        }
        if held.is_empty() {
            return Default::default();
        }
        target.admit(&held.iter().map(|&(pid, ..)| pid).collect());
        let (servers, mut found, mut unreadable) = (Servers::find(), Vec::new(), Vec::new());
        for (pid, agent, (client, socket)) in held {
            let (Some(agent), Some(path)) = (agent.or(target.agent_of(pid)), socket.path) else {
                continue;
            };
            let chosen = target.agent(agent).chosen;
            match servers.backend_holding(socket.inode) {
                Some(backend) => found.push(Found {
                    cookie: UNIX_COOKIE | client,
                    agent,
                    chosen,
                    pid,
                    backend,
                    path,
                    born: if is_first { Duration::ZERO } else { now() },
                    ordinal: None,
                    was_seen_opening: false,
                }),
                // It has ended meanwhile, or its backend has yet to start.
                None if servers.has_socket(&path) => drop(self.settled.remove(&client)),
                None => unreadable.extend(chosen.then_some((agent, path))),
            }
        }
        (found, unreadable)
    }

    /// The server's end of each connection to the database from the target's namespaces, by the client's inode.
    fn accepted(&self) -> HashMap<u64, UnixSocket> {
        let namespaces = self
            .pids
            .iter()
            .filter_map(|&pid| Some((Namespace::inode_of(pid)?, pid)));
        let list = |pid| UnixSocket::connected_in(&Namespace::of_process(pid).ok()?).ok();
        let sockets = BTreeMap::from_iter(namespaces)
            .into_values()
            .filter_map(list)
            .flatten();
        let accepted = sockets.filter(|it| it.server_port() == Some(self.port));
        accepted.filter_map(|it| Some((it.peer?, it))).collect()
    }
}

/// The target's processes, each with its agent if that is known. Only their cgroups know those of started agents.
fn holders(target: &TargetAgents) -> Vec<(u32, Option<AgentId>)> {
    if !matches!(target.finder, Finder::Started { .. }) {
        let mut pids = Vec::from_iter(target.pids().map(|pid| (pid, None)));
        pids.sort_unstable();
        return pids;
    }
    let of_agent =
        |id| (target.agent(id).current_pids().into_iter()).map(move |pid| (pid, Some(id)));
    target.present_ids().flat_map(of_agent).collect()
}
