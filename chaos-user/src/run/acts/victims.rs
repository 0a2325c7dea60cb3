//! Whose processes a fault hits.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::run::session::Session;
use crate::target::{AgentId, Cgroup, Likeness, Process, listeners_on, share};

#[derive(Clone)]
pub struct Victim {
    pub name: String,
    /// `None` for a listener, and in a target cgroup that has no agent.
    pub agent: Option<AgentId>,
    /// Never empty, the oldest first, each with the cgroup that it is in.
    pub processes: Vec<(Process, Cgroup)>,
    /// A cgroup that holds them, and nothing that must be spared.
    pub cgroup: Option<Cgroup>,
    /// Of the oldest, from before the fault.
    pub likeness: Likeness,
}

impl Victim {
    pub fn pids(&self) -> Vec<u32> {
        self.processes.iter().map(|(it, _)| it.pid).collect()
    }

    /// Its PIDs, by the folder of the cgroup that they are in.
    pub fn by_home(&self) -> BTreeMap<PathBuf, (&Cgroup, Vec<u32>)> {
        let mut homes = BTreeMap::new();
        for (process, home) in &self.processes {
            let (_, pids) = homes
                .entry(home.folder.clone())
                .or_insert((home, Vec::new()));
            pids.push(process.pid);
        }
        homes
    }
}

impl Session<'_> {
    /// Those that the fault could hit now, its probability aside, less some that it has `met`.
    pub(super) fn candidates(&self, index: usize, met: &HashSet<String>) -> Result<Vec<Victim>> {
        let fault = &self.plan.faults[index];
        if let Some(port) = fault.kind.listener() {
            let name = format!("the listener on port {port}");
            let found = match met.contains(&name) {
                true => Vec::new(),
                false => listeners_on(port).context("cannot list the listening sockets")?,
            };
            let victim = self.victim(name, None, found.iter().map(|it| it.pid), None);
            return Ok(Vec::from_iter(victim));
        }
        let takes_all = self.roster.chooses_all() && fault.probability == 1.0;
        let mut outermost = self.roster.cgroups().to_vec();
        outermost.sort();
        outermost.dedup_by(|inner, outer| outer.contains(inner));
        // A cgroup that is frozen or limited is so as a whole.
        let is_whole = takes_all && fault.kind.holds_cgroups();
        let mut victims = Vec::new();
        for id in self.roster.present_ids() {
            let agent = self.roster.agent(id);
            if agent.chosen && !met.contains(&agent.name) {
                let (name, pids) = (agent.name.clone(), agent.current_pids());
                victims.extend(self.victim(name, Some(id), pids, agent.cgroup.as_ref()));
            }
        }
        for cgroup in outermost.iter().filter(|cgroup| !cgroup.is_root()) {
            let name = format!("the cgroup {cgroup}");
            let is_news = met.is_empty()
                || !victims.is_empty()
                || !self.roster.has_had_agents() && !met.contains(&name);
            if !is_news {
                continue;
            }
            let Some(all) = self.victim(name, None, cgroup.pids(), Some(cgroup)) else {
                continue;
            };
            let inside = victims
                .iter_mut()
                .filter(|it| cgroup.contains(&it.processes[0].1));
            let mut inside = inside.peekable();
            if is_whole && inside.peek().is_some() {
                inside.for_each(|victim| victim.cgroup.clone_from(&all.cgroup));
            } else if is_whole && met.is_empty() || takes_all && !self.roster.has_had_agents() {
                victims.push(all);
            } else if !self.roster.has_had_agents() {
                victims.extend(self.share_of(&all));
            }
        }
        Ok(victims)
    }

    /// With no agent to go by, each process counts as one.
    fn share_of(&self, all: &Victim) -> Vec<Victim> {
        let mut random = fastrand::Rng::with_seed(self.plan.seed);
        let chosen = share::choose(
            self.plan.target.share,
            0,
            0,
            all.processes.len(),
            &mut random,
        );
        let picked = all.processes.iter().zip(chosen).filter(|(_, is)| *is);
        let alone = |((process, home), _): (&(Process, Cgroup), bool)| Victim {
            name: format!("{}-{}", process.comm, process.pid),
            agent: None,
            processes: vec![(process.clone(), home.clone())],
            cgroup: None,
            likeness: Likeness::of(process, home),
        };
        picked.map(alone).collect()
    }

    /// The process of a connection that has tripped a fault.
    pub(super) fn tripper(&self, id: AgentId, connection: u64) -> Option<Victim> {
        let agent = self.roster.agent(id);
        let holder = self
            .injector
            .holder_of(connection, || agent.current_pids())?;
        let own = agent.cgroup.as_ref().filter(|it| it.pids() == [holder]);
        self.victim(agent.name.clone(), Some(id), [holder], own)
    }

    /// `None` if none of them may be hit.
    fn victim(
        &self,
        name: String,
        agent: Option<AgentId>,
        pids: impl IntoIterator<Item = u32>,
        cgroup: Option<&Cgroup>,
    ) -> Option<Victim> {
        // The run's own commands and server can have a target's name, or descend from its PID.
        let helpers = self.own_cgroup.as_ref().filter(|_| self.swarm.is_none());
        let locate = |pid| Some((Process::get(pid)?, self.roster.hierarchy.of_process(pid)?));
        let (spared, mut processes): (Vec<_>, Vec<_>) = pids
            .into_iter()
            .filter_map(locate)
            .partition(|(process, home)| {
                process.is_sacrosanct() || helpers.is_some_and(|own| own.contains(home))
            });
        processes.sort_by_key(|(process, _)| process.seniority());
        let (head, home) = processes.first()?;
        Some(Victim {
            likeness: Likeness::of(head, home),
            name,
            agent,
            processes,
            cgroup: cgroup.filter(|_| spared.is_empty()).cloned(),
        })
    }
}
