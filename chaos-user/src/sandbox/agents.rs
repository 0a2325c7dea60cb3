//! The agents that pgchaos starts, each in a cgroup of its own.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use anyhow::Result;
use nix::sys::signal::Signal;
use tokio::process::Child;
use tokio::sync::oneshot;

use super::cgroup::Cgroup;
use super::output::{Tap, copy_scrubbed, secrets};
use super::scope::Scope;
use super::worker::Worker;
use super::{channel, launch, locked};
use crate::experiment::Dsn;

const CGROUP: &str = "agents";
const GRACE: Duration = Duration::from_secs(2);
/// The longest that the run's loop waits for a fork and an exec: a quarter of the lease.
const TIME_TO_EXEC: Duration = Duration::from_millis(500);
const BETWEEN_LOOKS: Duration = Duration::from_millis(20);

pub struct Launch<'a> {
    /// From 1.
    pub number: u32,
    pub argv: &'a [String],
    pub folder: &'a Path,
    pub dsn: Option<&'a Dsn>,
    /// Beside the database's.
    pub environment: &'a [(String, String)],
    pub output: Output,
    /// With `Output::File`: it writes to a terminal, where programs flush each line.
    pub on_a_terminal: bool,
}

#[derive(Clone)]
pub enum Output {
    /// The agent shares our standard streams and our place on the terminal.
    Inherit,
    /// Its stdout and stderr are appended to this file, without passwords, and shown to the tap.
    File(PathBuf, Tap),
}

/// An agent's first process. Its exec may wait for a slow mount, or for a cgroup's thaw.
pub enum AgentProcess {
    Starting(mpsc::Receiver<Result<Child>>),
    Running(Child),
}

impl AgentProcess {
    pub fn id(&self) -> Option<u32> {
        match self {
            Self::Starting(_) => None,
            Self::Running(child) => child.id(),
        }
    }

    /// One whose exec fails late exits 127, as under a shell.
    pub async fn wait(&mut self) -> std::io::Result<ExitStatus> {
        loop {
            match self {
                Self::Running(child) => return child.wait().await,
                Self::Starting(started) => match started.try_recv() {
                    Ok(Ok(child)) => *self = Self::Running(child),
                    Ok(Err(error)) => {
                        tracing::warn!("{error:#}");
                        return Ok(ExitStatus::from_raw(127 << 8));
                    }
                    Err(_) => tokio::time::sleep(BETWEEN_LOOKS).await,
                },
            }
        }
    }
}

pub struct AgentProcesses {
    scope: Scope,
    /// It outlives the agents, any of which may have asked for a signal at its parent thread's end.
    spawner: Worker,
    /// Each resolves when an agent's output has been copied to its end.
    copiers: Mutex<Vec<oneshot::Receiver<()>>>,
}

impl AgentProcesses {
    pub(super) fn new(scope: Scope) -> Self {
        Self {
            scope,
            spawner: Worker::default(),
            copiers: Mutex::default(),
        }
    }

    /// Makes a cgroup for each agent, and returns the one that holds them all.
    pub fn prepare(&self, count: u32) -> Result<PathBuf> {
        let agents = self.scope.make_child(CGROUP)?;
        (1..=count).try_for_each(|number| self.cgroup_of(number).create())?;
        Ok(agents.path().to_owned())
    }

    /// Whether its cgroup is frozen, by any run. Nothing can start in it until the thaw.
    pub fn is_frozen(&self, number: u32) -> bool {
        let events = self.cgroup_of(number).path().join("cgroup.events");
        std::fs::read_to_string(events).is_ok_and(|events| events.contains("frozen 1"))
    }

