//! What `throttle` and `memory` share: a cgroup that has the controller, and no bystander.

use std::path::Path;

use anyhow::{Result, ensure};

use super::victims::Victim;
use crate::experiment::{Kind, Refusal};
use crate::sandbox::{Holds, Setting, true_home};
use crate::target::Hierarchy;

pub const CPU: &str = "cpu";
pub const MEMORY: &str = "memory";

pub fn controller_for(kind: &Kind) -> Option<&'static str> {
    match kind {
        Kind::Throttle { .. } => Some(CPU),
        Kind::Memory { .. } => Some(MEMORY),
        _ => None,
    }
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

/// `value` is given the cgroup that gets it.
pub fn limit(
    victim: &Victim,
    controller: &str,
    setting: Setting,
    holds: &mut Holds,
    value: impl Fn(&Path) -> String,
) -> Result<bool> {
    ensure!(
        victim.cgroup.is_some() || !victim.is_confined,
        "{} cannot be limited, since pgchaos or PID 1 is in its cgroup; aim at its processes",
        victim.name
    );
    let mut cgroups = Vec::from_iter(victim.cgroup.iter().map(|it| it.folder.clone()));
    for (folder, (home, pids)) in victim
        .by_home()
        .into_iter()
        .filter(|_| victim.cgroup.is_none())
    {
        // Their own is better if they have it to themselves: it has counted their memory, and a
        // manager may remove a cgroup that is left empty.
        let is_theirs = !home.is_root()
            && true_home(&folder) == folder
            && home.pids().iter().all(|pid| pids.contains(pid));
        match is_theirs {
            true => cgroups.push(folder),
            false => cgroups.extend(holds.isolate_beside(&pids, &folder)?),
        }
    }
    for cgroup in &cgroups {
        holds.claims.enable_controller(controller, cgroup)?;
        holds.set(cgroup, setting.clone(), value(cgroup))?;
    }
    Ok(!cgroups.is_empty())
}
