//! What can be refused before anything is touched.

use anyhow::Result;

use crate::experiment::{Plan, Probe, Selector, Setup};
use crate::faults::matchers;
use crate::sandbox::find_program;
use crate::target::{Finder, Hierarchy, Roster};

/// Refuses what a run would refuse, and touches nothing. Gives a running target's agents.
pub fn preview(plan: &Plan) -> Result<Option<Roster>> {
    matchers::compile(&plan.faults)?;
    if let Selector::Command(started) = &plan.target.selector {
        find_program(&started.argv, &started.folder)?;
    }
    let setup = plan.postgres.setup.iter().filter_map(|setup| {
        if let Setup::Command(argv) = setup {
            Some(argv)
        } else {
            None
        }
    });
    let health = plan.health.iter().filter_map(|health| {
        if let Probe::Command(argv) = &health.probe {
            Some(argv)
        } else {
            None
        }
    });
    for argv in setup.chain(health) {
        find_program(argv, &plan.folder)?;
    }
    // The setup may be what makes the rollback's program.
    if let Some(argv) = plan
        .rollback
        .as_ref()
        .filter(|_| !matches!(plan.postgres.setup, Some(Setup::Command(_))))
    {
        find_program(argv, &plan.folder)?;
    }
    let hierarchy = Hierarchy::find()?;
    let finder = Finder::for_running(&plan.target.selector, &hierarchy)?;
    Ok(finder
        .map(|finder| Roster::new(finder, hierarchy, plan.target.share, plan.allow, plan.seed))
        .transpose()?)
}
