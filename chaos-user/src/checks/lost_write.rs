//! A write that an agent reported as done, and that the database lacks.

use serde_json::json;

use super::finding::A_DATABASE;
use super::words::{MOST_CASES, distinct, one_or_many, some_of};
use super::{Finding, Outcome, Story};
use crate::history::clock;

/// With this many reported and none found, the ids are more likely of different kinds.
const TOO_MANY_TO_LOSE_ALL: usize = 10;

pub fn check(story: &Story) -> Outcome {
    let (tasks, plan) = (&story.tasks, &story.plan);
    let Some(missing) = &story.missing_writes else {
        return Outcome::skipped(if !tasks.has_reports && tasks.writes.is_empty() {
            "agents that report `task_completed` or `write_committed`"
        } else if plan.queue.is_none() && plan.events.writes.is_none() {
            "a query to look the agents' writes up in: `executions` under [queue], or `writes` under [events]"
        } else {
            A_DATABASE
        });
    };
    let belief = |id: &str| {
        tasks
            .writes
            .get(id)
            .or_else(|| tasks.all.get(id)?.told.as_ref()?.done.as_ref())
    };
    let mut lost: Vec<_> = missing
        .iter()
        .filter_map(|id| Some((id, belief(id)?)))
        .collect();
    lost.sort_by(|a, b| a.1.at.total_cmp(&b.1.at));
    let Some(&(first, believed)) = lost.first() else {
        return Outcome::default();
    };
    let ids: Vec<String> = lost.iter().map(|(id, _)| id.to_string()).collect();
    let reported = tasks.all.keys().filter(|id| belief(id).is_some()).count();
    if lost.len() == reported && reported >= TOO_MANY_TO_LOSE_ALL.max(story.hits.len() + 1) {
        let doubt = format!(
            "none of the {reported} writes that the agents reported is in the database ({}); check that their `task_id` is what the query gives",
            some_of(&ids)
        );
        return Outcome {
            doubts: vec![doubt],
            ..Outcome::skipped("ids in the agents' events that match the query's")
        };
    }
    let hit = story.last_hit_before(story.agent_called(&believed.agent), believed.at);
    let after = hit.map(|hit| format!(", after {}", story.mishap(hit)));
    let sentence = format!(
        "{} reported task {first} as written at {}{}, and the database lacks it",
        believed.agent,
        clock(believed.at),
        after.unwrap_or_default()
    );
    let cases = lost.iter().take(MOST_CASES).map(
        |(id, belief)| json!({ "task": id, "agent": &*belief.agent, "reported_at": belief.at }),
    );
    let finding = Finding {
        kind: "lost-write",
        summary: one_or_many(&ids, "writes were lost", sentence),
        agents: distinct(lost.iter().map(|(_, belief)| &*belief.agent)),
        tasks: ids,
        at: Some(believed.at),
        evidence: json!({ "reported": reported, "missing": cases.collect::<Vec<_>>() }),
        cure: "Count a write as done only once its commit is answered. After an error, look it up or make it again under the same key.",
        ..Finding::default()
    };
    Outcome::from_iter([finding.after(story, hit)])
}
