//! A process that is a fault for as long as it runs, and is killed when the fault lifts.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use tokio::process::Child;

use super::cgroup::Cgroup;
use super::output::Capture;
use super::run_cgroup::RunCgroup;
use super::undo::Undo;
use super::undo_guard::UndoGuard;
use super::{Invoker, command, launch};
use crate::experiment::Dsn;

/// A `command` fault's `run`.
pub struct FaultProcess {
    child: Child,
    capture: Capture,
    program: String,
}

pub struct FaultProcesses {
    run: RunCgroup,
    invoker: Invoker,
}

impl FaultProcesses {
    pub(super) fn new(run: RunCgroup, invoker: Invoker) -> Self {
        Self { run, invoker }
    }

    /// Undoing the guard kills it, with all that it has left in the background.
    pub async fn start(
        &self,
        argv: &[String],
        folder: &Path,
        dsn: Option<&Dsn>,
    ) -> Result<(FaultProcess, UndoGuard)> {
        let (mut command, capture) = launch::captured(argv, folder, dsn, &self.invoker)?;
        let (cgroup, guard) = self.make_cgroup()?;
        launch::confine(&mut command, &cgroup, &self.invoker)?;
        let child = command::spawn(command)
            .await
            .map_err(|error| launch::cannot_start(&argv[0], &self.invoker, error))?;
        let process = FaultProcess {
            child,
            capture,
            program: argv[0].clone(),
        };
        Ok((process, guard))
    }

    /// Starts one of pgchaos's own hidden commands, with pipes for its input and output.
    pub async fn start_own(&self, subcommand: &str) -> Result<(Child, UndoGuard)> {
        let mut command = Command::new("/proc/self/exe");
        command.arg0("pgchaos").arg(subcommand).process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let (cgroup, guard) = self.make_cgroup()?;
        launch::enter(&mut command, &cgroup)?;
        let child = command::spawn(command).await;
        let child = child.with_context(|| format!("cannot start `pgchaos {subcommand}`"))?;
        Ok((child, guard))
    }

    fn make_cgroup(&self) -> Result<(Cgroup, UndoGuard)> {
        self.run.ensure_not_lapsed()?;
        let name = format!("fault-{:08x}", fastrand::u32(..));
        let cgroup = self.run.root.child(&name);
        let guard = UndoGuard::record(&self.run.journal, Undo::FaultProcess(cgroup.clone()))?;
        cgroup.create()?;
        Ok((cgroup, guard))
    }
}

impl FaultProcess {
    /// Fails unless it exits 0. It may be cancelled.
    pub async fn ends(&mut self) -> Result<()> {
        let status = self.child.wait().await?;
        let what = format!("`{}`", self.program);
        self.capture
            .judge(&what, Some(status), std::time::Duration::MAX)
    }
}
