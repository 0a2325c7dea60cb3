//! What is under test, and when it has ended.

mod started;

use std::process::ExitStatus;
use std::time::Duration;

use anyhow::Result;

pub use self::started::{Ending, StartedAgents, free_port};
use super::agents::RunAgents;
use crate::experiment::Refusal;
use crate::kernel::{Injector, Pace, now};
use crate::sandbox::AgentProcesses;
use crate::target::AgentId;

/// Looking for newcomers, and for the ends of the connections that were open before the run.
/// Together they keep an idle run under a hundredth of a core.
const SCANNING: Pace = Pace {
    share: 300,
    shortest: Duration::from_millis(100),
    longest: Duration::from_secs(3),
};
const RECONCILING: Pace = Pace {
    share: 400,
    longest: Duration::from_secs(10),
    ..SCANNING
};

pub enum Workload {
    Started(Box<StartedAgents>),
    /// They were there before the run, and go on after it.
    Running(RunningAgents),
}

pub struct RunningAgents {
    next_scan: Duration,
    next_reconciling: Duration,
    is_stopped: bool,
}

impl Workload {
    pub fn running() -> Self {
        Self::Running(RunningAgents {
            next_scan: now() + SCANNING.shortest,
            next_reconciling: Duration::ZERO,
            is_stopped: false,
        })
    }

    pub fn start(&mut self, only_failed: bool) {
        if let Self::Started(agents) = self {
            agents.start_all(only_failed);
        }
    }

    pub fn is_starting(&self) -> bool {
        self.next_due() == Some(Duration::ZERO)
    }

    pub fn has_ended(&self) -> bool {
        matches!(self, Self::Started(agents) if agents.have_ended())
    }

    /// When an agent is to be started, or newcomers looked for.
    pub fn next_due(&self) -> Option<Duration> {
        match self {
            Self::Started(agents) => agents.next_due(),
            Self::Running(agents) => Some(agents.next_scan),
        }
    }

    /// `None` when there is no child to wait for.
    pub async fn next_exit(&mut self) -> Option<(AgentId, Ending)> {
        match self {
            Self::Started(agents) => agents.next_exit().await,
            Self::Running(_) => None,
        }
    }

    /// If the plan says so.
    pub fn restart_later(&mut self, agent: AgentId, processes: &AgentProcesses) {
        if let Self::Started(agents) = self {
            agents.restart_later(agent, processes);
        }
    }

    /// Brings new processes and their connections in. Gives the refusal, if the target has grown to
    /// include what the guards refuse.
    pub fn scan(
        &mut self,
        agents: &mut RunAgents,
        injector: &mut Injector,
    ) -> Result<Option<Refusal>> {
        injector.lower_priority();
        let (followed, next_scan) = SCANNING.keep(|| match agents.target.refresh() {
            Ok(()) => {
                (injector.follow(&mut agents.target, agents.own_cgroup.as_ref())).map(|()| None)
            }
            Err(refusal) => Ok(Some(refusal)),
        });
        if let Self::Running(running) = self {
            running.next_scan = next_scan;
            if now() >= running.next_reconciling {
                ((), running.next_reconciling) = RECONCILING.keep(|| injector.reconcile());
            }
        }
        followed
    }

    /// From now on nothing is started or watched.
    pub fn stop(&mut self) {
        match self {
            Self::Started(agents) => agents.stop(),
            Self::Running(agents) => agents.is_stopped = true,
        }
    }

    pub fn is_stopped(&self) -> bool {
        match self {
            Self::Started(agents) => agents.stopped_at.is_some(),
            Self::Running(agents) => agents.is_stopped,
        }
    }

    /// Whether exits are still to come. An agent that cannot be killed is the sandbox's to report.
    pub fn is_stopping(&self, now: Duration) -> bool {
        const TIME_TO_DIE: Duration = Duration::from_secs(6);
        let is_recent = |at| now < at + TIME_TO_DIE;
        matches!(self, Self::Started(it) if it.stopped_at.is_some_and(is_recent) && !it.have_ended())
    }

    pub fn status(&self) -> Option<ExitStatus> {
        match self {
            Self::Started(agents) => agents.status,
            Self::Running(_) => None,
        }
    }
}
