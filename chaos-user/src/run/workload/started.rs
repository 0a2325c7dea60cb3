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
use crate::observe::LineSink;
use crate::sandbox::{AgentProcesses, Launch, Output};
use crate::target::AgentId;

/// As systemd waits by default, so that an agent that cannot start does not spin.
const RESTART_DELAY: Duration = Duration::from_millis(100);
/// A child that ends within this of its parent was only helping it.
const TIME_TO_FOLLOW: Duration = Duration::from_millis(250);

/// How an agent ended.
#[derive(Clone, Copy)]
pub struct Ending {
    pub status: ExitStatus,
    /// The status is a launcher's, whose children worked on after it.
    pub is_detached: bool,
}

pub struct StartedAgents {
    started: Started,
    dsn: Option<Dsn>,
    /// Where their output goes, if not to pgchaos's own streams.
    logs: Option<PathBuf>,
    sink: Option<LineSink>,
    /// Every line is evidence, so none may wait in a buffer.
    needs_each_line: bool,
    running: JoinSet<(AgentId, std::io::Result<Ending>)>,
    /// In the order of their times.
    waiting: VecDeque<(Duration, AgentId)>,
    /// The first status that was not success, or else success.
    pub status: Option<ExitStatus>,
    pub stopped_at: Option<Duration>,
}

impl StartedAgents {
    pub fn new(
        started: Started,
        dsn: Option<Dsn>,
        logs: Option<PathBuf>,
        sink: Option<LineSink>,
        needs_each_line: bool,
    ) -> Self {
        Self {
            started,
            dsn,
            logs,
            sink,
            needs_each_line,
            running: JoinSet::new(),
            waiting: VecDeque::new(),
            status: None,
            stopped_at: None,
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

    pub fn have_ended(&self) -> bool {
        self.running.is_empty() && self.waiting.is_empty()
    }

    /// Gives the agent that it started, and its PID.
    pub fn start_next(
        &mut self,
        processes: &AgentProcesses,
    ) -> Result<Option<(AgentId, Option<u32>)>> {
        let Some((_, agent)) = self.waiting.pop_front() else {
            return Ok(None);
        };
        let number = agent as u32 + 1;
        if processes.is_frozen(number) {
            self.waiting.push_back((now() + RESTART_DELAY, agent));
            return Ok(None);
        }
        let output = self.logs.as_ref().map_or(Output::Inherit, |logs| {
            let (name, sink) = (format!("agent-{number}"), self.sink.clone());
            let path = logs.join(format!("{name}.log"));
            Output::File(
                path,
                Arc::new(move |line| sink.iter().for_each(|sink| sink.take_line(&name, line))),
            )
        });
        let Started { argv, folder, .. } = &self.started;
        let mut child = processes.spawn(&Launch {
            number,
            argv,
            folder,
            dsn: self.dsn.as_ref(),
            output,
            on_a_terminal: self.needs_each_line,
        })?;
        let pid = child.id();
        // An injection lasts as long as its command, and an experiment as long as the work.
        let children = self.sink.is_some().then(|| processes.ended(number));
        self.running.spawn(async move {
            let ending = async {
                let (status, exited) = (child.wait().await?, now());
                if let Some(children) = children.filter(|_| status.success()) {
                    children.await;
                }
                let is_detached = now() - exited > TIME_TO_FOLLOW;
                Ok(Ending {
                    status,
                    is_detached,
                })
            };
            (agent, ending.await)
        });
        Ok(Some((agent, pid)))
    }

    /// `None` when none is running.
    pub async fn next_exit(&mut self) -> Option<(AgentId, Ending)> {
        let (agent, ending) = self.running.join_next().await?.ok()?;
        let ending = ending.ok()?;
        self.status = self
            .status
            .filter(|earlier| !earlier.success())
            .or(Some(ending.status));
        Some((agent, ending))
    }

    pub fn restart_later(&mut self, agent: AgentId, processes: &AgentProcesses) {
        if self.started.restart && self.stopped_at.is_none() {
            processes.kill(agent as u32 + 1);
            self.waiting.push_back((now() + RESTART_DELAY, agent));
        }
    }

    pub fn stop(&mut self) {
        self.stopped_at = Some(now());
        self.waiting.clear();
    }
}
