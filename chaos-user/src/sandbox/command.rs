//! The user's short commands: `setup` and the health probe.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Result;

use super::cgroup::Cgroup;
use super::{Invoker, launch};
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
        let (mut command, capture) = launch::captured(argv, folder, dsn, &self.invoker)?;
        let number = self.started.fetch_add(1, Ordering::Relaxed) + 1;
        let cgroup = self.parent.child(&format!("command-{number}"));
        cgroup.create()?;
        let mut running = Running {
            cgroup,
            ended: false,
        };
        launch::confine(&mut command, &running.cgroup, &self.invoker)?;
        let mut child = spawn(command)
            .await
            .map_err(|error| launch::cannot_start(&argv[0], &self.invoker, error))?;

        let status = tokio::time::timeout(timeout, child.wait())
            .await
            .ok()
            .transpose()?;
        if status.is_none() {
            running.cgroup.kill();
            // Lets the cgroup go now, or a probe that keeps hanging would pile them up.
            let _unkillable = tokio::time::timeout(Duration::from_secs(1), child.wait()).await;
        }
        running.ended = status.is_some();
        capture.judge(&format!("`{}`", argv[0]), status, timeout)
    }
}

/// Off the run loop's thread, because entering a cgroup waits out an RCU grace period.
pub(super) async fn spawn(
    command: std::process::Command,
) -> std::io::Result<tokio::process::Child> {
    let mut command = tokio::process::Command::from(command);
    tokio::task::spawn_blocking(move || command.spawn()).await?
}
