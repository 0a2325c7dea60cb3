//! Pending tasks that nobody takes up after a fault.

use serde_json::json;

use super::describe_hit::{describe_hit, name_hit};
use super::exits::{Cause, cause};
use super::run_state::{Hit, Recovery};
use super::{CheckOutcome, Finding, RunState, recovery};
use crate::history::{clock, counted};

/// Work that had stopped this long before a hit was not stopped by it.
const AT_WORK: f64 = 2.0;

pub fn judge(run: &RunState, outcome: &mut CheckOutcome) {
    let pending = counted(run.tasks.counts.pending, "task");
    if let Some((agent, exited, hit)) = gave_up(run) {
        let finding = Finding {
            summary: format!(
                "{pending} stayed pending with no worker left: {agent} exited with status 0 at {}, after {}",
                clock(exited),
                describe_hit(run, hit)
            ),
            agents: vec![agent.into()],
            at: Some(exited),
            evidence: json!({ "pending": run.tasks.counts.pending, "agent": agent, "exited_at": exited }),
            cure: "Reconnect after an error, or exit with a failure so that a supervisor restarts the worker.",
            ..Finding::default()
        };
        outcome.findings.push(finding.after(run, Some(hit)));
    } else if let Some(hit) = stopped_at(run) {
        let hit = name_hit(run, hit);
        outcome.doubt(
            format!("no task has finished since the {hit}, with {pending} pending"),
            "a longer `settle`, or a `tasks` query that leaves out what is not yet due",
        );
    }
}

/// The last worker to go said that all was well, though a hit had just stopped it.
fn gave_up(run: &RunState) -> Option<(&str, f64, Hit)> {
    let (last_exit, may_return) = (run.all_gone_at()?, run.plan.target.selector.may_return());
    if may_return || run.tasks.counts.pending == 0 || run.tasks.sampled? < last_exit {
        return None;
    }
    let mut left = recovery::agents_that_are(run, Recovery::Left);
    left.find_map(|(name, agent)| {
        let exit = agent.exits.last()?;
        let was_last_and_clean = exit.code == Some(0) && exit.at == last_exit && !exit.detached;
        match cause(run, agent, exit) {
            Cause::Fault(hit) if was_last_and_clean => Some((name.as_str(), exit.at, hit)),
            _ => None,
        }
    })
}

/// The hit since which live workers have left the pending tasks alone.
pub fn stopped_at(run: &RunState) -> Option<Hit> {
    let tasks = &run.tasks;
    let mut hits = run.hits.iter().map(|it| it.hit);
    let hit = hits.find(|&hit| !run.only_slows(hit))?;
    let was_at_work = tasks
        .last_finish
        .is_some_and(|at| (hit.at - AT_WORK..hit.at).contains(&at));
    let is_stalled = tasks.counts.pending > 0 && tasks.counts.running == 0;
    (was_at_work && run.has_live_agent() && is_stalled).then_some(hit)
}