    /// The caller reaps the child.
    pub fn spawn(&self, launch: &Launch) -> Result<AgentProcess> {
        self.scope.ensure_not_lapsed()?;
        let mut command = launch::from_argv(launch.argv, launch.folder)?;
        let environment = launch::environment(launch.dsn);
        launch::point_at_database(&mut command, &environment);
        command.envs(launch.environment.iter().cloned());
        command.env("PGCHAOS_AGENT", agent_name(launch.number));
        self.redirect(&mut command, launch, secrets(&environment))?;
        let (user, program) = (self.scope.invoker.clone(), launch.argv[0].clone());
        launch::confine(&mut command, &self.cgroup_of(launch.number), &user)?;
        let ((sender, started), runtime) = (mpsc::channel(), tokio::runtime::Handle::current());
        self.spawner.run(move || {
            let _reaps_the_child = runtime.enter();
            let child = tokio::process::Command::from(command).spawn();
            let child = child.map_err(|error| launch::cannot_start(program, &user, error));
            let _the_run_is_over = sender.send(child);
        });
        match started.recv_timeout(TIME_TO_EXEC) {
            Ok(child) => child.map(AgentProcess::Running),
            Err(_) => Ok(AgentProcess::Starting(started)),
        }
    }

    /// Ends once the agent has no process left. A launcher may exit long before its children.
    pub fn ended(&self, number: u32) -> impl Future<Output = ()> + use<> {
        let cgroup = self.cgroup_of(number);
        async move {
            while !cgroup.empties_within(Duration::ZERO).unwrap_or(false) {
                tokio::time::sleep(BETWEEN_LOOKS).await;
            }
        }
    }

    /// Kills what an agent left behind.
    pub fn kill(&self, number: u32) {
        self.cgroup_of(number).kill();
    }

    /// When this returns, the agents have ended and all that they printed is in their files.
    pub async fn stop_all(&self) {
        let agents = self.scope.root.child(CGROUP);
        let _close_tells_of_survivors = tokio::task::spawn_blocking(move || {
            agents.signal(Signal::SIGTERM);
            // A stopped process would not act on it.
            agents.signal(Signal::SIGCONT);
            if !agents.empties_within(GRACE).unwrap_or(false) {
                agents.kill();
                let _the_journal_tries_again = agents.empties_within(GRACE);
            }
        })
        .await;
        let copiers = std::mem::take(&mut *locked(&self.copiers));
        // An agent may have handed its pipe to a process that is not ours to end.
        let deadline = tokio::time::Instant::now() + GRACE;
        for copier in copiers {
            let _ended = tokio::time::timeout_at(deadline, copier).await;
        }
    }

    fn cgroup_of(&self, number: u32) -> Cgroup {
        self.scope.root.child(CGROUP).child(&agent_name(number))
    }

    /// One channel for both streams keeps their order. A thread copies it, so that neither a talkative
    /// agent nor a slow disk holds up the run loop.
    fn redirect(&self, command: &mut Command, launch: &Launch, secrets: Vec<String>) -> Result<()> {
        let Output::File(path, tap) = launch.output.clone() else {
            return Ok(());
        };
        // Ctrl-C is for pgchaos, which rolls back before it stops the agents.
        command.process_group(0).stdin(Stdio::null());
        if std::env::var_os("PYTHONUNBUFFERED").is_none() {
            command.env("PYTHONUNBUFFERED", "1");
        }
        let (reader, writer) = if launch.on_a_terminal {
            command.env("TERM", "dumb");
            channel::terminal()?
        } else {
            channel::pipe()?
        };
        let file = self.scope.invoker.append(&path)?;
        // Otherwise the agent could not open /dev/stderr.
        self.scope.invoker.own_handle(&writer)?;
        command.stdout(writer.try_clone()?).stderr(writer);

        let (copying, copier) = oneshot::channel();
        std::thread::Builder::new()
            .name("agent-output".into())
            .spawn(move || {
                if let Err(error) = copy_scrubbed(reader, file, &secrets, &*tap) {
                    tracing::warn!("{} is incomplete: {error}", path.display());
                }
                let _nobody_waits = copying.send(());
            })?;
        let mut copiers = locked(&self.copiers);
        copiers.retain(oneshot::Receiver::is_empty);
        copiers.push(copier);
        Ok(())
    }
}

fn agent_name(number: u32) -> String {
    format!("agent-{number}")
}
