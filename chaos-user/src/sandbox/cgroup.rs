//! Cgroups that pgchaos made. One that is gone already counts as empty and removed.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use crate::target::{Hierarchy, subfolders};

/// Only a process in uninterruptible sleep outlasts this after SIGKILL.
const DEATH_LIMIT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cgroup(PathBuf);

/// Whether the cgroup or the process has gone meanwhile.
pub fn is_gone(error: &io::Error) -> bool {
    error.kind() == ErrorKind::NotFound
        || matches!(error.raw_os_error(), Some(libc::ENODEV | libc::ESRCH))
}

pub fn unless_gone(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if is_gone(&error) { Ok(()) } else { Err(error) })
}

impl fmt::Display for Cgroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.display().fmt(f)
    }
}

impl Cgroup {
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn child(&self, name: &str) -> Self {
        Self(self.0.join(name))
    }

    pub fn create(&self) -> Result<()> {
        fs::create_dir(&self.0).map_err(|error| {
            let cure = match error.kind() {
                ErrorKind::AlreadyExists => "; another run has it",
                ErrorKind::PermissionDenied if nix::unistd::geteuid().is_root() => {
                    "; in a container, root needs CAP_DAC_OVERRIDE"
                }
                ErrorKind::PermissionDenied => "; run pgchaos with sudo",
                ErrorKind::ReadOnlyFilesystem => "; a container must be privileged to make one",
                _ => "",
            };
            anyhow::anyhow!("cannot make the cgroup {self}: {error}{cure}")
        })
    }

    /// Opens one of its files to write. To create it would hide that the cgroup is gone.
    pub fn open(&self, file: &str) -> io::Result<File> {
        File::options().write(true).open(self.0.join(file))
    }

    pub fn write(&self, file: &str, value: &str) -> io::Result<()> {
        self.open(file)?.write_all(value.as_bytes())
    }

    /// The file to which a process writes `0` to move itself here.
    pub fn open_procs(&self) -> Result<File> {
        let procs = self.open("cgroup.procs");
        procs.with_context(|| format!("cannot enter the cgroup {self}"))
    }

    pub fn enter(&self) -> Result<()> {
        Ok(self.open_procs()?.write_all(b"0")?)
    }

    /// The processes here, and not below.
    pub fn members(&self) -> io::Result<Vec<u32>> {
        let members = fs::read_to_string(self.0.join("cgroup.procs"))?;
        // A process outside our PID namespace is listed as 0, which to kill(2) means our group.
        let pids = members.lines().flat_map(str::parse);
        Ok(pids.filter(|pid| *pid > 0).collect())
    }

    /// The root of its hierarchy.
    pub fn top(&self) -> Self {
        let is_cgroup = |folder: &&Path| folder.join("cgroup.controllers").exists();
        let top = self.0.ancestors().filter(is_cgroup).last();
        Self::at(top.unwrap_or(&self.0))
    }

    /// Where a process can live that belongs to no run.
    pub fn outside_any_run(&self) -> Result<Self> {
        // The mount may reach above the namespace, where pgchaos may be unable to go.
        let own = Hierarchy::find().map(|it| Self::at(it.namespace_root()));
        let own = own.ok().filter(|root| self.0.starts_with(&root.0));
        let top = own.unwrap_or_else(|| self.top());
        // The root of a cgroup namespace takes no process once it has controllers enabled. Where
        // the first process lives, there is room.
        let controllers = fs::read_to_string(top.0.join("cgroup.subtree_control"))?;
        if controllers.trim().is_empty() || !top.0.join("cgroup.type").exists() {
            return Ok(top);
        }
        let cgroups = fs::read_to_string("/proc/1/cgroup")?;
        let of_init = cgroups.lines().find_map(|line| line.strip_prefix("0::/"));
        Ok(top.child(of_init.unwrap_or_default()))
    }

    /// Signals each process here and below. Some may be missed, so the caller checks on them.
    pub fn signal(&self, signal: Signal) {
        for pid in self.members().unwrap_or_default() {
            let _ended_meanwhile = kill(Pid::from_raw(pid as i32), signal);
        }
        self.children().for_each(|child| child.signal(signal));
    }

    /// Sends SIGKILL to everything here and below, and does not wait.
    pub fn kill(&self) {
        // Linux has had cgroup.kill since 5.14.
        if self.write("cgroup.kill", "1").is_err() {
            self.signal(Signal::SIGKILL);
        }
    }

    /// Blocks until no process is left here or below, and tells whether that came in time.
    pub fn empties_within(&self, limit: Duration) -> Result<bool> {
        match self.watch_until_empty(Instant::now() + limit) {
            Err(error) if is_gone(&error) => Ok(true),
            outcome => outcome.with_context(|| format!("cannot look into {self}")),
        }
    }

    fn watch_until_empty(&self, deadline: Instant) -> io::Result<bool> {
        let events = File::open(self.0.join("cgroup.events"))?;
        let mut text = [0; 256];
        loop {
            let length = events.read_at(&mut text, 0)?;
            if String::from_utf8_lossy(&text[..length]).contains("populated 0") {
                return Ok(true);
            }
            let Some(left) = deadline.checked_duration_since(Instant::now()) else {
                return Ok(false);
            };
            // The kernel spaces its notifications 10 ms apart, and sends none for a removal.
            let nap = PollTimeout::from(left.as_millis().clamp(1, 20) as u8);
            let _read_again = poll(&mut [PollFd::new(events.as_fd(), PollFlags::POLLPRI)], nap);
        }
    }

    /// Kills everything here and below, and removes the cgroups. Blocks.
    pub fn destroy(&self) -> Result<()> {
        self.kill();
        ensure!(
            self.empties_within(DEATH_LIMIT)?,
            "a process in {self} outlived SIGKILL; it may be waiting on a disk or a network mount"
        );
        self.remove()
            .with_context(|| format!("cannot remove the cgroup {self}"))
    }

    /// Fails while a process is left.
    pub fn remove(&self) -> io::Result<()> {
        self.children().try_for_each(|child| child.remove())?;
        // The loser of two simultaneous removals gets ENODEV.
        unless_gone(fs::remove_dir(&self.0))
    }

    fn children(&self) -> impl Iterator<Item = Self> {
        subfolders(&self.0).map(Self)
    }
}
