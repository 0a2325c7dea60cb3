//! A task whose work took effect more than once. A second claim is not a second execution.

use std::collections::HashMap;

use serde_json::json;

use super::coverage::needed_for_data;
use super::describe_hit::describe_hit;
use super::outcome::A_DATABASE;
use super::run_state::{Executions, Hit, Task};
use super::words::{cases, distinct, one_or_many, some_of};
use super::{Check, CheckOutcome, Finding, RunState, Seen};
use crate::experiment::{Delivery, Plan};
use crate::history::{Phase, TaskState, counted};

/// A line of output can reach the history this much later than a hit that it preceded.
const OUTPUT_LAG: f64 = 0.01;

struct Duplicate<'a> {
    task: &'a str,
    executions: u64,
    hit: Option<Hit>,
    /// The hit is known to have met this task, and not just to have come before its repeat.
    is_cause: bool,
}

pub const CHECK: Check = Check {
    judge: check,
    asked_by,
    judges_the_work: true,
};

fn asked_by(plan: &Plan) -> Option<&'static str> {
    if has_executions_query(plan) {
        return Some("`executions` under [queue]");
    }
    let by_patterns = plan.events.names("task_executed") || plan.events.names("task_completed");
    by_patterns.then_some("a pattern under [events]")
}

pub fn has_executions_query(plan: &Plan) -> bool {
    plan.queue.iter().any(|queue| queue.executions.is_some())
}

fn check(run: &RunState) -> CheckOutcome {
    let queue = run.plan.queue.clone().unwrap_or_default();
    let ((mut outcome, repeated), source) = match run.executions.get(&Phase::After) {
        Some(after) => (in_database(run, after), "the `executions` query"),
        None => (in_events(run), "the agents' events"),
    };
    if queue.executions.is_some() && !run.executions.contains_key(&Phase::After) {
        outcome = outcome.unless(Some(A_DATABASE.into()));
    } else if queue.executions.is_none() && !run.tasks.has_reports {
        outcome.notes.extend(claimed_again(run));
        return outcome;
    }
    weigh_given_back(run, queue.delivery, &mut outcome);
    let only_hit = run.only_hit();
    let explained = |(task, executions)| explain(run, only_hit, task, executions);
    let duplicates: Vec<_> = repeated.into_iter().map(explained).collect();
    let Some(example) = (duplicates.iter()).min_by_key(|it| (!it.is_cause, it.hit.is_none()))
    else {
        return outcome;
    };
    let tasks: Vec<String> = duplicates.iter().map(|it| it.task.into()).collect();
    let summary = one_or_many(&tasks, "tasks ran more than once", example.tell(run));
    if queue.delivery == Delivery::AtLeastOnce {
        let note = format!("at-least-once delivery allows this: {summary}");
        outcome.notes.push(note);
        return outcome;
    }
    let hit_agent = |it: &Duplicate| it.hit.map(|hit| run.agent_of(hit));
    let cases = cases(
        &duplicates,
        |it| json!({ "task": it.task, "executions": it.executions, "agent": hit_agent(it), "hit_at": it.hit.map(|hit| hit.at), "hit_met_the_task": it.is_cause.then_some(true) }),
    );
    let finding = Finding {
        summary,
        agents: distinct(duplicates.iter().filter_map(hit_agent)),
        tasks,
        at: run.tasks.all.get(example.task).map(|task| window(task).1),
        evidence: json!({ "source": source, "tasks": cases }),
        cure: "Give the effect an idempotency key, or commit it in the transaction that marks the task done.",
        ..Finding::default()
    };
    outcome.findings.push(finding.after(run, example.hit));
    outcome
}

/// The tasks that took effect more than once, and how often.
type Repeats<'a> = Vec<(&'a str, u64)>;

fn executions_of(executions: u64, tasks: u64) -> Option<Seen> {
    let tasks = counted(tasks, "task");
    Seen::of(executions, |count| {
        format!("{} of {tasks}", counted(count, "execution"))
    })
}

fn in_database<'a>(run: &'a RunState, after: &'a Executions) -> (CheckOutcome, Repeats<'a>) {
    // What an earlier run left in the table is not this one's doing.
    let before = run.executions.get(&Phase::Before);
    let old: HashMap<&str, u64> = (before.iter().flat_map(|it| &it.repeated))
        .map(|old| (old.task.as_str(), old.executions))
        .collect();
    let repeated: Repeats = (after.repeated.iter())
        .map(|it| (it.task.as_str(), it.executions))
        .filter(|(task, executions)| old.get(task).is_none_or(|old| executions > old))
        .collect();

    let (total_before, nulls_before) = before.map_or((0, 0), |it| (it.total, it.nulls));
    // The table may have been emptied meanwhile.
    let executions = after.total.checked_sub(total_before).unwrap_or(after.total);
    let again = repeated
        .iter()
        .map(|(task, count)| count.saturating_sub(*old.get(task).unwrap_or(&1)));
    let seen = executions_of(executions, executions.saturating_sub(again.sum()).max(1));
    let needs = "a row from `executions` that is new in this run; no task took effect";
    let mut outcome = CheckOutcome::on(seen, needs).unless(needed_for_data(run));
    if let nulls @ 1.. = after.nulls.saturating_sub(nulls_before) {
        let rows = counted(nulls, "new row");
        let why = format!("`executions` gave null for the task in {rows}");
        let needs = "a query whose `task_id`, or else first column, names the task";
        match executions {
            0 => outcome.doubt(why, needs),
            _ => outcome.notes.push(why),
        }
    }
    outcome.notes.extend(after.column.iter().map(|column| {
        format!("`executions` has no column `task_id`, so its first, `{column}`, was taken to name the task")
    }));
    (outcome, repeated)
}

