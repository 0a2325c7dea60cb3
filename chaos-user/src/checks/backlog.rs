//! Pending tasks that nobody takes up after a fault.

use serde_json::json;

use super::exits::{Cause, cause};
use super::story::{Standing, Strike};
use super::{Finding, Outcome, Story, recovery};
use crate::experiment::Selector;
use crate::history::{clock, counted};

/// Work that had stopped this long before a hit was not stopped by it.
const AT_WORK: f64 = 2.0;

pub fn judge(story: &Story, outcome: &mut Outcome) {
    let pending = counted(story.tasks.counts.pending, "task");
    if let Some((agent, exited, hit)) = gave_up(story) {
        let finding = Finding {
            summary: format!(
                "{pending} stayed pending with no worker left: {agent} exited with status 0 at {}, after {}",
                clock(exited),
                story.mishap(hit)
            ),
            agents: vec![agent.into()],
            at: Some(exited),
            evidence: json!({ "pending": story.tasks.counts.pending, "agent": agent, "exited_at": exited }),
            cure: "Reconnect after an error, or exit with a failure so that a supervisor restarts the worker.",
            ..Finding::default()
        };
        outcome.findings.push(finding.after(story, Some(hit)));
    } else if let Some(hit) = stopped_at(story) {
        outcome.doubt(
            format!(
                "no task has finished since the {}, with {pending} pending",
                story.describe(hit)
            ),
            "a longer `settle`, or a `tasks` query that leaves out what is not yet due",
        );
    }
}

/// The last worker to go said that all was well, though a hit had just stopped it.
fn gave_up(story: &Story) -> Option<(&str, f64, Strike)> {
    let is_final = matches!(&story.plan.target.selector, Selector::Command(it) if !it.restart);
    let last_exit = story
        .agents
        .values()
        .try_fold(0.0, |last, it| Some(it.gone?.max(last)))?;
    if !is_final || story.tasks.counts.pending == 0 || story.tasks.sampled? < last_exit {
        return None;
    }
    let mut left = recovery::with_standing(story, Standing::Left);
    left.find_map(|(name, agent)| {
        let exit = agent
            .exits
            .last()
            .filter(|it| it.code == Some(0) && it.at == last_exit)?;
        match cause(story, agent, exit) {
            Cause::Fault(hit) if !exit.detached => Some((name.as_str(), exit.at, hit)),
            _ => None,
        }
    })
}

/// The hit since which live workers have left the pending tasks alone.
pub fn stopped_at(story: &Story) -> Option<Strike> {
    let tasks = &story.tasks;
    let mut hits = story.hits.iter().map(|hit| hit.strike);
    let hit = hits.find(|&hit| !story.only_slows(hit))?;
    let was_at_work = tasks
        .last_finish
        .is_some_and(|at| (hit.at - AT_WORK..hit.at).contains(&at));
    let has_workers = story.agents.values().any(|agent| agent.gone.is_none());
    (was_at_work && has_workers && tasks.counts.pending > 0 && tasks.counts.running == 0)
        .then_some(hit)
}
