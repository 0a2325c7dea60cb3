//! The user's commands that bring something back: `[rollback] command`, a fault's `undo`, and the
//! `run` of a `restart`.
//!
//! The last two run outside the run's cgroup. So they get to their end whatever becomes of pgchaos,
//! and a server that they start outlives the run.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::Result;

use super::launch::{Call, Environment};
use super::locked;
use super::run_once::RunOnce;
use super::scope::Scope;
use super::undo::Undo;
use super::undo_guard::UndoGuard;

pub struct UndoCommands {
    scope: Scope,
    /// The folder for the tokens of the commands that have yet to run.
    tokens: PathBuf,
    rollback: Mutex<Option<UndoGuard>>,
}

impl UndoCommands {
    pub(super) fn new(scope: Scope, tokens: &Path) -> Self {
        Self {
            scope,
            tokens: tokens.to_owned(),
            rollback: Mutex::default(),
        }
    }

    /// From now on the command runs exactly once, whatever becomes of pgchaos.
    pub fn register_rollback(
        &self,
        argv: &[String],
        folder: &Path,
        env: Environment,
    ) -> Result<()> {
        let cgroup = self.scope.make_child("rollback")?;
        let token = self.tokens.join("rollback-due");
        let command = RunOnce::new((argv, folder, env), &self.scope.invoker, cgroup, token)?;
        let guard = UndoGuard::record(&self.scope.journal, Undo::Rollback(Box::new(command)))?;
        *locked(&self.rollback) = Some(guard);
        Ok(())
    }

    /// Runs the rollback command now, if there is one and it has not run.
    pub async fn run_rollback(&self) -> Result<()> {
        let Some(guard) = locked(&self.rollback).take() else {
            return Ok(());
        };
        guard.undo().await
    }

    /// As [`Self::register_rollback`], for a fault's `undo`.
    pub fn register(&self, call: Call) -> Result<UndoGuard> {
        let command = self.outside_the_run(call)?;
        UndoGuard::record(&self.scope.journal, Undo::Command(Box::new(command)))
    }

    pub async fn run(&self, call: Call<'_>) -> Result<()> {
        let command = self.outside_the_run(call)?;
        tokio::task::spawn_blocking(move || command.run_outside()).await?
    }

    fn outside_the_run(&self, call: Call) -> Result<RunOnce> {
        let token = format!("command-{:016x}-due", fastrand::u64(..));
        let (cgroup, user) = (self.scope.root.outside_any_run()?, &self.scope.invoker);
        RunOnce::new(call, user, cgroup, self.tokens.join(token))
    }
}
