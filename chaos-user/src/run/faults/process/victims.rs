//! Whose processes a fault hits.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, Result};

use crate::experiment::{Fault, Plan};
use crate::run::faults;
use crate::sandbox::true_home;
use crate::target::{AgentId, Cgroup, Fingerprint, Process, TargetAgents, listeners_on, share};

#[derive(Clone)]
pub struct Victim {
    pub name: String,
    /// `None` for a listener, and in a target cgroup that has no agent.
    pub agent: Option<AgentId>,
    /// Never empty, the oldest first, each with the cgroup that it is in.
    pub processes: Vec<(Process, Cgroup)>,
    /// A cgroup that holds them, and nothing that must be spared.
    pub cgroup: Option<Cgroup>,
    /// The target is a cgroup, a unit or a container, which a process leaves if it is moved.
    pub is_confined: bool,
    /// Of the oldest, from before the fault.
    pub fingerprint: Fingerprint,
}

impl Victim {
    pub fn pids(&self) -> Vec<u32> {
        self.processes.iter().map(|(it, _)| it.pid).collect()
    }

    /// Its PIDs, by the cgroup that they are in.
    pub fn by_home(&self) -> BTreeMap<&Cgroup, Vec<u32>> {
        let mut homes = BTreeMap::<_, Vec<_>>::new();
        for (process, home) in &self.processes {
            homes.entry(home).or_default().push(process.pid);
        }
        homes
    }
}

/// The processes that a fault may choose from.
pub struct Candidates<'a> {
    plan: &'a Plan,
    target: &'a TargetAgents,
    /// The run's own commands and server can have a target's name, or descend from its PID.
    helpers: Option<&'a Cgroup>,
}

impl<'a> Candidates<'a> {
    pub fn of(cx: &'a faults::Context) -> Self {
        let (plan, own) = (cx.plan, cx.agents.own_cgroup.as_ref());
        let helpers = own.filter(|_| !plan.target.selector.is_started());
        Self {
            plan,
            target: &cx.agents.target,
            helpers,
        }
    }

    /// Those that the fault could hit now, its probability aside, less some of those named in `met`.
    pub fn for_fault(&self, fault: &Fault, met: &HashSet<String>) -> Result<Vec<Victim>> {
        if let Some(port) = fault.kind.listener() {
            let name = format!("the listener on port {port}");
            let found = match met.contains(&name) {
                true => Vec::new(),
                false => listeners_on(port).context("cannot list the listening sockets")?,
            };
            let victim = self.victim(name, None, found.iter().map(|it| it.pid), None);
            return Ok(Vec::from_iter(victim));
        }
        let mut victims = Vec::new();
        for id in self.target.present_ids() {
            let agent = self.target.agent(id);
            if agent.chosen && !met.contains(&agent.name) {
                let (name, pids) = (agent.name.clone(), agent.current_pids());
                victims.extend(self.victim(name, Some(id), pids, agent.cgroup.as_ref()));
            }
        }
        if met.is_empty() || !victims.is_empty() || !self.target.has_had_agents() {
            self.add_target_cgroups(fault, met, &mut victims);
        }
        Ok(victims)
    }

    /// A target cgroup is frozen or limited as a whole. Otherwise its processes that have no
    /// connection are hit only if none has ever had one, or a supervisor would die with its workers.
    fn add_target_cgroups(&self, fault: &Fault, met: &HashSet<String>, victims: &mut Vec<Victim>) {
        let takes_all = self.target.chooses_all() && fault.probability == 1.0;
        let is_whole = takes_all && fault.kind.holds_cgroups();
        let mut outermost = self.target.cgroups().to_vec();
        outermost.sort();
        outermost.dedup_by(|inner, outer| outer.contains(inner));
        for cgroup in outermost.iter().filter(|cgroup| !cgroup.is_root()) {
            let name = format!("the cgroup {cgroup}");
            let is_inside = |victim: &Victim| cgroup.contains(&victim.processes[0].1);
            let has_newcomers = victims.iter().any(is_inside);
            let pids = (has_newcomers || !met.contains(&name)).then(|| cgroup.pids());
            let Some(all) = self.victim(name, None, pids.unwrap_or_default(), Some(cgroup)) else {
                continue;
            };
            let is_agentless = !self.target.has_had_agents();
            if is_whole && has_newcomers {
                for victim in victims.iter_mut().filter(|it| is_inside(it)) {
                    victim.cgroup.clone_from(&all.cgroup);
                }
            } else if is_whole && met.is_empty() || takes_all && is_agentless {
                victims.push(all);
            } else if is_agentless {
                victims.extend(self.share_of(&all));
            }
        }
    }

    /// With no agent to go by, each process counts as one.
    fn share_of(&self, all: &Victim) -> Vec<Victim> {
        let mut random = fastrand::Rng::with_seed(self.plan.seed);
        let count = all.processes.len();
        let chosen = share::choose(self.plan.target.share, 0, 0, count, &mut random);
        let picked = all.processes.iter().zip(chosen).filter(|(_, is)| *is);
        let alone = |((process, _), _): (&(Process, Cgroup), bool)| {
            let name = format!("{}-{}", process.comm, process.pid);
            self.victim(name, None, [process.pid], None)
        };
        picked.filter_map(alone).collect()
    }

    /// One process of an agent, such as that whose connection has tripped a fault.
    pub fn process_of(&self, id: AgentId, holder: u32) -> Option<Victim> {
        let agent = self.target.agent(id);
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
        let locate = |pid| Some((Process::get(pid)?, self.target.hierarchy.of_process(pid)?));
        let is_spared = |(process, home): &(Process, Cgroup)| {
            process.is_protected() || self.helpers.is_some_and(|own| own.contains(home))
        };
        let (spared, mut processes): (Vec<_>, Vec<_>) =
            pids.into_iter().filter_map(locate).partition(is_spared);
        processes.sort_by_key(|(process, _)| process.start_order());
        let (oldest, home) = processes.first()?;
        Some(Victim {
            fingerprint: Fingerprint::of(oldest, true_home(&home.folder)),
            name,
            agent,
            processes,
            is_confined: cgroup.is_some() || !self.target.cgroups().is_empty(),
            cgroup: cgroup.filter(|_| spared.is_empty()).cloned(),
        })
    }
}
