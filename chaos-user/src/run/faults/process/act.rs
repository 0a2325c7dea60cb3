//! Carries out each [`ProcessAct`] on one victim. What lasts is set through [`Holds`], which
//! journals it and shares it with other runs.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::victims::Victim;
use crate::experiment::{Kind, ProcessAct, Refusal};
use crate::run::faults::Context;
use crate::sandbox::{Holds, Setting, send_signal, true_home};
use crate::target::{Hierarchy, Process};

pub fn controller_for(kind: &Kind) -> Option<&'static str> {
    kind.process_act()?.controller()
}

pub fn require_controller(kind: &Kind, hierarchy: &Hierarchy) -> Result<(), Refusal> {
    match controller_for(kind).filter(|name| !hierarchy.has_controller(name)) {
        None => Ok(()),
        Some(controller) => Err(Refusal(format!(
            "{} needs the {controller} controller of cgroup v2, and {} does not have it.\n\
             If cgroup v1 holds it, boot with systemd.unified_cgroup_hierarchy=1. \
             `freeze` with `every` and `hold` slows agents down on any host.",
            kind.name(),
            hierarchy.mount().display()
        ))),
    }
}

/// False if it has to wait.
pub fn inject(
    cx: &mut Context,
    act: &ProcessAct,
    victim: &Victim,
    holds: &mut Holds,
) -> Result<bool> {
    match (act, &victim.cgroup) {
        // The oldest goes first, so that a parent has no time to replace its children.
        (&ProcessAct::Signal(signal), _) => {
            for (process, home) in &victim.processes {
                match signal.stops() {
                    true => holds.stop(process, &home.folder, signal)?,
                    false => send_signal(process, signal.0)?,
                }
            }
        }
        (ProcessAct::Freeze, Some(cgroup)) => holds.set(&cgroup.folder, Setting::Freeze, 1)?,
        (ProcessAct::Freeze, None) => {
            for (process, home) in &victim.processes {
                // Each move between cgroups may wait out an RCU grace period.
                cx.keep_lease()?;
                let isolated = holds.isolate_below(process.pid, &home.folder)?;
                holds.set(&isolated, Setting::Freeze, 1)?;
            }
        }
        (ProcessAct::Limit(file, value), _) => {
            let cgroups = without_bystanders(victim, holds)?;
            for cgroup in &cgroups {
                if let Some(controller) = act.controller() {
                    holds.claims.enable_controller(controller, cgroup)?;
                }
                let value = value(memory_in_use(victim, cgroup));
                holds.set(cgroup, Setting::limit(file), value)?;
            }
            return Ok(!cgroups.is_empty());
        }
    }
    Ok(true)
}

/// Cgroups that hold the victim's processes and no others, and can have a controller.
fn without_bystanders(victim: &Victim, holds: &mut Holds) -> Result<Vec<PathBuf>> {
    if let Some(cgroup) = &victim.cgroup {
        return Ok(vec![cgroup.folder.clone()]);
    }
    ensure!(
        !victim.is_confined,
        "{} cannot be limited, since pgchaos or PID 1 is in its cgroup; aim at its processes",
        victim.name
    );
    let mut cgroups = Vec::new();
    for (home, pids) in victim.by_home() {
        // Their own is better if they have it to themselves: it has counted their memory, and a
        // manager may remove a cgroup that is left empty.
        let is_theirs = !home.is_root()
            && true_home(&home.folder) == home.folder
            && home.pids().iter().all(|pid| pids.contains(pid));
        match is_theirs {
            true => cgroups.push(home.folder.clone()),
            false => cgroups.extend(holds.isolate_beside(&pids, &home.folder)?),
        }
    }
    Ok(cgroups)
}

/// A cgroup does not count what its processes had before they, or the controller, came to it.
fn memory_in_use(victim: &Victim, cgroup: &Path) -> u64 {
    let counted = std::fs::read_to_string(cgroup.join("memory.current")).unwrap_or_default();
    let private = |pid| Some(Process::status(pid)?.rssanon? * 1024);
    let private: u64 = victim.pids().into_iter().filter_map(private).sum();
    private.max(counted.trim().parse().unwrap_or(0))
}
