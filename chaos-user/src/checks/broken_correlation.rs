//! A task whose events changed or dropped their correlation id after a fault.

use serde_json::json;

use super::describe_hit::describe_hit;
use super::words::{cases, distinct, one_or_many, some_of};
use super::{Check, CheckOutcome, Finding, RunState, Seen};
use crate::history::counted;

pub const CHECK: Check = Check {
    judge: check,
    asked_by: |_| None,
    judges_the_work: false,
};

fn check(run: &RunState) -> CheckOutcome {
    let tasks = &run.tasks;
    let reports = tasks.all.values().filter_map(|task| task.reports.as_ref());
    let correlated = reports.filter(|it| it.correlation.is_some()).count();
    let seen = Seen::of(correlated, |count| {
        format!("the correlation ids of {}", counted(count, "task"))
    });
    let needs = "agents whose events carry `task_id` and `correlation_id`";
    let mut outcome = CheckOutcome::on(seen, needs);
    let (mut broken, mut unprovoked) = (Vec::new(), Vec::new());
    for change in &tasks.breaks {
        let reports = tasks.all[change.task.as_str()].reports.as_ref();
        let hit = reports.map(|it| &it.first).and_then(|first| {
            let agent = run.agent_called(&first.agent);
            run.most_harmful(run.hits_between(agent, first.at - 0.01, change.by.at).rev())
        });
        match hit {
            Some(hit) => broken.push((change, hit)),
            None => unprovoked.push(&change.task),
        }
    }
    // Agents that give each event an id of its own do so whatever the faults do.
    if unprovoked.len() > broken.len() {
        const A_STEADY_ID: &str =
            "a `correlation_id` that stays with its task, in events that are flushed at once";
        let ids = some_of(&unprovoked);
        let why = format!("the correlation id changes with no fault in between: task {ids}");
        // A few, and none before the faults, may be their doing in output that came late.
        let onset = run.onset().unwrap_or(f64::INFINITY);
        let is_a_habit =
            unprovoked.len() * 2 > correlated || tasks.breaks.iter().any(|it| it.by.at < onset);
        match is_a_habit {
            true => outcome.notes.push(why),
            false => outcome.doubt(why, A_STEADY_ID),
        }
        return outcome.unless(Some(A_STEADY_ID.into()));
    }
    let Some(&(first, hit)) = broken.first() else {
        return outcome;
    };
    let found = (first.found.as_ref()).map_or("none".into(), |found| format!("`{found}`"));
    let sentence = format!(
        "task {} had the correlation id `{}`, and {found} in its `{}` after {}",
        first.task,
        first.expected,
        first.event,
        describe_hit(run, hit)
    );
    let ids: Vec<String> = broken.iter().map(|(it, _)| it.task.clone()).collect();
    let cases = cases(
        &broken,
        |(change, _)| json!({ "task": change.task, "agent": &*change.by.agent, "at": change.by.at, "event": change.event, "expected": change.expected, "found": change.found }),
    );
    let finding = Finding {
        summary: one_or_many(&ids, "tasks lost their correlation id", sentence),
        agents: distinct(broken.iter().map(|(change, _)| &*change.by.agent)),
        tasks: ids,
        at: Some(first.by.at),
        evidence: json!({ "events": cases }),
        cure: "Keep the correlation id with the task, not with the connection or the attempt.",
        ..Finding::default()
    };
    outcome.with([finding.after(run, Some(hit))])
}
