//! Recognises the process that a supervisor starts in a killed one's place.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::time::{ClockId, clock_gettime};

use super::pods::pod_folder;
use super::{Hierarchy, Process};

#[derive(Clone, Debug)]
pub struct Fingerprint {
    command_line: Vec<u8>,
    user: Option<u32>,
    cgroup: PathBuf,
    /// When it was taken, counted as [`Process::start_time`] is.
    seen: u64,
}

impl Fingerprint {
    /// `cgroup` is the folder of the one that it belongs in.
    pub fn of(process: &Process, cgroup: PathBuf) -> Self {
        let uptime = clock_gettime(ClockId::CLOCK_BOOTTIME).map(std::time::Duration::from);
        Self {
            command_line: process.command_line(),
            user: user_of(process),
            cgroup,
            seen: uptime.unwrap_or_default().as_millis() as u64 * procfs::ticks_per_second() / 1000,
        }
    }

    /// Whether it started after this was taken.
    pub fn predates(&self, process: &Process) -> bool {
        process.start_time >= self.seen
    }

    /// Whether it is new, and runs the same command line as the same user in the same cgroup.
    pub fn fits(&self, process: &Process, hierarchy: &Hierarchy) -> bool {
        let home = || hierarchy.of_process(process.pid);
        self.predates(process)
            && process.command_line() == self.command_line
            && user_of(process) == self.user
            && home().is_some_and(|home| lasting(&home.folder) == lasting(&self.cgroup))
    }
}

/// The kubelet restarts a container in a new cgroup, inside that of its pod.
fn lasting(cgroup: &Path) -> &Path {
    pod_folder(cgroup).unwrap_or(cgroup)
}

fn user_of(process: &Process) -> Option<u32> {
    let folder = std::fs::metadata(format!("/proc/{}", process.pid));
    Some(folder.ok()?.uid())
}
