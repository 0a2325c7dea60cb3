//! Keeps the kernel's idea of the target in step with the roster, and brings in the
//! connections that the programs did not see being opened.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use chaos_ebpf::{
    Connection, DATABASE, Joined, MAX_CONNECTIONS, Membership, Stage, TCP_SYN_SENT, process_key,
};

use super::capacity::require_room;
use super::injector::Injector;
use super::maps::Plain;
use super::network::Network;
use super::notice::Activity;
use super::now;
use super::tracked::Tracked;
use crate::experiment::ServiceId;
use crate::target::{Cgroup, Finder, OpenSocket, Process, Roster, sockets_of};

/// Keeps adopted connections' ordinals apart from those that the kernel counts out.
const FIRST_ADOPTED: u64 = 1 << 48;

const AT_REST: Duration = Duration::from_millis(20);

pub fn membership(chosen: bool) -> Membership {
    if chosen {
        Membership::CHOSEN
    } else {
        Membership::SPARED
    }
}

impl Injector {
    /// `own` is the cgroup of pgchaos's helpers, which are never hit.
    pub fn follow(&mut self, roster: &mut Roster, own: Option<&Cgroup>) -> Result<()> {
        self.publish(roster, own)?;
        let mut reach_grew = false;
        for home in roster.homes() {
            reach_grew |= self.programs.cover(&home)?;
        }
        // Started agents live below pgchaos's own cgroup, and are no helpers.
        let helpers = own.filter(|_| !matches!(roster.finder, Finder::Started { .. }));
        let is_own = |pid: u32| {
            helpers
                .zip(roster.hierarchy.of_process(pid))
                .is_some_and(|(own, home)| own.contains(&home))
        };
        let pids: HashSet<u32> = roster.pids().collect();
        let mut unexamined: Vec<u32> = pids
            .iter()
            .copied()
            .filter(|&pid| (reach_grew || !self.examined.contains(&pid)) && !is_own(pid))
            .collect();
        unexamined.sort_unstable();
        self.examined = pids;

        let mut found = sockets_of(&unexamined, &self.directory.ports())
            .context("cannot list the target's sockets")?;
        let listed = now();
        for (_, sockets) in &mut found {
            sockets.retain(|(_, socket)| self.service_of(socket).is_some());
        }
        let sockets = || found.iter().flat_map(|(_, sockets)| sockets);
        require_room(sockets().count(), "connections", MAX_CONNECTIONS)?;
        roster.admit(&sockets().map(|&(pid, _)| pid).collect());
        self.publish(roster, own)?;
        self.cover_birthplaces(
            roster,
            sockets().filter_map(|(_, socket)| socket.cgroup).collect(),
        )?;
        for (namespace, sockets) in found.into_iter().filter(|(_, sockets)| !sockets.is_empty()) {
            let network = self
                .networks
                .add(namespace)
                .context("cannot enter the target's network namespace")?;
            for (pid, socket) in sockets {
                self.adopt(roster, &network, pid, &socket, listed)?;
            }
        }
        self.has_followed = true;
        Ok(())
    }

    /// Notices the end of adopted connections, which the programs do not report.
    pub fn reconcile(&mut self) {
        let mut open: HashMap<u64, Option<HashSet<u64>>> = HashMap::new();
        let mut closed = Vec::new();
        for connection in self
            .tracked
            .values()
            .filter(|connection| !connection.reports_close)
        {
            let cookies = open
                .entry(connection.network.namespace.inode())
                .or_insert_with(|| {
                    let sockets = connection
                        .network
                        .table
                        .borrow_mut()
                        .connected_to_any(&self.directory.ports())
                        .ok()?;
                    Some(sockets.iter().map(|socket| socket.cookie).collect())
                });
            if cookies
                .as_ref()
                .is_some_and(|cookies| !cookies.contains(&connection.cookie))
            {
                closed.push(connection.cookie);
            }
        }
        closed
            .into_iter()
            .for_each(|cookie| self.note_closed(cookie, now()));
        self.networks.release_unused();
    }

    fn service_of(&self, socket: &OpenSocket) -> Option<ServiceId> {
        self.directory
            .service_at(socket.server.ip(), socket.server.port())
    }

