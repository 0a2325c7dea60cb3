//! A user's command as the journal stores it, run once by whoever gets to it first: pgchaos, its
//! guardian or a later start.

use std::ffi::{CString, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use super::cgroup::Cgroup;
use super::output::{Capture, secrets};
use super::process::ProcessId;
use super::{Call, Invoker, launch};

const LIMIT: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunOnce {
    argv: Vec<String>,
    folder: PathBuf,
    /// A later start of pgchaos, which may be the one to run it, has another environment.
    inherited: Vec<(OsString, OsString)>,
    added: Vec<(String, String)>,
    user: Invoker,
    cgroup: Cgroup,
    /// Whoever removes this file has the right to run the command.
    token: PathBuf,
}

impl RunOnce {
    pub(super) fn new(call: Call, user: &Invoker, cgroup: Cgroup, token: PathBuf) -> Result<Self> {
        let (argv, folder, added) = call;
        File::create_new(&token).with_context(|| format!("cannot promise to run `{}`", argv[0]))?;
        Ok(Self {
            argv: argv.to_vec(),
            folder: std::path::absolute(folder)?,
            inherited: std::env::vars_os().collect(),
            added,
            user: user.clone(),
            cgroup,
            token,
        })
    }

    /// As `[rollback] command`, which has its cgroup to itself. Blocks until the command has ended,
    /// also when another process started it.
    pub(super) fn run_as_rollback(&self) -> Result<()> {
        let started = self.start_if_due();
        if let Some((child, capture)) = started.context("the rollback command did not run")? {
            // What it left in the background ends with the run anyway, and whoever else waits for
            // the command knows its end by the empty cgroup.
            let status = wait_within_limit(child, |_| self.cgroup.kill())?;
            let what = format!("the rollback command `{}`", self.argv[0]);
            return capture.judge(&what, status, LIMIT);
        }
        ensure!(
            self.cgroup.empties_within(LIMIT)?,
            "the rollback command did not end within {}",
            humantime::format_duration(LIMIT)
        );
        Ok(())
    }

    /// In a cgroup that is not ours, and is never killed. Blocks until the command has ended,
    /// unless another process started it.
    pub(super) fn run_outside(&self) -> Result<()> {
        let Some((child, capture)) = self.start_if_due()? else {
            return Ok(());
        };
        let group = Pid::from_raw(child.id().cast_signed());
        let status = wait_within_limit(child, |in_time| {
            if !in_time {
                let _ended_meanwhile = killpg(group, Signal::SIGKILL);
            }
        })?;
        capture.judge(&format!("`{}`", self.argv[0]), status, LIMIT)
    }

    fn start_if_due(&self) -> Result<Option<(Child, Capture)>> {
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
        command.process_group(0);
        command.env_clear().envs(self.inherited.iter().cloned());
        launch::point_at_database(&mut command, &self.added);
        let capture = Capture::attach(&mut command, &self.user, secrets(&self.added))?;
        // After a reboot, a journal kept on disk has outlived its cgroups.
        std::fs::create_dir_all(self.cgroup.path())?;
        launch::enter(&mut command, &self.cgroup)?;
        launch::reset_oom_score(&mut command);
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
}

/// `None` if it overran. `clean_up` is told whether it ended in time, before it is reaped.
fn wait_within_limit(mut child: Child, clean_up: impl FnOnce(bool)) -> Result<Option<ExitStatus>> {
    let process = ProcessId::identify(child.id())?.open()?;
    let in_time = process.is_none_or(|process| process.ends_within(LIMIT));
    clean_up(in_time);
    Ok(in_time.then(|| child.wait()).transpose()?)
}
