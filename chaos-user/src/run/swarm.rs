//! Starts a `command` target's agents, reaps them, and starts them again.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::task::JoinSet;

use crate::experiment::{Dsn, Started};
use crate::kernel::now;
use crate::observe::Ear;
use crate::sandbox::{Launch, Output, Sandbox};
use crate::target::AgentId;

/// As systemd waits by default, so that an agent that cannot start does not spin.
const RESTART_DELAY: Duration = Duration::from_millis(100);

pub struct Swarm {
    pub started: Started,
    dsn: Option<Dsn>,
    /// Where their output goes, if not to pgchaos's own streams.
    logs: Option<PathBuf>,
    ear: Option<Ear>,
    running: JoinSet<(AgentId, std::io::Result<ExitStatus>)>,
    /// In the order of their times.
    waiting: VecDeque<(Duration, AgentId)>,
    /// The first status that was not success, or else success.
    pub status: Option<ExitStatus>,
}

impl Swarm {
    pub fn new(
        started: Started,
        dsn: Option<Dsn>,
        logs: Option<PathBuf>,
        ear: Option<Ear>,
    ) -> Self {
        Self {
            started,
            dsn,
            logs,
            ear,
            running: JoinSet::new(),
            waiting: VecDeque::new(),
            status: None,
        }
    }

    /// They start one at each turn of the loop, since a large swarm takes longer than the lease.
    pub fn start_all(&mut self) {
        self.waiting
            .extend((0..self.started.count as usize).map(|agent| (Duration::ZERO, agent)));
    }

    pub fn next_due(&self) -> Option<Duration> {
        self.waiting.front().map(|&(due, _)| due)
    }

    pub fn is_starting(&self) -> bool {
        self.next_due() == Some(Duration::ZERO)
    }

    pub fn is_finished(&self) -> bool {
        self.running.is_empty() && self.waiting.is_empty()
    }

    /// Gives the agent that it started, and its PID.
    pub fn start_one_due(&mut self, sandbox: &Sandbox) -> Result<Option<(AgentId, Option<u32>)>> {
        let Some((_, agent)) = self.waiting.pop_front_if(|(due, _)| *due <= now()) else {
            return Ok(None);
        };
        let number = agent as u32 + 1;
        let output = self.logs.as_ref().map_or(Output::Inherit, |logs| {
            let (name, ear) = (format!("agent-{number}"), self.ear.clone());
            let path = logs.join(format!("{name}.log"));
            Output::File(
                path,
                Arc::new(move |line| ear.iter().for_each(|ear| ear.hear(&name, line))),
            )
        });
        let Started { argv, folder, .. } = &self.started;
        let mut child = sandbox.spawn_agent(&Launch {
            number,
            argv,
            folder,
            dsn: self.dsn.as_ref(),
            output,
        })?;
        let pid = child.id();
        self.running
            .spawn(async move { (agent, child.wait().await) });
        Ok(Some((agent, pid)))
    }

    /// `None` when none is running.
    pub async fn next_exit(&mut self) -> Option<(AgentId, ExitStatus)> {
        let (agent, status) = self.running.join_next().await?.ok()?;
        let status = status.ok()?;
        self.status = self
            .status
            .filter(|earlier| !earlier.success())
            .or(Some(status));
        Some((agent, status))
    }

    pub fn restart_later(&mut self, agent: AgentId, sandbox: &Sandbox) {
        sandbox.clear_agent(agent as u32 + 1);
        self.waiting.push_back((now() + RESTART_DELAY, agent));
    }

    pub fn start_no_more(&mut self) {
        self.started.restart = false;
        self.waiting.clear();
    }
}
