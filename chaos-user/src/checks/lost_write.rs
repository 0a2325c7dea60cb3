//! A write that an agent reported as done, and that the database lacks.

use serde_json::json;

use super::coverage::needed_for_data;
use super::describe_hit::describe_hit;
use super::outcome::A_DATABASE;
use super::words::{MOST_CASES, distinct, one_or_many, some_of};
use super::{Check, CheckOutcome, Finding, RunState, Seen};
use crate::experiment::Plan;
use crate::history::{clock, counted};

/// With this many reported and none found, the ids are more likely of different kinds.
const TOO_MANY_TO_LOSE_ALL: usize = 10;

pub const CHECK: Check = Check {
    judge: check,
    asked_by,
    judges_the_work: true,
};

fn asked_by(plan: &Plan) -> Option<&'static str> {
    let by_pattern = plan
        .events
        .names("write_committed")
        .then_some("`write_committed` under [events]");
    (plan
        .events
        .writes
        .as_ref()
        .map(|_| "`writes` under [events]"))
    .or(by_pattern)
}

fn not_looked_up(run: &RunState) -> CheckOutcome {
    let (tasks, plan) = (&run.tasks, &run.plan);
    let has_executions = plan
        .queue
        .as_ref()
        .is_some_and(|it| it.executions.is_some());
    let has_query = tasks.has_reports && plan.queue.is_some()
        || !tasks.writes.is_empty() && (has_executions || plan.events.writes.is_some());
    if !tasks.has_reports && tasks.writes.is_empty() {
        return CheckOutcome::skipped("agents that report `task_completed` or `write_committed`");
    } else if !has_query {
        return CheckOutcome::skipped(
            "a query to look the agents' writes up in: `executions` under [queue], or `writes` under [events]",
        );
    }
    let mut outcome = CheckOutcome::skipped(A_DATABASE);
    if run.revision > 0 && run.backends.sampled.is_some() {
        outcome.doubt("the agents' reports were not looked up", A_DATABASE);
    }
    outcome
}

fn check(run: &RunState) -> CheckOutcome {
    let (tasks, plan) = (&run.tasks, &run.plan);
    let Some((believed, missing)) = &run.looked_up_writes else {
        return not_looked_up(run);
    };
    const MATCHING_IDS: &str = "ids in the agents' events that match the query's";
    // A task that `tasks` does not list counts as done, which proves nothing if it lists none of them.
    let has_query = plan.events.writes.is_some()
        || plan
            .queue
            .as_ref()
            .is_some_and(|it| it.executions.is_some());
    let is_tied = has_query
        || tasks
            .all
            .values()
            .any(|it| it.told.is_some() && it.state.is_some());
    let seen = Seen::of(*believed, |count| {
        format!(
            "{} that agents reported, all stored",
            counted(count, "write")
        )
    });
    let mut outcome = CheckOutcome::on(seen.filter(|_| is_tied), MATCHING_IDS);
    if let needs @ Some(_) = needed_for_data(run) {
        return outcome.unless(needs);
    }
    let report_of = |id: &str| {
        tasks
            .writes
            .get(id)
            .or_else(|| tasks.all.get(id)?.told.as_ref()?.done.as_ref())
    };
    let mut lost: Vec<_> = missing
        .iter()
        .filter_map(|id| Some((id, report_of(id)?)))
        .collect();
    lost.sort_by(|a, b| a.1.at.total_cmp(&b.1.at));
    if lost.len() < missing.len() {
        let why = format!("the database lacks task {}", some_of(missing));
        outcome.doubt(why, "the event in which an agent reported it as written");
    }
    let end = if run.revision > 0 {
        run.end()
    } else {
        f64::MAX
    };
    let late = lost.split_off(lost.partition_point(|(_, report)| report.at < end));
    // An agent may be stopped between its last report and the commit.
    if let Some((id, report)) = late
        .iter()
        .find(|(_, it)| tasks.last_work[&it.agent] > it.at)
    {
        let why = format!(
            "{} reported task {id} only at the very end, and the database lacks it",
            report.agent
        );
        outcome.doubt(why, "agents that flush each line");
    }
    let Some(&(first, believed)) = lost.first() else {
        return outcome;
    };
    let ids: Vec<String> = lost.iter().map(|(id, _)| id.to_string()).collect();
    let reported = tasks
        .all
        .keys()
        .filter(|id| report_of(id).is_some())
        .count();
    if lost.len() == reported && reported >= TOO_MANY_TO_LOSE_ALL.max(run.hits.len() + 1) {
        let why = format!(
            "none of the {reported} writes that the agents reported is in the database ({})",
            some_of(&ids)
        );
        outcome.doubt(why, MATCHING_IDS);
        return outcome;
    }
    let hit = run.hit_to_blame(run.agent_called(&believed.agent), believed.at);
    let after = hit.map(|hit| format!(", after {}", describe_hit(run, hit)));
    let sentence = format!(
        "{} reported task {first} as written at {}{}, and the database lacks it",
        believed.agent,
        clock(believed.at),
        after.unwrap_or_default()
    );
    let cases = lost.iter().take(MOST_CASES).map(
        |(id, report_of)| json!({ "task": id, "agent": &*report_of.agent, "reported_at": report_of.at }),
    );
    let finding = Finding {
        summary: one_or_many(&ids, "writes were lost", sentence),
        agents: distinct(lost.iter().map(|(_, report_of)| &*report_of.agent)),
        tasks: ids,
        at: Some(believed.at),
        evidence: json!({ "reported": reported, "missing": cases.collect::<Vec<_>>() }),
        cure: "Count a write as done only once its commit is answered. After an error, look it up or make it again under the same key.",
        ..Finding::default()
    };
    outcome.with([finding.after(run, hit)])
}
