//! Opening and closing the sandbox of one run.

use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::sync::oneshot;

use super::cgroup::Cgroup;
use super::journal::Journal;
use super::lifeline::Lifeline;
use super::postgres::Disposable;
use super::promise::Promise;
use super::run_folder::{RunFolder, runs_folder};
use super::run_id::claim_id;
use super::sweep::sweep;
use super::undo::Undo;
use super::{Invoker, Runner, guardian};
use crate::experiment::Dsn;

/// By then everything is undone, so the guardian has little left to do.
const GUARDIAN_PATIENCE: Duration = Duration::from_secs(10);

/// Dropping it without [`Sandbox::close`] leaves the clearing up to the guardian.
pub struct Sandbox {
    pub(super) run_id: String,
    pub(super) invoker: Invoker,
    pub(super) cgroup: Cgroup,
    pub(super) folder: RunFolder,
    pub(super) restarting: tokio::sync::Mutex<()>,
    journal: Journal,
    runner: Runner,
    swept: Vec<String>,
    state: Mutex<State>,
}

pub(super) struct State {
    lifeline: Lifeline,
    pub rollback: Option<Promise>,
    /// The controllers that the run has claimed, each after the id of its cgroup.
    pub controllers: HashSet<(u64, String)>,
    pub disposable: Option<Disposable>,
    /// Each resolves when an agent's output has been copied to its end.
    pub copiers: Vec<oneshot::Receiver<()>>,
    /// Kept to be reaped.
    pub servers: Vec<tokio::process::Child>,
}

impl Sandbox {
    /// Takes a few milliseconds, unless there is a dead run to sweep up after.
    pub fn open(run_id: &str, cgroup_root: &Path, invoker: Invoker) -> Result<Self> {
        let plain = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
        ensure!(
            !run_id.is_empty() && run_id.chars().all(plain),
            "`{run_id}` cannot name a run"
        );
        let runs = runs_folder()?;
        let swept = sweep(&runs);

        let cgroup = Cgroup::at(cgroup_root.join(format!("pgchaos-{run_id}")));
        let (folder, journal) = claim_id(&runs.join(run_id), &cgroup)
            .with_context(|| format!("cannot begin the run {run_id}"))?;
        let commands = cgroup.child("commands");
        let begin = || {
            cgroup.child(guardian::CGROUP).create()?;
            journal.record(Undo::Cgroup(commands.clone()))?;
            commands.create()?;
            Lifeline::start(folder.path(), &journal)
        };
        let lifeline = begin().inspect_err(|_| {
            let _else_the_next_sweep = (cgroup.remove(), folder.remove());
        })?;
        Ok(Self {
            run_id: run_id.to_owned(),
            runner: Runner::new(commands, invoker.clone()),
            invoker,
            cgroup,
            folder,
            restarting: tokio::sync::Mutex::default(),
            journal,
            swept,
            state: Mutex::new(State {
                lifeline,
                rollback: None,
                controllers: HashSet::new(),
                disposable: None,
                copiers: vec![],
                servers: vec![],
            }),
        })
    }

    /// A sentence for each dead run that was found.
    pub fn swept(&self) -> &[String] {
        &self.swept
    }

    /// The cgroup that holds all that the run starts.
    pub fn cgroup_folder(&self) -> &Path {
        self.cgroup.path()
    }

    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    pub fn runner(&self) -> Runner {
        self.runner.clone()
    }

    /// See [`Runner::run`].
    pub async fn run_command(
        &self,
        argv: &[String],
        folder: &Path,
        dsn: Option<&Dsn>,
        timeout: Duration,
    ) -> Result<()> {
        self.runner.run(argv, folder, dsn, timeout).await
    }

    /// Never blocks. It also replaces a guardian that has died.
    pub fn heartbeat(&self) {
        self.state().lifeline.beat();
    }

    /// While armed, 2.5 s without a heartbeat make the guardian undo the journal.
    pub fn set_armed(&self, armed: bool) {
        let lifeline = &mut self.state().lifeline;
        lifeline.armed = armed;
        lifeline.beat();
    }

    /// Whether the guardian found us silent, and so has ended the agents and the server.
    pub fn lapsed(&self) -> bool {
        self.folder.lapse_path().exists()
    }

    /// Takes everything away, and lists what could not be undone.
    pub async fn close(self) -> Vec<String> {
        self.set_armed(false);
        self.stop_agents().await;
        tokio::task::spawn_blocking(move || self.dismantle())
            .await
            .unwrap_or_else(|panic| vec![format!("clearing up failed: {panic}")])
    }

    fn dismantle(self) -> Vec<String> {
        let mut failures = match self.journal.undo_all() {
            Ok(outcome) => outcome.failures,
            Err(error) => vec![format!("{error:#}")],
        };
        let in_a_lapse = fs::read_to_string(self.folder.lapse_path()).unwrap_or_default();
        if !in_a_lapse.is_empty() {
            failures.push(format!("while pgchaos was stopped: {in_a_lapse}"));
        }

        let mut state = self.state();
        for server in &mut state.servers {
            let _status = server.try_wait();
        }
        // The guardian goes last and removes the rest, so that no moment is unguarded.
        state.lifeline.release(GUARDIAN_PATIENCE);
        if let Err(error) = self.folder.retire(&self.journal) {
            failures.push(format!("{error:#}"));
        }
        failures
    }

    /// A cgroup inside the run's, which the journal will take away.
    pub(super) fn make_cgroup(&self, name: &str) -> Result<Cgroup> {
        self.ensure_not_lapsed()?;
        let cgroup = self.cgroup.child(name);
        self.journal.record(Undo::Cgroup(cgroup.clone()))?;
        cgroup.create()?;
        Ok(cgroup)
    }

    pub(super) fn ensure_not_lapsed(&self) -> Result<()> {
        ensure!(
            !self.lapsed(),
            "pgchaos stood still for too long, so its guardian ended the run"
        );
        Ok(())
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
