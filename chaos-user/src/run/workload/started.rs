//! Starts a `command` target's agents, reaps them, and starts them again.

use std::collections::{BTreeSet, VecDeque};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::task::JoinSet;

use crate::experiment::{Dsn, Plan, Started, with_port};
use crate::history::{Event, LastLines};
use crate::kernel::now;
use crate::observe::{Hooks, LineSink};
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
    environment: Vec<(String, String)>,
    /// Where their output goes, if not to pgchaos's own streams.
    logs: Option<PathBuf>,
    sink: Option<LineSink>,
    /// Every line is evidence, so none may wait in a buffer.
    needs_each_line: bool,
    /// An agent that has failed ends only with its children too.
    awaits_orphans: bool,
    /// Those whose latest run has failed.
    failed: BTreeSet<AgentId>,
    running: JoinSet<(AgentId, std::io::Result<Ending>)>,
    /// In the order of their times.
    waiting: VecDeque<(Duration, AgentId)>,
    /// The first status that was not success, or else success.
    pub status: Option<ExitStatus>,
    pub stopped_at: Option<Duration>,
}

impl StartedAgents {
    pub fn new(
        plan: &Plan,
        mut started: Started,
        (hooks, port): (Option<&Hooks>, Option<u16>),
        dsn: Option<Dsn>,
        logs: Option<PathBuf>,
        sink: Option<LineSink>,
    ) -> Self {
        let mut environment = hooks.map_or_else(Vec::new, Hooks::environment);
        if let Some(port) = port {
            environment.push(("PORT".into(), port.to_string()));
            (started.argv.iter_mut()).for_each(|it| *it = with_port(it, port));
        }
        Self {
            environment,
            // Nothing else ends them, and the comparison would miss their writes.
            awaits_orphans: plan.compare.is_some() && !started.restart,
            failed: BTreeSet::new(),
            started,
            dsn,
            logs,
            sink,
            needs_each_line: !plan.expect.no_logs.is_empty(),
            running: JoinSet::new(),
            waiting: VecDeque::new(),
            status: None,
            stopped_at: None,
        }
    }

    /// They start one at each turn of the loop, since a large swarm takes longer than the lease.
    pub fn start_all(&mut self, only_failed: bool) {
        let agents = 0..self.started.count as usize;
        let agents = agents.filter(|agent| !only_failed || self.failed.contains(agent));
        self.waiting
            .extend(agents.map(|agent| (Duration::ZERO, agent)));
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
            environment: &self.environment,
            output,
            on_a_terminal: self.needs_each_line,
        })?;
        let pid = child.id();
        // An injection lasts as long as its command, and an experiment as long as the work.
        let children = self.sink.is_some().then(|| processes.ended(number));
        let awaits_orphans = self.awaits_orphans;
        self.running.spawn(async move {
            let ending = async {
                let (status, exited) = (child.wait().await?, now());
                if let Some(children) = children.filter(|_| status.success() || awaits_orphans) {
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
        match ending.status.success() || self.stopped_at.is_some() {
            true => self.failed.remove(&agent),
            false => self.failed.insert(agent),
        };
        self.status = self
            .status
            .filter(|earlier| !earlier.success())
            .or(Some(ending.status));
        Some((agent, ending))
    }

    pub fn restart_later(&mut self, agent: AgentId, processes: &AgentProcesses) {
        let is_done = self.started.only_on_failure && !self.failed.contains(&agent);
        if self.started.restart && !is_done && self.stopped_at.is_none() {
            processes.kill(agent as u32 + 1);
            self.waiting.push_back((now() + RESTART_DELAY, agent));
        }
    }

    /// How each failed agent's output ended. It is whole once the agents have been stopped.
    pub fn last_output(&self) -> Vec<Event> {
        const MOST_BYTES: u64 = 16 * 1024;
        let failed = self.failed.iter().filter_map(|agent| {
            let agent = format!("agent-{}", agent + 1);
            let mut file = File::open(self.logs.as_ref()?.join(format!("{agent}.log"))).ok()?;
            let start = file.metadata().ok()?.len().saturating_sub(MOST_BYTES);
            file.seek(SeekFrom::Start(start)).ok()?;
            let mut bytes = Vec::new();
            file.take(MOST_BYTES).read_to_end(&mut bytes).ok()?;
            let text = String::from_utf8_lossy(&bytes);
            let lines = LastLines::of(&console::strip_ansi_codes(&text));
            Some(Event::LastOutput { agent, lines })
        });
        failed.collect()
    }

    pub fn stop(&mut self) {
        self.stopped_at = Some(now());
        self.waiting.clear();
    }
}

/// For a server, which binds it a while later. It lies below the ports that the kernel hands out.
pub fn free_port() -> Result<u16> {
    const ATTEMPTS: usize = 100;
    let mut ports = std::iter::repeat_with(|| fastrand::u16(12_000..32_000)).take(ATTEMPTS);
    let free = ports.find(|&port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok());
    free.context("there is no free port for the server")
}
