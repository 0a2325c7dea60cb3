//! A task whose work took effect more than once.

use std::collections::HashMap;

use serde_json::json;

use super::{Finding, Outcome, Story};
use crate::experiment::Delivery;
use crate::history::Phase;

pub fn check(story: &Story) -> Outcome {
    let Some(queue) = story
        .plan
        .queue
        .as_ref()
        .filter(|queue| queue.executions.is_some())
    else {
        return Outcome::skipped("`executions` under [queue]");
    };
    let Some((total, repeated)) = story.executions.get(&Phase::After) else {
        return Outcome::skipped("a database that answers: `dsn` under [postgres], or --dsn");
    };
    // What an earlier run left in the table is not this one's doing.
    let (total_before, before) = story
        .executions
        .get(&Phase::Before)
        .map_or((0, &[][..]), |(total, repeated)| (*total, repeated));
    let before: HashMap<&str, u64> = before
        .iter()
        .map(|old| (old.task.as_str(), old.executions))
        .collect();
    let tasks: Vec<_> = repeated
        .iter()
        .filter(|task| {
            before
                .get(task.task.as_str())
                .is_none_or(|&old| task.executions > old)
        })
        .collect();

    let mut outcome = Outcome::default();
    if *total == total_before {
        outcome
            .notes
            .push("no task took effect during the run, so none could do so twice".into());
    }
    let summary = match tasks[..] {
        [] => return outcome,
        [one] => format!("task {} took effect {} times", one.task, one.executions),
        _ => {
            let some: Vec<_> = tasks
                .iter()
                .take(5)
                .map(|task| task.task.as_str())
                .collect();
            let more = if tasks.len() > some.len() {
                ", …"
            } else {
                ""
            };
            format!(
                "{} tasks took effect more than once: {}{more}",
                tasks.len(),
                some.join(", ")
            )
        }
    };
    if queue.delivery == Delivery::AtLeastOnce {
        outcome
            .notes
            .push(format!("{summary}, which at-least-once delivery allows"));
    } else {
        outcome.findings.push(Finding {
            kind: "duplicate-execution",
            summary,
            evidence: json!({ "tasks": tasks, "executions": total.saturating_sub(total_before) }),
            cure: "Give the effect an idempotency key, or commit it in the transaction that marks the task done.",
..Finding::default()
        });
    }
    outcome
}