    fn publish(&mut self, roster: &Roster, own: Option<&Cgroup>) -> Result<()> {
        let mut cgroups: HashMap<u64, Membership> = own
            .iter()
            .map(|own| (own.id, Membership::NOT_TARGET))
            .collect();
        let own_process =
            Process::get(std::process::id()).map(|own| process_key(own.pid, own.start_time));
        let mut processes =
            HashMap::from_iter(own_process.map(|key| (key, Membership::NOT_TARGET)));
        if roster.chooses_all() {
            cgroups.extend(
                roster
                    .cgroups()
                    .iter()
                    .map(|cgroup| (cgroup.id, Membership::CHOSEN)),
            );
        }
        for agent in roster.present() {
            match &agent.cgroup {
                Some(cgroup) => drop(cgroups.insert(cgroup.id, membership(agent.chosen))),
                None => {
                    let keys = agent
                        .births
                        .iter()
                        .map(|&(pid, start_time)| process_key(pid, start_time));
                    processes.extend(keys.map(|key| (key, membership(agent.chosen))))
                }
            }
        }
        self.maps.cgroups.set_all(cgroups)?;
        self.maps.processes.set_all(processes)
    }

    /// A socket stays in the cgroup that it was born in, wherever its process has moved.
    fn cover_birthplaces(&mut self, roster: &Roster, mut ids: HashSet<u64>) -> Result<()> {
        if !ids.is_empty() {
            for covered in self.programs.attached().flat_map(Cgroup::with_descendants) {
                ids.remove(&covered.id);
            }
        }
        if !ids.is_empty() {
            for cgroup in roster
                .hierarchy
                .all()
                .iter()
                .filter(|cgroup| ids.contains(&cgroup.id))
            {
                self.programs.cover(cgroup)?;
            }
        }
        Ok(())
    }

    fn adopt(
        &mut self,
        roster: &Roster,
        network: &Rc<Network>,
        pid: u32,
        socket: &OpenSocket,
        listed: Duration,
    ) -> Result<()> {
        let (Some(agent), Some(service)) = (roster.agent_of(pid), self.service_of(socket)) else {
            return Ok(());
        };
        let cookie = socket.cookie;
        // Unless it was passed over, one that the programs know has its event on the way.
        let is_known = |entry: Plain<Connection>| {
            entry.0.membership != Membership::NOT_TARGET
                && self.maps.decided.get(&cookie, 0).is_err()
        };
        if self.tracked.contains_key(&cookie)
            || self.maps.connections.get(&cookie, 0).is_ok_and(is_known)
        {
            return Ok(());
        }
        let (now, chosen) = (now(), roster.agent(agent).chosen);
        let born = if self.has_followed {
            now
        } else {
            Duration::ZERO
        };
        let ordinal = FIRST_ADOPTED + self.adopted;
        self.adopted += 1;
        let last_request = now.saturating_sub(socket.since_sent).as_nanos() as u64;
        let mut entry = Connection::adopted(
            ordinal,
            membership(chosen),
            last_request,
            socket.since_sent < socket.since_received,
        );
        (entry.born, entry.service) = (born.as_nanos() as u64, service);
        if socket.state == TCP_SYN_SENT {
            (entry.stage, entry.turns, entry.awaits_reply) = (Stage::CONNECTING, 0, 0);
            entry.joined = Joined::AT_HANDSHAKE;
        }
        let route = socket.route();
        let connection = Tracked {
            cookie,
            agent,
            pid,
            chosen,
            service,
            route,
            network: network.clone(),
            born,
            ordinal,
            reports_close: false,
        };
        if chosen && service == DATABASE && self.minds_tls && entry.stage == Stage::OPEN {
            self.examine_encryption(&connection, &mut entry, listed);
            // A busy one may begin a transaction between the look and the entry.
            if socket.since_sent >= AT_REST
                && self.taps.server_says_idle(route, listed) == Some(true)
            {
                entry.joined = Joined::IDLE;
            }
        }
        self.maps
            .connections
            .insert(cookie, Plain(entry), 0)
            .context("the target has too many connections")?;
        self.tracked.insert(cookie, connection);
        self.tell(
            (agent, service),
            cookie,
            now,
            Activity::Opened {
                existing: true,
                client: route.client,
                server: route.server,
            },
        );
        Ok(())
    }
}
