//! Agents that come and go during a run.

use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use anyhow::Result;

use super::session::Session;
use super::swarm::Ending;
use crate::history::Event;
use crate::kernel::{Pace, now};
use crate::target::AgentId;

/// Looking for newcomers, and for the ends of the connections that were open before the run.
/// Together they keep an idle run under a hundredth of a core.
pub const CENSUS: Pace = Pace {
    share: 300,
    shortest: Duration::from_millis(100),
    longest: Duration::from_secs(3),
};
const RECONCILING: Pace = Pace {
    share: 400,
    longest: Duration::from_secs(10),
    ..CENSUS
};

impl Session<'_> {
    pub fn take_census(&mut self) -> Result<()> {
        self.injector.relax();
        let followed;
        (followed, self.next_census) = CENSUS.keep(|| self.follow_target());
        followed?;
        if now() >= self.next_reconciling {
            ((), self.next_reconciling) = RECONCILING.keep(|| self.injector.reconcile());
        }
        self.catch_up();
        Ok(())
    }

    fn follow_target(&mut self) -> Result<()> {
        match self.roster.refresh() {
            Ok(()) => self
                .injector
                .follow(&mut self.roster, self.own_cgroup.as_ref())?,
            Err(refusal) if !self.must_stop => self.abort_because(refusal.to_string()),
            Err(_) => {}
        }
        Ok(())
    }

    pub fn name(&self, agent: AgentId) -> String {
        self.roster.agent(agent).name.clone()
    }

    pub fn join(&mut self, id: AgentId, pid: Option<u32>) {
        let replaced = self.vitals.join(id, self.swarm.is_none());
        let replaces = replaced.map(|replaced| self.name(replaced));
        self.log.record(Event::AgentJoined {
            agent: self.name(id),
            pid,
            chosen: self.roster.agent(id).chosen,
            replaces,
        });
        self.note_return(replaced.unwrap_or(id), id, pid);
    }

    pub fn leave(&mut self, id: AgentId, ending: Option<Ending>) {
        let status = ending.map(|it| it.status);
        let detached = ending.is_some_and(|it| it.is_detached);
        let (code, signal) = (
            status.and_then(|status| status.code()),
            status.and_then(|status| status.signal()),
        );
        let stopped = self.must_leave || self.swarm.is_some() && self.sandbox.lapsed();
        let killed = !stopped && self.was_killed(id, status.filter(|_| !detached));
        self.log.record(Event::AgentExited {
            agent: self.name(id),
            code,
            signal,
            stopped,
            killed,
            detached,
        });
        if killed {
            self.fell(id);
        }
        let loosened = self.loosen_grips_on(id);
        self.fail_on(loosened);
        if !stopped {
            let change = self.vitals.exit(id);
            self.note_health(id, change, now());
        }
    }

    pub fn note_exit(&mut self, agent: AgentId, ending: Ending) {
        // The hit that it died of comes first.
        self.catch_up();
        self.leave(agent, Some(ending));
        if let Some(swarm) = self
            .swarm
            .as_mut()
            .filter(|swarm| swarm.started.restart && !self.sandbox.lapsed())
        {
            swarm.restart_later(agent, self.sandbox);
        }
    }
}
