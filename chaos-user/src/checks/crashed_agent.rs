//! An agent that exited by itself after a fault hit it.

use serde_json::json;

use super::story::Exit;
use super::{Finding, Outcome, Story};
use crate::experiment::Selector;
use crate::history::{clock, counted};

pub fn check(story: &Story) -> Outcome {
    let Selector::Command(started) = &story.plan.target.selector else {
        return Outcome {
            doubts: vanished(story).into_iter().collect(),
            ..Outcome::skipped("a `command` target: only an agent's parent learns how it ended")
        };
    };
    let mut outcome = Outcome::default();
    for (name, agent) in &story.agents {
        let crashes: Vec<&Exit> = agent
            .exits
            .iter()
            .filter(|exit| exit.code != Some(0) && !exit.killed)
            .collect();
        let Some(first) = crashes
            .iter()
            .find(|exit| exit.after.is_some())
            .or(crashes.first())
        else {
            continue;
        };
        let how = match (first.code, first.signal) {
            (Some(code), _) => format!("exited with status {code}"),
            (None, signal) => format!("was ended by signal {}", signal.unwrap_or_default()),
        };
        let cause = first
            .after
            .map_or("though no fault had hit it".into(), |hit| {
                format!("after {}", story.mishap(hit))
            });
        let summary = format!("{name} {how} at {}, {cause}", clock(first.at));
        // With `restart`, exiting is the agent's way to recover.
        if started.restart {
            outcome.notes.push(format!("{summary}; it was restarted"));
        } else {
            outcome.findings.push(
                Finding {
                    kind: "crashed-agent",
                    summary,
                    agents: vec![name.clone()],
                    at: Some(first.at),
                    evidence: json!({
                        "agent": name,
                        "at": first.at,
                        "code": first.code,
                        "signal": first.signal,
                    }),
                    cure: "Catch connection errors and reconnect. If a supervisor restarts it in \
                           production, set `restart = true`.",
                    ..Finding::default()
                }
                .after(story, first.after),
            );
        }
    }
    outcome
}

/// A target that has gone for good may have crashed, or been taken away before it could recover.
fn vanished(story: &Story) -> Option<String> {
    let agents = || story.agents.values();
    let unrecovered =
        agents().filter(|agent| agent.exits.last().is_some_and(|exit| exit.after.is_some()));
    let count = unrecovered.count() as u64;
    (count > 0 && agents().all(|agent| agent.gone.is_some())).then(|| {
        format!(
            "the whole target went during the run, when {} had not recovered from a fault; it may \
             have crashed",
            counted(count, "agent")
        )
    })
}
