//! `memory`: `memory.high`, above which the kernel takes pages back and slows each allocation.
//! `memory.max` would kill instead, which cannot be undone and is what `kill` is for.

use std::path::Path;

use anyhow::Result;

use super::limit::{MEMORY, limit};
use super::victims::Victim;
use crate::experiment::MemoryLimit;
use crate::sandbox::{Holds, Setting};

pub fn squeeze(victim: &Victim, to: MemoryLimit, holds: &mut Holds) -> Result<bool> {
    limit(victim, MEMORY, Setting::MemoryHigh, holds, |cgroup| {
        match to {
            MemoryLimit::Bytes(bytes) => bytes,
            MemoryLimit::Percent(percent) => {
                (in_use(victim, cgroup) as f64 * percent / 100.0) as u64
            }
        }
        .to_string()
    })
}

/// A cgroup does not count what its processes had before they, or the controller, came to it.
fn in_use(victim: &Victim, cgroup: &Path) -> u64 {
    let counted = std::fs::read_to_string(cgroup.join("memory.current")).unwrap_or_default();
    let private = |pid: u32| {
        let process = procfs::process::Process::new(pid.try_into().ok()?).ok()?;
        Some(process.status().ok()?.rssanon? * 1024)
    };
    let private: u64 = victim.pids().into_iter().filter_map(private).sum();
    private.max(counted.trim().parse().unwrap_or(0))
}
