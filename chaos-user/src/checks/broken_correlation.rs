//! A task whose events changed or dropped their correlation id after a fault.

use serde_json::json;

use super::words::{MOST_CASES, distinct, one_or_many, some_of};
use super::{Finding, Outcome, Story};

pub fn check(story: &Story) -> Outcome {
    let tasks = &story.tasks;
    if tasks.correlated.is_empty() {
        return Outcome::skipped("agents whose events carry `task_id` and `correlation_id`");
    }
    let (mut broken, mut unprovoked) = (Vec::new(), Vec::new());
    for rift in &tasks.breaks {
        let first = tasks.all[rift.task.as_str()]
            .told
            .as_ref()
            .map(|told| &told.first);
        let hit = first.and_then(|first| {
            story
                .hits_between(
                    story.agent_called(&first.agent),
                    first.at - 0.01,
                    rift.by.at,
                )
                .next_back()
        });
        match hit {
            Some(hit) => broken.push((rift, hit)),
            None => unprovoked.push(rift.task.clone()),
        }
    }
    // Agents that give each event an id of its own do so whatever the faults do.
    if unprovoked.len() > broken.len() {
        let note = format!(
            "the correlation id changes with no fault in between: task {}",
            some_of(&unprovoked)
        );
        return Outcome {
            notes: vec![note],
            ..Outcome::skipped("a `correlation_id` that stays with its task")
        };
    }
    let Some(&(first, hit)) = broken.first() else {
        return Outcome::default();
    };
    let found = first
        .found
        .as_ref()
        .map_or("none".into(), |found| format!("`{found}`"));
    let sentence = format!(
        "task {} had the correlation id `{}`, and {found} in its `{}` after {}",
        first.task,
        first.expected,
        first.event,
        story.mishap(hit)
    );
    let ids: Vec<String> = broken.iter().map(|(rift, _)| rift.task.clone()).collect();
    let cases = broken.iter().take(MOST_CASES).map(|(rift, _)| {
        json!({ "task": rift.task, "agent": &*rift.by.agent, "at": rift.by.at, "event": rift.event, "expected": rift.expected, "found": rift.found })
    });
    let finding = Finding {
        kind: "broken-correlation",
        summary: one_or_many(&ids, "tasks lost their correlation id", sentence),
        agents: distinct(broken.iter().map(|(rift, _)| &*rift.by.agent)),
        tasks: ids,
        at: Some(first.by.at),
        evidence: json!({ "events": cases.collect::<Vec<_>>() }),
        cure: "Keep the correlation id with the task, not with the connection or the attempt.",
        ..Finding::default()
    };
    Outcome::from_iter([finding.after(story, Some(hit))])
}
