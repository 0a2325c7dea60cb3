//! The user's `[rollback] command`, run once by whoever gets to it first: pgchaos, its guardian
//! or a later sweep.

use std::ffi::{CString, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use serde::{Deserialize, Serialize};

use super::cgroup::Cgroup;
use super::output::{Capture, secrets};
use super::process::Process;
use super::undo::Undo;
use super::{Invoker, Sandbox, launch};

pub const LIMIT: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rollback {
    argv: Vec<String>,
    folder: PathBuf,
    /// The sweep of some other run has an environment of its own.
    inherited: Vec<(OsString, OsString)>,
    added: Vec<(String, String)>,
    user: Invoker,
    cgroup: Cgroup,
    /// Whoever removes this file has the right to run the command.
    token: PathBuf,
}

impl Sandbox {
    /// From now on the command runs exactly once, whatever becomes of pgchaos.
    pub fn promise_rollback(
        &self,
        argv: &[String],
        folder: &Path,
        environment: Vec<(String, String)>,
    ) -> Result<()> {
        let cgroup = self.make_cgroup("rollback")?;
        let rollback = self.make_due(argv, folder, environment, cgroup, "rollback-due")?;
        self.state().rollback = Some(self.promise(Undo::Rollback(Box::new(rollback)))?);
        Ok(())
    }

    /// Runs the promised command now, if there is one and it has not run.
    pub async fn run_rollback(&self) -> Result<()> {
        let Some(promise) = self.state().rollback.take() else {
            return Ok(());
        };
        promise.keep_aside().await
    }

    pub(super) fn make_due(
        &self,
        argv: &[String],
        folder: &Path,
        added: Vec<(String, String)>,
        cgroup: Cgroup,
        token: &str,
    ) -> Result<Rollback> {
        let token = self.folder.path().join(token);
        File::create_new(&token).with_context(|| format!("cannot promise to run `{}`", argv[0]))?;
        Ok(Rollback {
            argv: argv.to_vec(),
            folder: std::path::absolute(folder)?,
            inherited: std::env::vars_os().collect(),
            added,
            user: self.invoker.clone(),
            cgroup,
            token,
        })
    }
}

impl Rollback {
    /// Blocks until the command has ended, also when another process started it.
    pub(super) fn run_once(&self) -> Result<()> {
        let started = self.start_if_due();
        if let Some((child, capture)) = started.context("the rollback command did not run")? {
            return self.finish(child, &capture);
        }
        ensure!(
            self.cgroup.empties_within(LIMIT)?,
            "the rollback command did not end within {}",
            humantime::format_duration(LIMIT)
        );
        Ok(())
    }

    pub(super) fn program(&self) -> &str {
        &self.argv[0]
    }

    pub(super) fn start_if_due(&self) -> Result<Option<(Child, Capture)>> {
        ensure!(
            self.token.parent().is_some_and(Path::exists),
            "the run's folder was deleted, so `{}` may not have run; run it by hand",
            self.argv[0]
        );
        let is_due = self.token.try_exists();
        if !is_due.with_context(|| format!("cannot tell whether `{}` has run", self.argv[0]))? {
            return Ok(None);
        }
        self.start().inspect_err(|_| {
            let _spent_either_way = std::fs::remove_file(&self.token);
        })
    }

    /// `None` when another process took the token first.
    fn start(&self) -> Result<Option<(Child, Capture)>> {
        let mut command = launch::from_argv(&self.argv, &self.folder)?;
        command
            .env_clear()
            .envs(self.inherited.iter().cloned())
            .process_group(0);
        launch::point_at_database(&mut command, &self.added);
        let capture = Capture::attach(&mut command, &self.user, secrets(&self.added))?;
        // After a reboot, a journal kept on disk has outlived its cgroups.
        std::fs::create_dir_all(self.cgroup.path())?;
        launch::enter(&mut command, &self.cgroup)?;
        launch::make_mortal(&mut command);
        self.take_token(&mut command)?;
        launch::drop_privileges(&mut command, &self.user);
        match command.spawn() {
            Ok(child) => Ok(Some((child, capture))),
            Err(error) if error.raw_os_error() == Some(libc::EALREADY) => Ok(None),
            Err(error) => Err(launch::cannot_start(&self.argv[0], &self.user, error)),
        }
    }

    /// The child takes the token, not we: no death of ours can then fall between that and the exec.
    fn take_token(&self, command: &mut Command) -> Result<()> {
        let token = CString::new(self.token.as_os_str().as_bytes())?;
        let take = move || match nix::unistd::unlink(token.as_c_str()) {
            Err(Errno::ENOENT) => Err(Errno::EALREADY.into()),
            outcome => Ok(outcome?),
        };
        // SAFETY: the closure only calls unlink, which is async-signal-safe.
        unsafe { command.pre_exec(take) };
        Ok(())
    }

    fn finish(&self, mut child: Child, capture: &Capture) -> Result<()> {
        let in_time = ends_in_time(&child)?;
        // What it left in the background ends with the run anyway, and whoever else waits for the
        // command knows its end by the empty cgroup.
        self.cgroup.kill();
        let status = if in_time { Some(child.wait()?) } else { None };
        let what = format!("the rollback command `{}`", self.argv[0]);
        capture.judge(&what, status, LIMIT)
    }
}

/// Blocks, and does not reap it.
pub(super) fn ends_in_time(child: &Child) -> Result<bool> {
    let process = Process::identify(child.id())?.open()?;
    Ok(process.is_none_or(|process| process.ends_within(LIMIT)))
}
