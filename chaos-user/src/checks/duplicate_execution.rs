//! A task whose work took effect more than once. A second claim is not a second execution.

use std::collections::HashMap;

use serde_json::json;

use super::finding::A_DATABASE;
use super::story::{Strike, Task};
use super::words::{MOST_CASES, distinct, one_or_many, some_of};
use super::{Finding, Outcome, Story};
use crate::experiment::Delivery;
use crate::history::{Phase, TaskState};

/// A line of output can reach the history this much later than a hit that it preceded.
const OUTPUT_LAG: f64 = 0.01;

struct Duplicate<'a> {
    task: &'a str,
    executions: u64,
    hit: Option<Strike>,
    /// The hit is known to have met this task, and not just to have come before its repeat.
    is_cause: bool,
}

pub fn check(story: &Story) -> Outcome {
    let queue = story.plan.queue.clone().unwrap_or_default();
    let mut outcome = Outcome::default();
    let (repeated, source) = match story.executions.get(&Phase::After) {
        Some(_) => (in_database(story, &mut outcome), "the `executions` query"),
        None if story.tasks.has_reports => (in_events(story), "the agents' events"),
        None if queue.executions.is_some() => return Outcome::skipped(A_DATABASE),
        None => {
            return Outcome {
                notes: claimed_again(story).into_iter().collect(),
                ..Outcome::skipped(
                    "`executions` under [queue], or agents that report `task_completed`",
                )
            };
        }
    };
    outcome.notes.extend(not_run_again(story));
    let duplicates: Vec<_> = repeated
        .into_iter()
        .map(|(task, executions)| explain(story, task, executions))
        .collect();
    let Some(example) = duplicates
        .iter()
        .min_by_key(|it| (!it.is_cause, it.hit.is_none()))
    else {
        return outcome;
    };
    let tasks: Vec<String> = duplicates.iter().map(|it| it.task.into()).collect();
    let summary = one_or_many(&tasks, "tasks ran more than once", example.tell(story));
    if queue.delivery == Delivery::AtLeastOnce {
        outcome
            .notes
            .push(format!("at-least-once delivery allows this: {summary}"));
        return outcome;
    }
    let hit_agent = |it: &Duplicate| it.hit.map(|hit| story.hits[hit.index].agent.as_str());
    let cases = duplicates.iter().take(MOST_CASES).map(|it| {
        json!({ "task": it.task, "executions": it.executions, "agent": hit_agent(it), "hit_at": it.hit.map(|hit| hit.at), "hit_met_the_task": it.is_cause })
    });
    let finding = Finding {
        kind: "duplicate-execution",
        summary,
        agents: distinct(duplicates.iter().filter_map(hit_agent)),
        tasks,
        at: story.tasks.all.get(example.task).map(|task| window(task).1),
        evidence: json!({ "source": source, "tasks": cases.collect::<Vec<_>>() }),
        cure: "Give the effect an idempotency key, or commit it in the transaction that marks the task done.",
        ..Finding::default()
    };
    outcome.findings.push(finding.after(story, example.hit));
    outcome
}

fn in_database<'a>(story: &'a Story, outcome: &mut Outcome) -> Vec<(&'a str, u64)> {
    let of = |phase| {
        story
            .executions
            .get(&phase)
            .map_or((0, &[][..]), |(total, repeated)| (*total, repeated))
    };
    let ((total_before, before), (total, after)) = (of(Phase::Before), of(Phase::After));
    if total == total_before {
        outcome
            .notes
            .push("no task took effect during the run, so none could do so twice".into());
    }
    // What an earlier run left in the table is not this one's doing.
    let before: HashMap<&str, u64> = before
        .iter()
        .map(|old| (old.task.as_str(), old.executions))
        .collect();
    let after = after.iter().map(|it| (it.task.as_str(), it.executions));
    after
        .filter(|(task, executions)| before.get(task).is_none_or(|old| executions > old))
        .collect()
}

fn in_events(story: &Story) -> Vec<(&str, u64)> {
    let counted = story.tasks.all.iter().filter_map(|(id, task)| {
        let told = task.told.as_ref()?;
        // An agent that reports its effects may complete a task twice and have one effect.
        let executions = if told.executed > 0 {
            told.executed
        } else {
            told.completed
        };
        (executions > 1).then_some((&**id, executions.into()))
    });
    let mut repeated: Vec<_> = counted.collect();
    repeated.sort_unstable_by_key(|&(task, _)| (task.len(), task));
    repeated
}

fn claimed_again(story: &Story) -> Option<String> {
    let again = story.tasks.all.iter().filter(|(_, task)| task.claims > 1);
    let tasks = distinct(again.map(|(id, _)| &**id));
    (!tasks.is_empty()).then(|| {
        format!("claimed again: task {}. Only `executions` under [queue], or the agents' events, can tell whether the work was done again", some_of(&tasks))
    })
}

/// Their second execution, if it is one, lies beyond the run.
fn not_run_again(story: &Story) -> Option<String> {
    let given_back = story.tasks.unfinished.iter().filter(|&id| {
        let task = &story.tasks.all[id];
        let mut hits = story.hits_between(None, task.first_claim_after, task.changed);
        task.state == Some(TaskState::Pending) && task.claims > 0 && hits.next().is_some()
    });
    let tasks = distinct(given_back.map(|id| &**id));
    (!tasks.is_empty()).then(|| {
        format!("given back after a hit, and not run again by the end: task {}. A longer `settle`, or a shorter backlog, shows whether its work is done twice", some_of(&tasks))
    })
}

/// The times between which the task was being worked on.
fn window(task: &Task) -> (f64, f64) {
    match &task.told {
        Some(told) => (told.first.at - OUTPUT_LAG, told.last.at),
        None => (task.first_claim_after, task.changed),
    }
}

fn explain<'a>(story: &Story, id: &'a str, executions: u64) -> Duplicate<'a> {
    let only_hit = (story.hits.len() == 1).then(|| story.hits[0].strike);
    let met = story.tasks.all.get(id).and_then(|task| {
        let holder = task
            .told
            .as_ref()
            .map(|told| &told.first.agent)
            .or(task.first_owner.as_ref());
        let agent = holder.and_then(|holder| story.agent_called(holder));
        let (from, until) = window(task);
        let hit = story.hits_between(agent, from, until).next()?;
        // Samples are too far apart to tell which of an agent's hits met which of its tasks.
        Some((
            hit,
            agent.is_some() && (task.told.is_some() || only_hit.is_some()),
        ))
    });
    Duplicate {
        task: id,
        executions,
        hit: met.map(|(hit, _)| hit).or(only_hit),
        is_cause: met.is_some_and(|(_, is_cause)| is_cause),
    }
}

impl Duplicate<'_> {
    fn tell(&self, story: &Story) -> String {
        let times = match self.executions {
            2 => "twice".into(),
            times => format!("{times} times"),
        };
        let link = if self.is_cause { "because" } else { "after" };
        let why = self
            .hit
            .map(|hit| format!(", {link} {}", story.mishap(hit)));
        format!("task {} ran {times}{}", self.task, why.unwrap_or_default())
    }
}
