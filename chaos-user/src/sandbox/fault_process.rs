//! A process that is a fault for as long as it runs, and is killed when the fault lifts.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use tokio::process::Child;

use super::cgroup::Cgroup;
use super::command::{self, StartedCommand};
use super::launch::{self, Call};
use super::scope::Scope;
use super::undo::Undo;
use super::undo_guard::UndoGuard;

pub struct FaultProcesses(pub(super) Scope);

impl FaultProcesses {
    /// Starts a `command` fault's `run`. Undoing the guard kills it, and all that it has started.
    pub async fn start(&self, call: Call<'_>) -> Result<(StartedCommand, UndoGuard)> {
        let (cgroup, guard) = self.make_cgroup()?;
        let started = command::start_call(call, &cgroup, &self.0.invoker);
        Ok((started.await?, guard))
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
        self.0.ensure_not_lapsed()?;
        let name = format!("fault-{:08x}", fastrand::u32(..));
        let cgroup = self.0.root.child(&name);
        let guard = UndoGuard::record(&self.0.journal, Undo::FaultProcess(cgroup.clone()))?;
        cgroup.create()?;
        Ok((cgroup, guard))
    }
}
