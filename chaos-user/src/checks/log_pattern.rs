//! A line of an agent's output that matches `[expect] no_logs`.

use serde_json::json;

use super::words::{MOST_CASES, distinct};
use super::{Finding, Outcome, Story};
use crate::experiment::Selector;
use crate::history::clock;

pub fn check(story: &Story) -> Outcome {
    let plan = &story.plan;
    if plan.expect.no_logs.is_empty() {
        return Outcome::skipped("`no_logs` under [expect]");
    }
    if !matches!(plan.target.selector, Selector::Command(_)) && plan.events.files.is_empty() {
        return Outcome::skipped(
            "the agents' output: `file` under [events], or a `command` target",
        );
    }
    let onset = story.onset().unwrap_or(0.0);
    let mut outcome = Outcome::default();
    for pattern in &plan.expect.no_logs {
        // What agents print as they are being stopped is not the faults' doing.
        let matches = story
            .log_matches
            .iter()
            .filter(|it| it.pattern == *pattern && it.at <= story.end());
        let (before, after): (Vec<_>, Vec<_>) = matches.partition(|it| it.at < onset);
        if let Some(early) = before.first() {
            outcome.notes.push(format!(
                "{} printed this before any fault: {}",
                early.agent, early.line
            ));
        }
        let Some(first) = after.first() else { continue };
        let hit = story.hit_to_blame(story.agent_called(&first.agent), first.at);
        let cause = hit.map(|hit| format!(", after the {}", story.describe(hit)));
        let lines = after
            .iter()
            .take(MOST_CASES)
            .map(|it| json!({ "agent": it.agent, "at": it.at, "line": it.line }));
        let finding = Finding {
            kind: "log-pattern",
            summary: format!(
                "{} printed this at {}{}: {}",
                first.agent,
                clock(first.at),
                cause.unwrap_or_default(),
                first.line
            ),
            agents: distinct(after.iter().map(|it| it.agent.as_str())),
            at: Some(first.at),
            evidence: json!({ "pattern": pattern, "lines": lines.collect::<Vec<_>>() }),
            cure: "Handle the error where it arises. The agent's log shows what led up to the line.",
            ..Finding::default()
        };
        outcome.findings.push(finding.after(story, hit));
    }
    outcome
}
