//! A process that is a fault for as long as it runs, and is killed when the fault lifts.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use tokio::process::Child;

use super::cgroup::Cgroup;
use super::output::{Capture, secrets};
use super::promise::Promise;
use super::undo::Undo;
use super::{Sandbox, command, launch};
use crate::experiment::Dsn;

/// A `command` fault's `run`.
pub struct Nuisance {
    child: Child,
    capture: Capture,
    program: String,
}

impl Sandbox {
    /// Keeping the promise kills it, with all that it has left in the background.
    pub async fn start_nuisance(
        &self,
        argv: &[String],
        folder: &Path,
        dsn: Option<&Dsn>,
    ) -> Result<(Nuisance, Promise)> {
        let mut command = launch::from_argv(argv, folder)?;
        let environment = launch::environment(dsn);
        launch::point_at_database(&mut command, &environment);
        command.process_group(0);
        let capture = Capture::attach(&mut command, &self.invoker, secrets(&environment))?;
        let (cgroup, promise) = self.make_fault_cgroup()?;
        launch::confine(&mut command, &cgroup, &self.invoker)?;
        let child = command::spawn(command)
            .await
            .map_err(|error| launch::cannot_start(&argv[0], &self.invoker, error))?;
        let program = argv[0].clone();
        Ok((
            Nuisance {
                child,
                capture,
                program,
            },
            promise,
        ))
    }

    /// Starts one of pgchaos's own hidden commands, with pipes for its input and output.
    pub async fn start_own_nuisance(&self, subcommand: &str) -> Result<(Child, Promise)> {
        let mut command = Command::new("/proc/self/exe");
        command.arg0("pgchaos").arg(subcommand).process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let (cgroup, promise) = self.make_fault_cgroup()?;
        launch::enter(&mut command, &cgroup)?;
        let child = command::spawn(command).await;
        Ok((
            child.with_context(|| format!("cannot start `pgchaos {subcommand}`"))?,
            promise,
        ))
    }

    fn make_fault_cgroup(&self) -> Result<(Cgroup, Promise)> {
        self.ensure_not_lapsed()?;
        let cgroup = self
            .cgroup
            .child(&format!("fault-{:08x}", fastrand::u32(..)));
        let promise = self.promise(Undo::Nuisance(cgroup.clone()))?;
        cgroup.create()?;
        Ok((cgroup, promise))
    }
}

impl Nuisance {
    /// Fails unless it exits 0. It may be cancelled.
    pub async fn ends(&mut self) -> Result<()> {
        let status = self.child.wait().await?;
        let what = format!("`{}`", self.program);
        self.capture
            .judge(&what, Some(status), std::time::Duration::MAX)
    }
}
