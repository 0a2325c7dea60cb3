//! The user's commands that bring something back: `[rollback] command`, a fault's `undo`, and the
//! `run` of a `restart`.
//!
//! The last two run outside the run's cgroup. So they get to their end whatever becomes of pgchaos,
//! and a server that they start outlives the run.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::Result;

use super::run_cgroup::RunCgroup;
use super::run_once::RunOnce;
use super::undo::Undo;
use super::undo_guard::UndoGuard;
use super::{Invoker, locked};

type Environment = Vec<(String, String)>;

pub struct UndoCommands {
    run: RunCgroup,
    invoker: Invoker,
    /// The folder for the tokens of the commands that have yet to run.
    tokens: PathBuf,
    rollback: Mutex<Option<UndoGuard>>,
}

impl UndoCommands {
    pub(super) fn new(run: RunCgroup, invoker: Invoker, tokens: &Path) -> Self {
        Self {
            run,
            invoker,
            tokens: tokens.to_owned(),
            rollback: Mutex::default(),
        }
    }

    /// From now on the command runs exactly once, whatever becomes of pgchaos.
    pub fn register_rollback(
        &self,
        argv: &[String],
        folder: &Path,
        added: Environment,
    ) -> Result<()> {
        let (cgroup, token) = (
            self.run.make_child("rollback")?,
            self.tokens.join("rollback-due"),
        );
        let command = RunOnce::new((argv, folder, added), self.invoker.clone(), cgroup, token)?;
        let guard = UndoGuard::record(&self.run.journal, Undo::Rollback(Box::new(command)))?;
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
    pub fn register(
        &self,
        argv: &[String],
        folder: &Path,
        added: Environment,
    ) -> Result<UndoGuard> {
        let command = self.outside_the_run(argv, folder, added)?;
        UndoGuard::record(&self.run.journal, Undo::Command(Box::new(command)))
    }

    pub async fn run(&self, argv: &[String], folder: &Path, added: Environment) -> Result<()> {
        let command = self.outside_the_run(argv, folder, added)?;
        tokio::task::spawn_blocking(move || command.run_outside()).await?
    }

    fn outside_the_run(
        &self,
        argv: &[String],
        folder: &Path,
        added: Environment,
    ) -> Result<RunOnce> {
        let token = format!("command-{:016x}-due", fastrand::u64(..));
        let (cgroup, token) = (self.run.root.outside_any_run()?, self.tokens.join(token));
        RunOnce::new((argv, folder, added), self.invoker.clone(), cgroup, token)
    }
}
