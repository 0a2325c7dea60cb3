//! Opening and closing the sandbox of one run.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::agents::AgentProcesses;
use super::cgroup::Cgroup;
use super::claims::Claims;
use super::fault_process::FaultProcesses;
use super::postgres::DisposableServer;
use super::run_folder::{RunFolder, runs_folder};
use super::run_id::claim_id;
use super::scope::{Scope, shared_temp_folder};
use super::undo::Undo;
use super::undo_after_crash::heartbeat::Heartbeat;
use super::undo_after_crash::{dead_runs, guardian};
use super::undo_command::UndoCommands;
use super::undo_journal::Journal;
use super::{ConcurrentRuns, Invoker, Runner, ServerChange, UndoGuard, locked};

/// The name of a run's folder of hooks begins `pgchaos-hooks-`.
pub const HOOKS: &str = "hooks";

/// How long the guardian has to exit. By then everything is undone, so it has little left to do.
const GUARDIAN_EXIT_LIMIT: Duration = Duration::from_secs(10);

/// Dropping it without [`Sandbox::close`] leaves the clean-up to the guardian.
pub struct Sandbox {
    pub agents: AgentProcesses,
    pub claims: Claims,
    pub fault_processes: FaultProcesses,
    pub postgres: DisposableServer,
    pub runner: Runner,
    pub undo_commands: UndoCommands,
    /// A sentence for each dead run that was found and cleaned up on opening.
    pub dead_runs: Vec<String>,
    scope: Scope,
    folder: RunFolder,
    heartbeat: Mutex<Heartbeat>,
}

impl Sandbox {
    /// Takes a few milliseconds, unless there is a dead run to clean up after.
    pub fn open(run_id: &str, cgroup_root: &Path, invoker: Invoker) -> Result<Self> {
        let plain = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
        ensure!(
            !run_id.is_empty() && run_id.chars().all(plain),
            "`{run_id}` cannot name a run"
        );
        let runs = runs_folder()?;
        let dead_runs = dead_runs::clean_up_in(&runs);

        let root = Cgroup::at(cgroup_root.join(format!("pgchaos-{run_id}")));
        let (folder, journal) = claim_id(&runs.join(run_id), &root)
            .with_context(|| format!("cannot begin the run {run_id}"))?;
        let scope = Scope {
            root,
            invoker: invoker.clone(),
            journal,
            lapse_path: folder.lapse_path(),
        };
        let begin = || {
            scope.root.child(guardian::CGROUP).create()?;
            let commands = scope.make_child("commands")?;
            anyhow::Ok((commands, Heartbeat::start(folder.path(), &scope.journal)?))
        };
        let (commands, heartbeat) = begin().inspect_err(|_| {
            let _else_the_next_start_does = (scope.root.remove(), folder.remove());
        })?;
        Ok(Self {
            agents: AgentProcesses::new(scope.clone()),
            claims: Claims::new(scope.journal.clone()),
            fault_processes: FaultProcesses(scope.clone()),
            postgres: DisposableServer::new(scope.clone(), run_id),
            undo_commands: UndoCommands::new(scope.clone(), folder.path()),
            runner: Runner::new(commands, invoker),
            dead_runs,
            scope,
            folder,
            heartbeat: Mutex::new(heartbeat),
        })
    }

    /// The cgroup that holds all that the run starts.
    pub fn cgroup_folder(&self) -> &Path {
        self.scope.root.path()
    }

    /// A new folder that only root can enter, and that goes with the run.
    pub fn make_private_folder(&self) -> Result<PathBuf> {
        let parent = std::path::absolute(std::env::temp_dir())?;
        self.scope.make_private_folder(&parent, "snapshots")
    }

    /// The same, at a short and plain path that every user can reach, since it goes into their variables.
    pub fn make_hook_folder(&self) -> Result<PathBuf> {
        const LONGEST: usize = 60;
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "/-_.".contains(c);
        let suits = |path: &str| path.len() <= LONGEST && path.chars().all(is_plain);
        let parent = Some(shared_temp_folder()).filter(|it| it.to_str().is_some_and(suits));
        (self.scope).make_private_folder(&parent.unwrap_or("/tmp".into()), HOOKS)
    }

    /// For a file in a folder that only root can write. Nobody else may then use the file.
    pub fn give_to_the_user(&self, path: &Path) -> Result<()> {
        let user = &self.scope.invoker;
        fs::set_permissions(path, fs::Permissions::from_mode(0o600))?;
        Ok(nix::unistd::chown(
            path,
            Some(user.uid()),
            Some(user.gid()),
        )?)
    }

    pub fn journal(&self) -> &Journal {
        &self.scope.journal
    }

    /// Call this before making the change.
    pub fn record_change(&self, change: ServerChange) -> Result<UndoGuard> {
        self.scope.ensure_not_lapsed()?;
        UndoGuard::record(&self.scope.journal, Undo::OnServer(Box::new(change)))
    }

    pub fn concurrent_runs(&self) -> ConcurrentRuns {
        ConcurrentRuns::beside(self.folder.path())
    }

    /// Never blocks. It also replaces a guardian that has died.
    pub fn heartbeat(&self) {
        locked(&self.heartbeat).beat();
    }

    /// While armed, 2.5 s without a heartbeat make the guardian undo the journal.
    pub fn set_armed(&self, armed: bool) {
        let mut heartbeat = locked(&self.heartbeat);
        heartbeat.armed = armed;
        heartbeat.beat();
    }

    /// Whether the guardian missed the heartbeat, and so has ended the agents and the server.
    pub fn lapsed(&self) -> bool {
        self.scope.lapse_path.exists()
    }

    /// Takes everything away, and lists what could not be undone.
    pub async fn close(self) -> Vec<String> {
        self.set_armed(false);
        // A claim that was made after the journal had been undone would stay.
        let _the_journal_tells_what_is_left = self.claims.settled().await;
        self.agents.stop_all().await;
        tokio::task::spawn_blocking(move || self.dismantle())
            .await
            .unwrap_or_else(|panic| vec![format!("clearing up failed: {panic}")])
    }

    fn dismantle(self) -> Vec<String> {
        let mut failures = match self.journal().undo_all() {
            Ok(outcome) => outcome.failures,
            Err(error) => vec![format!("{error:#}")],
        };
        let in_a_lapse = fs::read_to_string(self.folder.lapse_path()).unwrap_or_default();
        if !in_a_lapse.is_empty() {
            failures.push(format!("while pgchaos was stopped: {in_a_lapse}"));
        }

        self.postgres.reap();
        // The guardian goes last and removes the rest, so that no moment is unguarded.
        locked(&self.heartbeat).hang_up(GUARDIAN_EXIT_LIMIT);
        if let Err(error) = self.folder.retire(self.journal()) {
            failures.push(format!("{error:#}"));
        }
        failures
    }
}
