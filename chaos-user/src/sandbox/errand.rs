//! A user's command that brings something back: a fault's `undo`, or the `run` of a `restart`.
//!
//! It runs outside the run's cgroup. So it gets to its end whatever becomes of pgchaos, and a
//! server that it starts outlives the run.

use std::path::Path;

use anyhow::Result;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use super::Sandbox;
use super::promise::Promise;
use super::rollback::{LIMIT, Rollback, ends_in_time};
use super::undo::Undo;

/// Its cgroup is not ours, and is never killed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Errand(Rollback);

type Environment = Vec<(String, String)>;

impl Sandbox {
    /// From now on the command runs exactly once, whatever becomes of pgchaos.
    pub fn promise_undo(
        &self,
        argv: &[String],
        folder: &Path,
        added: Environment,
    ) -> Result<Promise> {
        self.promise(Undo::Errand(Box::new(self.errand(argv, folder, added)?)))
    }

    pub async fn run_errand(
        &self,
        argv: &[String],
        folder: &Path,
        added: Environment,
    ) -> Result<()> {
        let errand = self.errand(argv, folder, added)?;
        tokio::task::spawn_blocking(move || errand.run_once()).await?
    }

    fn errand(&self, argv: &[String], folder: &Path, added: Environment) -> Result<Errand> {
        let token = format!("errand-{:016x}-due", fastrand::u64(..));
        let due = self.make_due(argv, folder, added, self.cgroup.commons()?, &token)?;
        Ok(Errand(due))
    }
}

impl Errand {
    /// Blocks until the command has ended, unless another process started it.
    pub(super) fn run_once(&self) -> Result<()> {
        let Some((mut child, capture)) = self.0.start_if_due()? else {
            return Ok(());
        };
        let in_time = ends_in_time(&child)?;
        if !in_time {
            let _ended_meanwhile = killpg(Pid::from_raw(child.id() as i32), Signal::SIGKILL);
        }
        let status = if in_time { Some(child.wait()?) } else { None };
        capture.judge(&format!("`{}`", self.0.program()), status, LIMIT)
    }
}
