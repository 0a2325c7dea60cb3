//! Cgroups that keep a fault's victims apart from the bystanders with whom they share one.

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::Holds;
use super::claim::home_of_isolated;
use super::setting::Setting;
use crate::sandbox::cgroup::{Cgroup, unless_gone};

const FROZEN: &str = "pgchaos-frozen-";
const LIMITED: &str = "pgchaos-limited-";

impl Holds<'_> {
    /// Moves a process to a cgroup below its own, where all that applies to that still does.
    pub fn isolate_below(&mut self, pid: u32, current: &Path) -> Result<PathBuf> {
        let parent = current.parent().filter(|_| is_isolated_by_freeze(current));
        let home = parent.unwrap_or(current);
        if let Some(outer_home) = home_of_isolated(home) {
            self.set(home, Setting::Isolation { home: outer_home }, "")?;
        }
        let isolated = home.join(format!("{FROZEN}{pid}"));
        self.isolate(&[pid], isolated, Cgroup::at(home))
    }

    /// Moves processes to a cgroup beside their own, since none below it can have a controller
    /// while the bystanders are there. `None` while a freeze has them.
    pub fn isolate_beside(&mut self, pids: &[u32], current: &Path) -> Result<Option<PathBuf>> {
        let Some(first) = pids.first().filter(|_| !is_isolated_by_freeze(current)) else {
            return Ok(None);
        };
        let home = Cgroup::at(true_home(current));
        let parent = home.path().parent().filter(|_| home != home.top());
        let name = format!("{LIMITED}{first}");
        let isolated = parent.unwrap_or(home.path()).join(name);
        self.isolate(pids, isolated, home).map(Some)
    }

    fn isolate(&mut self, pids: &[u32], isolated: PathBuf, home: Cgroup) -> Result<PathBuf> {
        self.set(&isolated, Setting::Isolation { home }, "")?;
        for &pid in pids {
            let cgroup = Cgroup::at(&isolated);
            // In the queue, since the making of the cgroup may be.
            self.claims.queue.submit(&isolated, move |_| {
                let moved = unless_gone(cgroup.admit(pid));
                moved.with_context(|| format!("cannot move process {pid} to {cgroup}"))
            })?;
        }
        Ok(isolated)
    }
}

/// The cgroup itself, or if it is an isolation cgroup, where its processes belong.
pub fn true_home(cgroup: &Path) -> PathBuf {
    home_of_isolated(cgroup).map_or_else(|| cgroup.to_owned(), |home| true_home(home.path()))
}

fn is_isolated_by_freeze(cgroup: &Path) -> bool {
    let name = cgroup.file_name().unwrap_or_default();
    name.to_string_lossy().starts_with(FROZEN)
}

impl Cgroup {
    /// Moves its processes to `home`, or if that has gone to the nearest cgroup above it that
    /// takes them, and removes it. Fails with `WouldBlock` if one was exiting or has forked.
    pub(super) fn dissolve_into(&self, home: &Self) -> io::Result<()> {
        for pid in self.members()? {
            home.admit_here_or_above(pid)?;
        }
        self.remove().map_err(|error| match error.kind() {
            ErrorKind::ResourceBusy => io::Error::new(ErrorKind::WouldBlock, error),
            _ => error,
        })
    }

    fn admit_here_or_above(&self, pid: u32) -> io::Result<()> {
        for home in self.path().ancestors().map(Self::at) {
            let Err(error) = home.admit(pid) else { break };
            match error.raw_os_error() {
                Some(libc::ESRCH) => break,
                // It is gone, or has come to be of a kind that takes no process.
                Some(libc::ENOENT | libc::ENODEV | libc::EBUSY | libc::EOPNOTSUPP) => {}
                _ => return Err(error),
            }
        }
        Ok(())
    }

    fn admit(&self, pid: u32) -> io::Result<()> {
        let mut procs = self.open("cgroup.procs")?;
        let written = procs.write_all(pid.to_string().as_bytes());
        // Once the file is open, ENOENT does not mean that anything has gone.
        written.map_err(|error| match error.kind() {
            ErrorKind::NotFound => io::Error::other(
                "it is outside pgchaos's cgroup namespace, and the mount has `nsdelegate`; \
                 run pgchaos in the host's namespace, or aim at the whole cgroup",
            ),
            _ => error,
        })
    }
}