fn in_events(run: &RunState) -> (CheckOutcome, Repeats<'_>) {
    let counted = run.tasks.all.iter().filter_map(|(id, task)| {
        let reports = task.reports.as_ref()?;
        // An agent that reports its effects may complete a task twice and have one effect.
        let executions = match reports.executed {
            0 => reports.completed,
            effects => effects,
        };
        (executions > 0).then_some((&**id, executions.into()))
    });
    let mut all: Repeats = counted.collect();
    let seen = executions_of(all.iter().map(|(_, count)| count).sum(), all.len() as u64);
    all.retain(|&(_, executions)| executions > 1);
    all.sort_unstable_by_key(|&(task, _)| (task.len(), task));
    let needs = "`executions` under [queue], or agents that report `task_completed`";
    (CheckOutcome::on(seen, needs), all)
}

fn claimed_again(run: &RunState) -> Option<String> {
    let again = run.tasks.all.iter().filter(|(_, task)| task.claims > 1);
    let tasks = distinct(again.map(|(id, _)| &**id));
    (!tasks.is_empty()).then(|| {
        format!("claimed again: task {}. Only `executions` under [queue], or the agents' events, can tell whether the work was done again", some_of(&tasks))
    })
}

/// Their second execution, if it is one, lies beyond the run.
fn weigh_given_back(run: &RunState, delivery: Delivery, outcome: &mut CheckOutcome) {
    let given_back = run.tasks.unfinished.iter().filter(|&id| {
        let task = &run.tasks.all[id];
        let mut hits = run.hits_between(None, task.first_claim_after, task.changed);
        task.state == Some(TaskState::Pending) && task.claims > 0 && hits.next().is_some()
    });
    let is_done = |id: &&str| run.tasks.all[*id].reported_done().is_some();
    let (reported, mut others): (Vec<_>, Vec<_>) = given_back.map(|id| &**id).partition(is_done);
    let mut at_risk = distinct(run.tasks.due_to_run_again().chain(reported));
    others.retain(|id| !at_risk.iter().any(|it| it == id));
    let mut others = distinct(others);
    if delivery == Delivery::AtLeastOnce {
        others.append(&mut at_risk);
    }
    if !at_risk.is_empty() {
        let why = format!(
            "task {} took effect, was given back after a hit, and was not run again by the end",
            some_of(&at_risk)
        );
        outcome.doubt(why, "a longer `settle`, or a shorter backlog");
    }
    if !others.is_empty() {
        outcome.notes.push(format!(
            "given back after a hit, and not run again by the end: task {}",
            some_of(&others)
        ));
    }
}

/// The times between which the task was being worked on.
fn window(task: &Task) -> (f64, f64) {
    match &task.reports {
        Some(reports) => (reports.first.at - OUTPUT_LAG, reports.last.at),
        None => (task.first_claim_after, task.changed),
    }
}

/// `only_hit` is [`RunState::only_hit`], which goes through every hit and so is asked once for all tasks.
fn explain<'a>(
    run: &RunState,
    only_hit: Option<Hit>,
    id: &'a str,
    executions: u64,
) -> Duplicate<'a> {
    let in_window = run.tasks.all.get(id).and_then(|task| {
        let reporter = task.reports.as_ref().map(|reports| &reports.first.agent);
        let holder = reporter.or(task.first_owner.as_ref());
        let agent = holder.and_then(|holder| run.agent_called(holder));
        let (from, until) = window(task);
        let hit = run.most_harmful(run.hits_between(agent, from, until))?;
        // Samples are too far apart to tell which of an agent's hits met which of its tasks.
        let is_sure =
            task.reports.is_some() || only_hit.is_some_and(|only| only.index == hit.index);
        Some((hit, agent.is_some() && is_sure))
    });
    // A window can miss a hit, as output comes late. So no hit is ever known not to have met a task.
    let (hit, is_cause) = match (in_window, only_hit) {
        (Some((hit, _)), Some(only)) if run.only_slows(hit) && !run.only_slows(only) => {
            (Some(only), false)
        }
        (Some((hit, is_sure)), _) => (Some(hit), is_sure),
        (None, only) => (only, false),
    };
    Duplicate {
        task: id,
        executions,
        hit,
        is_cause,
    }
}

impl Duplicate<'_> {
    fn tell(&self, run: &RunState) -> String {
        let times = match self.executions {
            2 => "twice".into(),
            times => format!("{times} times"),
        };
        let link = if self.is_cause { "because" } else { "after" };
        let why = self
            .hit
            .map(|hit| format!(", {link} {}", describe_hit(run, hit)));
        format!("task {} ran {times}{}", self.task, why.unwrap_or_default())
    }
}
