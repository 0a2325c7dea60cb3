//! What can be refused before anything is touched.

use anyhow::Result;

use super::faults::require_controller;
use crate::experiment::{Fault, HealthCheck, Plan, Refusal, Selector, Setup};
use crate::faults::matchers;
use crate::sandbox::find_program;
use crate::target::{Finder, Hierarchy, TargetAgents, listeners_on};

/// Refuses what a run would refuse, and touches nothing. Gives a running target's agents.
pub fn preview(plan: &Plan) -> Result<Option<TargetAgents>> {
    matchers::compile(&plan.faults)?;
    if let Selector::Command(started) = &plan.target.selector {
        find_program(&started.argv, &started.folder)?;
    }
    if let Some(Setup::Command(argv)) = &plan.postgres.setup {
        find_program(argv, &plan.folder)?;
    }
    if let Some(HealthCheck::Command(argv)) = plan.health.as_ref().map(|it| &it.probe) {
        find_program(argv, &plan.folder)?;
    }
    let hierarchy = Hierarchy::find()?;
    for fault in &plan.faults {
        require_controller(&fault.kind, &hierarchy)?;
    }
    // The setup may be what makes these programs, or starts the listener.
    if !matches!(plan.postgres.setup, Some(Setup::Command(_))) {
        let of_faults = plan.faults.iter().flat_map(|fault| fault.kind.commands());
        let load = plan.load.as_ref().map(|it| &it.command);
        for argv in of_faults
            .chain(&plan.rollback)
            .chain(&plan.expect.command)
            .chain(load)
        {
            find_program(argv, &plan.folder)?;
        }
        require_listeners(plan)?;
    }
    let finder = Finder::for_running(&plan.target.selector, &hierarchy)?;
    let agents = finder.map(|finder| TargetAgents::new(finder, hierarchy, plan));
    Ok(agents.transpose()?)
}

/// For the faults that get one chance, at once. Started agents may bring their listener along.
fn require_listeners(plan: &Plan) -> Result<()> {
    let is_due =
        |fault: &&Fault| plan.baseline.is_zero() && fault.is_due_at_once() && fault.every.is_none();
    let due = plan.faults.iter().filter(is_due);
    let ports = due.filter_map(|fault| fault.kind.listener());
    // Only root sees who holds a socket.
    let can_tell =
        nix::unistd::geteuid().is_root() && !matches!(plan.target.selector, Selector::Command(_));
    for port in ports.filter(|_| can_tell) {
        if listeners_on(port)?.is_empty() {
            return Err(Refusal(format!(
                "no process that pgchaos may hit listens on TCP port {port}.\n`ss -ltnp` shows who listens in this network namespace."
            )).into());
        }
    }
    Ok(())
}
