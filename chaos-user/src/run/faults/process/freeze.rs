//! `freeze`: the cgroup freezer, which unlike SIGSTOP shows to neither the process nor its parent.

use anyhow::Result;

use super::victims::Victim;
use crate::sandbox::{Holds, Setting};

pub fn freeze(victim: &Victim, holds: &mut Holds) -> Result<bool> {
    if let Some(cgroup) = &victim.cgroup {
        return holds.set(&cgroup.folder, Setting::Freeze, 1).map(|()| true);
    }
    for (process, home) in &victim.processes {
        let isolated = holds.isolate_below(process.pid, &home.folder)?;
        holds.set(&isolated, Setting::Freeze, 1)?;
    }
    Ok(true)
}
