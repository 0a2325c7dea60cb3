//! A write that an agent reported as done, and that the database lacks.

use itertools::Itertools;
use serde_json::json;

use super::coverage::needed_for_data;
use super::describe_hit::describe_hit;
use super::duplicate_execution::has_executions_query;
use super::outcome::A_DATABASE;
use super::words::{cases, distinct, one_or_many, some_of};
use super::{Check, CheckOutcome, Finding, RunState, Seen, lost_commits};
use crate::experiment::Plan;
use crate::history::{clock, counted};

/// With this many reported and none found, the ids are more likely of different kinds.
const TOO_MANY_TO_LOSE_ALL: usize = 10;

const CURE: &str = "Count a write as done only once its commit is answered. After an error, look it up or make it again under the same key.";

pub const CHECK: Check = Check {
    judge: check,
    asked_by,
    judges_the_work: true,
};

fn asked_by(plan: &Plan) -> Option<&'static str> {
    if plan.events.writes.is_some() {
        return Some("`writes` under [events]");
    }
    (plan.events.names("write_committed")).then_some("`write_committed` under [events]")
}

fn has_query_for_writes(plan: &Plan) -> bool {
    plan.events.writes.is_some() || has_executions_query(plan)
}

fn not_looked_up(run: &RunState) -> CheckOutcome {
    let (tasks, plan) = (&run.tasks, &run.plan);
    let has_query = tasks.has_reports && plan.queue.is_some()
        || !tasks.writes.is_empty() && has_query_for_writes(plan);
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
    let mut outcome = check_reports(run);
    match lost_commits::judge(run).filter(|_| outcome.findings.is_empty()) {
        Some(Ok(note)) => outcome.notes.push(note),
        Some(Err(finding)) => outcome.findings.push(finding),
        None => {}
    }
    outcome
}

fn check_reports(run: &RunState) -> CheckOutcome {
    let (tasks, plan) = (&run.tasks, &run.plan);
    let Some((believed, missing)) = &run.looked_up_writes else {
        return not_looked_up(run);
    };
    const MATCHING_IDS: &str = "ids in the agents' events that match the query's";
    // A task that `tasks` does not list counts as done, which proves nothing if it lists none of them.
    let is_tied = has_query_for_writes(plan)
        || (tasks.all.values()).any(|it| it.reports.is_some() && it.state.is_some());
    let seen = Seen::of(*believed, |count| {
        let writes = counted(count, "write");
        format!("{writes} that agents reported, all stored")
    });
    let mut outcome = CheckOutcome::on(seen.filter(|_| is_tied), MATCHING_IDS);
    if let needs @ Some(_) = needed_for_data(run) {
        return outcome.unless(needs);
    }
    let report_of =
        |id: &str| (tasks.writes.get(id)).or_else(|| tasks.all.get(id)?.reported_done());
    let lost = missing.iter().filter_map(|id| Some((id, report_of(id)?)));
    let mut lost = Vec::from_iter(lost.sorted_by(|a, b| a.1.at.total_cmp(&b.1.at)));
    if lost.len() < missing.len() {
        let why = format!("the database lacks task {}", some_of(missing));
        outcome.doubt(why, "the event in which an agent reported it as written");
    }
    let is_in_time = |at| run.revision == 0 || at < run.end();
    let late = lost.split_off(lost.partition_point(|(_, report)| is_in_time(report.at)));
    // An agent may be stopped between its last report and the commit.
    let followed = (late.iter()).find(|(_, it)| tasks.last_work[&it.agent] > it.at);
    if let Some((id, report)) = followed {
        let agent = &report.agent;
        let why =
            format!("{agent} reported task {id} only at the very end, and the database lacks it");
        outcome.doubt(why, "agents that flush each line");
    }
    let Some(&(first, report)) = lost.first() else {
        return outcome;
    };
    let ids: Vec<String> = lost.iter().map(|(id, _)| id.to_string()).collect();
    let reported = tasks.all.keys().filter_map(|id| report_of(id)).count();
    // A report may be read a moment after the failover that its write preceded.
    let failover = lost_commits::failover(run).map(|(hit, _)| hit);
    let failover = failover.filter(|&hit| report.at <= run.way_clear(hit));
    if failover.is_none()
        && lost.len() == reported
        && reported >= TOO_MANY_TO_LOSE_ALL.max(run.hits.len() + 1)
    {
        let why = format!(
            "none of the {reported} writes that the agents reported is in the database ({})",
            some_of(&ids)
        );
        outcome.doubt(why, MATCHING_IDS);
        return outcome;
    }
    let hit = run.hit_to_blame(run.agent_called(&report.agent), report.at);
    let after = hit.map(|hit| format!(", after {}", describe_hit(run, hit)));
    let what_followed = match failover {
        Some(hit) => format!(", and the failover at {} lost it", clock(hit.at)),
        None => format!("{}, and the database lacks it", after.unwrap_or_default()),
    };
    let (agent, time) = (&report.agent, clock(report.at));
    let sentence = format!("{agent} reported task {first} as written at {time}{what_followed}");
    let cases = cases(
        &lost,
        |(id, it)| json!({ "task": id, "agent": &*it.agent, "reported_at": it.at }),
    );
    let finding = Finding {
        summary: one_or_many(&ids, "writes were lost", sentence),
        agents: distinct(lost.iter().map(|(_, report)| &*report.agent)),
        tasks: ids,
        at: Some(report.at),
        evidence: json!({ "reported": reported, "missing": cases }),
        cure: CURE,
        ..Finding::default()
    };
    outcome.with([finding.after(run, failover.or(hit))])
}
