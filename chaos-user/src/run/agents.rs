//! The agents of a run: who is there, and how well each is.

use std::collections::HashMap;
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use super::activity::ActivitySamples;
use super::faults::{Context, Faults};
use super::log::Log;
use super::workload::Ending;
use crate::history::{Event, HealthState};
use crate::kernel::now;
use crate::observe::{Headcount, HealthTracker};
use crate::target::{AgentId, Cgroup, TargetAgents};

pub struct RunAgents {
    pub target: TargetAgents,
    pub health: HealthTracker,
    /// The run's own, which holds what it starts.
    pub own_cgroup: Option<Cgroup>,
    /// By cookie: the open connections of which the history has more to learn.
    pub awaited: HashMap<u64, Awaited>,
    pub activity: ActivitySamples,
    /// After each change of health that the state machine has yet to hear of.
    headcounts: Vec<Headcount>,
}

/// After each hit, every connection reports a try and an answer. Only these connections' are recorded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Awaited {
    Unanswered,
    Struck,
    /// Struck by a fault that the server has yet to carry out, so an answer shows no recovery.
    Terminating,
}

impl RunAgents {
    pub fn new(target: TargetAgents, own_cgroup: Option<Cgroup>) -> Self {
        Self {
            target,
            own_cgroup,
            health: HealthTracker::default(),
            awaited: HashMap::new(),
            activity: ActivitySamples::default(),
            headcounts: Vec::new(),
        }
    }

    pub fn name(&self, agent: AgentId) -> String {
        self.target.agent(agent).name.clone()
    }

    /// Records what `change` does to an agent's health, and gives the new state if it is one.
    pub fn change_health(
        &mut self,
        id: AgentId,
        at: Duration,
        log: &mut Log,
        change: impl FnOnce(&mut HealthTracker) -> Option<HealthState>,
    ) -> Option<HealthState> {
        let state = change(&mut self.health)?;
        let agent = self.name(id);
        log.record_at(at, Event::AgentHealth { agent, state });
        self.headcounts.push(self.health.count());
        Some(state)
    }

    /// Until it is answered. False if it was unhealthy already.
    pub fn mark_unhealthy(&mut self, id: AgentId, log: &mut Log) -> bool {
        self.change_health(id, now(), log, |it| it.mark_unhealthy(id))
            == Some(HealthState::Unhealthy)
    }

    /// Though it has had no answer. If `wholly`, the hits on its connections are forgotten too.
    pub fn mark_healthy(&mut self, id: AgentId, wholly: bool, log: &mut Log) {
        self.change_health(id, now(), log, |it| it.mark_healthy(id, wholly));
    }

    pub fn take_headcounts(&mut self) -> Vec<Headcount> {
        std::mem::take(&mut self.headcounts)
    }
}

pub fn join(cx: &mut Context, faults: &mut Faults, id: AgentId, pid: Option<u32>) {
    let may_replace = !cx.plan.target.selector.is_started();
    let replaced = cx.agents.health.join(id, may_replace);
    cx.log.record(Event::AgentJoined {
        agent: cx.agents.name(id),
        pid,
        chosen: cx.agents.target.agent(id).chosen,
        replaces: replaced.map(|replaced| cx.agents.name(replaced)),
    });
    let watch = &mut faults.processes.watch;
    watch.note_return(cx, replaced.unwrap_or(id), id, pid);
}

/// `ending` is known only of a started agent. `stopped` if pgchaos ended it with the run.
pub fn leave(
    cx: &mut Context,
    faults: &mut Faults,
    id: AgentId,
    ending: Option<Ending>,
    stopped: bool,
) {
    let status = ending.map(|it| it.status);
    let detached = ending.is_some_and(|it| it.is_detached);
    let watch = &mut faults.processes.watch;
    let killed = !stopped && watch.was_killed(id, status.filter(|_| !detached), cx.log);
    cx.log.record(Event::AgentExited {
        agent: cx.agents.name(id),
        code: status.and_then(|status| status.code()),
        signal: status.and_then(|status| status.signal()),
        stopped,
        killed,
        detached,
    });
    if killed {
        cx.agents.mark_unhealthy(id, cx.log);
    }
    let released = faults.processes.note_exit(cx, id);
    cx.fail_on(released);
    if !stopped {
        cx.agents.change_health(id, now(), cx.log, |it| it.exit(id));
    }
}
