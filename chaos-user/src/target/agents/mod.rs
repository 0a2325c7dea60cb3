//! The target's agents through a run: who is there, and who is hit.

mod owner;

use std::collections::{BTreeSet, HashMap, HashSet};

use super::scan::{Agent, Identity, Scan};
use super::{Cgroup, Finder, Hierarchy, Process, guard, share};
use crate::experiment::{Allow, Amount, Plan, Refusal};

/// Counts from 0 in order of joining. Started commands join first, in their own order.
pub type AgentId = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Joined(AgentId),
    Left(AgentId),
}

pub struct TargetAgents {
    pub finder: Finder,
    pub hierarchy: Hierarchy,
    share: Amount,
    allow: Allow,
    random: fastrand::Rng,
    agents: Vec<Agent>,
    ids: HashMap<Identity, AgentId>,
    present: BTreeSet<AgentId>,
    by_pid: HashMap<u32, AgentId>,
    by_cgroup: HashMap<u64, AgentId>,
    scan: Scan,
    changes: Vec<Change>,
}

impl TargetAgents {
    pub fn new(finder: Finder, hierarchy: Hierarchy, plan: &Plan) -> Result<Self, Refusal> {
        let mut target = Self {
            finder,
            hierarchy,
            share: plan.target.share,
            allow: plan.allow,
            random: fastrand::Rng::with_seed(plan.seed),
            agents: Vec::new(),
            ids: HashMap::new(),
            present: BTreeSet::new(),
            by_pid: HashMap::new(),
            by_cgroup: HashMap::new(),
            scan: Scan::default(),
            changes: Vec::new(),
        };
        target.refresh()?;
        Ok(target)
    }

    /// Scans the target again. Fails if the target has grown to include what the guards refuse.
    pub fn refresh(&mut self) -> Result<(), Refusal> {
        let scan = self.finder.scan(&self.hierarchy);
        guard::check(&scan, &self.finder, &self.hierarchy, self.allow)?;
        self.take(scan);
        Ok(())
    }

    pub fn take_changes(&mut self) -> Vec<Change> {
        std::mem::take(&mut self.changes)
    }

    pub fn agent(&self, id: AgentId) -> &Agent {
        &self.agents[id]
    }

    pub fn present(&self) -> impl Iterator<Item = &Agent> {
        self.present.iter().map(|&id| &self.agents[id])
    }

    pub fn present_ids(&self) -> impl Iterator<Item = AgentId> {
        self.present.iter().copied()
    }

    pub fn has_had_agents(&self) -> bool {
        !self.agents.is_empty()
    }

    /// Adds the process that has taken a killed one's place to a target of PIDs, to be watched
    /// but never hit, since nobody named it. False for other targets, which find it themselves.
    pub fn watch(&mut self, successor: &Process) -> bool {
        let Finder::Families(families) = &mut self.finder else {
            return false;
        };
        let candidate = Agent::of_process(successor);
        families.push((candidate.clone(), vec![successor.clone()]));
        self.join(vec![candidate]);
        if let Some(joined) = self.agents.last_mut() {
            joined.chosen = false;
        }
        true
    }

    /// Whether a newcomer is sure to be chosen, so that the kernel need not ask.
    pub fn chooses_all(&self) -> bool {
        self.share == Amount::Percent(100.0)
    }

    /// The cgroups named by a `cgroup` target.
    pub fn cgroups(&self) -> &[Cgroup] {
        &self.scan.cgroups
    }

    /// Every process of the target, whether it is an agent's yet or not.
    pub fn pids(&self) -> impl Iterator<Item = u32> {
        (self.scan.candidates.iter()).flat_map(|it| it.pids.iter().copied())
    }

    /// The cgroups in which the target's new sockets will be made.
    pub fn homes(&self) -> BTreeSet<Cgroup> {
        let home = |&pid: &u32| self.hierarchy.of_process(pid);
        let homes = |agent: &Agent| match &agent.cgroup {
            Some(cgroup) => vec![cgroup.clone()],
            None => agent.pids.iter().filter_map(home).collect(),
        };
        match &self.finder {
            Finder::Started { parent, .. } => BTreeSet::from([parent.clone()]),
            Finder::Cgroups(_) => self.scan.cgroups.iter().cloned().collect(),
            _ => (self.present().chain(&self.scan.vacant))
                .flat_map(homes)
                .collect(),
        }
    }

    /// The cgroups of the pods that run no container, each with whether it is hit, if that is settled.
    pub fn vacant_cgroups(&self) -> impl Iterator<Item = (&Cgroup, bool)> {
        self.scan.vacant.iter().filter_map(|pod| {
            let known = self.ids.get(&pod.identity);
            let chosen = known.map(|&id| self.agents[id].chosen);
            let chosen = chosen.or(self.chooses_all().then_some(true));
            pod.cgroup.as_ref().zip(chosen)
        })
    }

    /// Makes agents of these processes of a target cgroup, which were found to have connections.
    pub fn admit(&mut self, pids: &HashSet<u32>) {
        let is_new = |pid: &u32| pids.contains(pid) && !self.by_pid.contains_key(pid);
        let new = (self.scan.candidates.iter()).filter(|it| it.pids.iter().any(is_new));
        self.join(new.cloned().collect());
    }

    pub fn agent_of(&self, pid: u32) -> Option<AgentId> {
        self.by_pid.get(&pid).copied()
    }

    fn take(&mut self, scan: Scan) {
        let awaits_connections = matches!(self.finder, Finder::Cgroups(_));
        let mut joining = Vec::new();
        let mut seen = BTreeSet::new();
        self.by_pid.clear();
        for candidate in &scan.candidates {
            match self.ids.get(&candidate.identity) {
                Some(&id) => {
                    seen.insert(id);
                    let Agent { name, chosen, .. } = self.agents[id].clone();
                    self.agents[id] = Agent {
                        name,
                        chosen,
                        ..candidate.clone()
                    };
                    self.index(id);
                }
                None if awaits_connections => {}
                None => joining.push(candidate.clone()),
            }
        }
        let left = self.present.difference(&seen).map(|&id| Change::Left(id));
        let back = seen.difference(&self.present).map(|&id| Change::Joined(id));
        self.changes.extend(left.chain(back));
        self.present = seen;
        self.scan = scan;
        self.join(joining);
    }

    fn join(&mut self, candidates: Vec<Agent>) {
        let (present, joining) = (self.present.len(), candidates.len());
        let chosen = self.present().filter(|agent| agent.chosen).count();
        let choices = share::choose(self.share, present, chosen, joining, &mut self.random);
        for (candidate, chosen) in candidates.into_iter().zip(choices) {
            let id = self.agents.len();
            self.ids.insert(candidate.identity.clone(), id);
            self.agents.push(Agent {
                chosen,
                ..candidate
            });
            self.index(id);
            self.present.insert(id);
            self.changes.push(Change::Joined(id));
        }
    }

    fn index(&mut self, id: AgentId) {
        let Agent { pids, cgroup, .. } = &self.agents[id];
        self.by_pid.extend(pids.iter().map(|&pid| (pid, id)));
        self.by_cgroup.extend(cgroup.iter().map(|it| (it.id, id)));
    }
}
