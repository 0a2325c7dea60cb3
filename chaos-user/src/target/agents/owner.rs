//! Finds the agent behind a new connection, whose process the last scan may not have seen.

use super::{AgentId, TargetAgents};
use crate::target::finder::is_named;
use crate::target::scan::Agent;
use crate::target::{Cgroup, Finder, Process};

impl TargetAgents {
    /// Whose a new connection is. `kernel_matched` says that the kernel knew it for the target's,
    /// which is all there is to go by once a short-lived process has gone.
    pub fn owner(
        &mut self,
        pid: u32,
        ancestor: u32,
        cgroup: u64,
        kernel_matched: bool,
    ) -> Option<AgentId> {
        self.occupy_vacant(pid, cgroup);
        if let Some(&id) = self.by_cgroup.get(&cgroup) {
            return Some(id);
        }
        if kernel_matched && let Some(id) = self.agent_of(pid).or(self.agent_of(ancestor)) {
            return Some(id);
        }
        let process = Process::get(pid);
        let home = || self.hierarchy.of_process(pid);
        let belongs = match &self.finder {
            Finder::Cgroups(_) => {
                kernel_matched || self.holds(home().or_else(|| self.cgroup_by_id(cgroup)))
            }
            Finder::Names(names) => kernel_matched || process.iter().any(|it| is_named(it, names)),
            _ => return self.enclosing_agent(process, cgroup),
        };
        if !belongs {
            return None;
        }
        if let Some(id) = self.agent_of(pid) {
            return Some(id);
        }
        let gone = Process {
            pid,
            comm: "process".into(),
            ..Process::default()
        };
        self.join(vec![Agent::of_process(&process.unwrap_or(gone))]);
        self.agent_of(pid)
    }

    /// A connection from a vacant pod shows that a container has started there since the last scan.
    fn occupy_vacant(&mut self, pid: u32, cgroup: u64) {
        let holds_it = |pod: &Agent| {
            let mut inside = pod.cgroup.iter().flat_map(Cgroup::with_descendants);
            inside.any(|it| it.id == cgroup)
        };
        if let Some(index) = self.scan.vacant.iter().position(holds_it) {
            let mut scan = std::mem::take(&mut self.scan);
            let pod = scan.vacant.remove(index);
            let pids = vec![pid];
            scan.candidates.push(Agent { pids, ..pod });
            self.take(scan);
        }
    }

    fn holds(&self, cgroup: Option<Cgroup>) -> bool {
        cgroup.is_some_and(|inner| self.cgroups().iter().any(|outer| outer.contains(&inner)))
    }

    fn cgroup_by_id(&self, id: u64) -> Option<Cgroup> {
        let agents = self.present().filter_map(|agent| agent.cgroup.as_ref());
        let outer = self.cgroups().iter().chain(agents);
        let mut all = outer.flat_map(Cgroup::with_descendants);
        all.find(|cgroup| cgroup.id == id)
    }

    fn enclosing_agent(&mut self, process: Option<Process>, cgroup: u64) -> Option<AgentId> {
        if let Some(inner) = self.cgroup_by_id(cgroup) {
            let encloses =
                |id: &AgentId| self.agents[*id].cgroup.iter().any(|it| it.contains(&inner));
            let id = self.present_ids().find(encloses)?;
            self.by_cgroup.insert(cgroup, id);
            return Some(id);
        }
        let process = process.filter(|_| self.finder.follows_children())?;
        let agent_of = |process: Process| {
            let birth = (process.pid, process.start_time);
            self.agent_of(process.pid).filter(|&id| {
                self.agents[id].cgroup.is_some() || self.agents[id].births.contains(&birth)
            })
        };
        let lineage = std::iter::once(process.clone()).chain(process.ancestors());
        lineage
            .take_while(|process| process.pid != std::process::id())
            .find_map(agent_of)
    }
}
