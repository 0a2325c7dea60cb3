//! Commands whose output is kept only to explain a failure, such as `setup` and the health probe.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Result;
use tokio::process::Child;

use super::cgroup::Cgroup;
use super::output::{Capture, secrets};
use super::{Call, Invoker, launch};
use crate::experiment::Dsn;

/// Runs commands as the invoker, each in a cgroup of its own.
#[derive(Clone)]
pub struct Runner {
    parent: Cgroup,
    invoker: Invoker,
    started: Arc<AtomicU64>,
}

/// Ends a command that ran out of time, or that nobody waits for any more.
struct Running {
    cgroup: Cgroup,
    ended: bool,
}

impl Drop for Running {
    fn drop(&mut self) {
        if !self.ended {
            self.cgroup.kill();
        }
        // What a command leaves in the background may serve the run, so it lives until the end.
        let _goes_with_its_parent = self.cgroup.remove();
    }
}

impl Runner {
    pub(super) fn new(parent: Cgroup, invoker: Invoker) -> Self {
        Self {
            parent,
            invoker,
            started: Arc::default(),
        }
    }

    /// Fails unless the command exits 0 in time; the error ends with its last lines of output.
    pub async fn run(
        &self,
        argv: &[String],
        folder: &Path,
        dsn: Option<&Dsn>,
        timeout: Duration,
    ) -> Result<()> {
        let call = (argv, folder, launch::environment(dsn));
        self.call(call, timeout).await
    }

    /// The same, with any variables.
    pub async fn call(&self, call: Call<'_>, timeout: Duration) -> Result<()> {
        let number = self.started.fetch_add(1, Ordering::Relaxed) + 1;
        let cgroup = self.parent.child(&format!("command-{number}"));
        cgroup.create()?;
        let ended = false;
        let mut running = Running { cgroup, ended };
        let mut started = start_call(call, &running.cgroup, &self.invoker).await?;
        let result = started.wait(timeout).await;
        running.ended = started.child.id().is_none();
        if !running.ended {
            running.cgroup.kill();
            // Lets the cgroup go now, or a probe that keeps hanging would pile them up.
            let _unkillable = started.wait(Duration::from_secs(1)).await;
        }
        result
    }
}

pub struct StartedCommand {
    pub(super) child: Child,
    pub(super) capture: Capture,
    /// How an error names it.
    pub(super) name: String,
}

impl StartedCommand {
    /// Fails unless it exits 0 in time. It may be cancelled.
    pub async fn wait(&mut self, limit: Duration) -> Result<()> {
        let status = tokio::time::timeout(limit, self.child.wait()).await;
        (self.capture).judge(&self.name, status.ok().transpose()?, limit)
    }
}

pub async fn start_call(call: Call<'_>, cgroup: &Cgroup, user: &Invoker) -> Result<StartedCommand> {
    let (argv, folder, environment) = call;
    let mut command = launch::from_argv(argv, folder)?;
    launch::point_at_database(&mut command, &environment);
    start(command, secrets(&environment), cgroup, user).await
}

pub async fn start(
    mut command: Command,
    secrets: Vec<String>,
    cgroup: &Cgroup,
    user: &Invoker,
) -> Result<StartedCommand> {
    let capture = Capture::attach(command.process_group(0), user, secrets)?;
    launch::confine(&mut command, cgroup, user)?;
    let program = command.get_program().to_owned();
    let child = spawn(command).await;
    Ok(StartedCommand {
        child: child.map_err(|error| launch::cannot_start(&program, user, error))?,
        capture,
        name: format!("`{}`", program.display()),
    })
}

/// Off the run loop's thread, because entering a cgroup waits out an RCU grace period.
pub async fn spawn(command: Command) -> std::io::Result<Child> {
    let mut command = tokio::process::Command::from(command);
    tokio::task::spawn_blocking(move || command.spawn()).await?
}
