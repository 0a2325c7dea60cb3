//! Keeps the kernel's tables of the target, and the cgroups that the programs are attached to, in
//! step with the target's agents.

use std::collections::{HashMap, HashSet};
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use chaos_ebpf::{MAX_CONNECTIONS, Membership, process_key};

use super::maps::{Mirror, require_room};
use super::now;
use super::programs::Programs;
use crate::target::{
    Cgroup, Finder, Namespace, OpenSocket, Process, Resolver, TargetAgents, sockets_of,
};

/// Keeps adopted connections' ordinals apart from those that the kernel counts out.
pub const FIRST_ADOPTED: u64 = 1 << 48;

/// Each socket with the PID of its holder.
type Sockets = Vec<(Namespace, Vec<(u32, OpenSocket)>)>;

pub struct Scope {
    /// The processes whose open sockets have been looked for.
    pub examined: HashSet<u32>,
    /// The connections that were open before the run have been adopted.
    pub has_begun: bool,
    next_ordinal: u64,
    processes: Mirror,
    cgroups: Mirror,
}

pub fn membership(chosen: bool) -> Membership {
    match chosen {
        true => Membership::CHOSEN,
        false => Membership::SPARED,
    }
}

impl Scope {
    pub fn new(programs: &mut Programs) -> Result<Self> {
        Ok(Self {
            examined: HashSet::new(),
            has_begun: false,
            next_ordinal: FIRST_ADOPTED,
            processes: Mirror::take(programs, "PROCESSES", "processes")?,
            cgroups: Mirror::take(programs, "CGROUPS", "cgroups")?,
        })
    }

    /// The time of birth and the ordinal of a connection that is being adopted.
    pub fn admit(&mut self, now: Duration) -> (Duration, u64) {
        self.next_ordinal += 1;
        let born = if self.has_begun { now } else { Duration::ZERO };
        (born, self.next_ordinal - 1)
    }

    /// Gives the sockets that the programs may not have seen opening, and when they were listed.
    pub fn update(
        &mut self,
        target: &mut TargetAgents,
        own: Option<&Cgroup>,
        programs: &mut Programs,
        resolver: &Resolver,
    ) -> Result<(Sockets, Duration)> {
        self.publish(target, own)?;
        let mut reach_grew = false;
        for home in target.homes() {
            reach_grew |= programs.cover(&home)?;
        }
        // Started agents live below pgchaos's own cgroup, and are no helpers.
        let helpers = own.filter(|_| !matches!(target.finder, Finder::Started { .. }));
        let is_own = |pid: u32| {
            helpers
                .zip(target.hierarchy.of_process(pid))
                .is_some_and(|(own, home)| own.contains(&home))
        };
        let pids: HashSet<u32> = target.pids().collect();
        let is_new = |&pid: &u32| (reach_grew || !self.examined.contains(&pid)) && !is_own(pid);
        let mut unexamined = Vec::from_iter(pids.iter().copied().filter(is_new));
        unexamined.sort_unstable();
        self.examined = pids;

        let mut found = sockets_of(&unexamined, &resolver.ports())
            .context("cannot list the target's sockets")?;
        let listed = now();
        for (_, sockets) in &mut found {
            let service = |to: SocketAddr| resolver.service_at(to.ip(), to.port());
            sockets.retain(|(_, socket)| service(socket.server).is_some());
        }
        let sockets = || found.iter().flat_map(|(_, sockets)| sockets);
        require_room(sockets().count(), "connections", MAX_CONNECTIONS)?;
        target.admit(&sockets().map(|&(pid, _)| pid).collect());
        self.publish(target, own)?;
        let born_in = sockets().filter_map(|(_, socket)| socket.cgroup);
        attach_socket_cgroups(programs, target, born_in.collect())?;
        found.retain(|(_, sockets)| !sockets.is_empty());
        Ok((found, listed))
    }

    fn publish(&mut self, target: &TargetAgents, own: Option<&Cgroup>) -> Result<()> {
        let mut cgroups = HashMap::from_iter(own.map(|own| (own.id, Membership::NOT_TARGET)));
        let own = Process::get(std::process::id()).map(|own| process_key(own.pid, own.start_time));
        let mut processes = HashMap::from_iter(own.map(|key| (key, Membership::NOT_TARGET)));
        if target.chooses_all() {
            let named = target.cgroups().iter();
            cgroups.extend(named.map(|cgroup| (cgroup.id, Membership::CHOSEN)));
        }
        let vacant = target.vacant_cgroups();
        cgroups.extend(vacant.map(|(cgroup, chosen)| (cgroup.id, membership(chosen))));
        for agent in target.present() {
            let membership = membership(agent.chosen);
            if let Some(cgroup) = &agent.cgroup {
                cgroups.insert(cgroup.id, membership);
            } else {
                let keys = agent.births.iter().map(|&(pid, at)| process_key(pid, at));
                processes.extend(keys.map(|key| (key, membership)));
            }
        }
        self.cgroups.set_all(cgroups)?;
        self.processes.set_all(processes)
    }
}

/// A socket stays in the cgroup that it was made in, wherever its process has moved.
fn attach_socket_cgroups(
    programs: &mut Programs,
    target: &TargetAgents,
    mut ids: HashSet<u64>,
) -> Result<()> {
    if !ids.is_empty() {
        for covered in programs.attached().flat_map(Cgroup::with_descendants) {
            ids.remove(&covered.id);
        }
    }
    if !ids.is_empty() {
        let all = target.hierarchy.all();
        for cgroup in all.iter().filter(|cgroup| ids.contains(&cgroup.id)) {
            programs.cover(cgroup)?;
        }
    }
    Ok(())
}
