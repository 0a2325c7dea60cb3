//! An agent that exited by itself after a fault hit it.

use serde_json::json;

use super::describe_hit::describe_hit;
use super::exits::{Cause, cause};
use super::{Check, CheckOutcome, Finding, RunState, Seen};
use crate::experiment::Selector;
use crate::history::{clock, counted};

pub const CHECK: Check = Check {
    judge: check,
    asked_by: |_| None,
    judges_the_work: false,
};

fn check(run: &RunState) -> CheckOutcome {
    const A_COMMAND: &str = "a `command` target: only an agent's parent learns how it ended";
    let Selector::Command(started) = &run.plan.target.selector else {
        let mut outcome = CheckOutcome::skipped(A_COMMAND);
        vanished(run)
            .into_iter()
            .for_each(|why| outcome.doubt(why, A_COMMAND));
        return outcome;
    };
    let mut outcome = evidence(run);
    for (name, agent) in &run.agents {
        let crashes = agent
            .exits
            .iter()
            .filter(|it| it.code != Some(0) && !it.killed);
        let crashes = crashes.map(|exit| (exit, cause(run, agent, exit)));
        let Some((exit, cause)) = crashes
            .min_by_key(|(_, it)| (!matches!(it, Cause::Fault(_)), matches!(it, Cause::Own)))
        else {
            continue;
        };
        let why = match cause {
            Cause::Fault(hit) => format!("after {}", describe_hit(run, hit)),
            Cause::Unknown if exit.after.is_some() => {
                "when it had recovered and gone on working".into()
            }
            Cause::Unknown => "though no fault had hit it".into(),
            Cause::Own => "as happens with no fault".into(),
        };
        let summary = format!("{name} {exit} at {}, {why}", clock(exit.at));
        match cause {
            // With `restart`, exiting is the agent's way to recover.
            _ if started.restart => outcome.notes.push(format!("{summary}; it was restarted")),
            // The comparison judges what came of it.
            _ if run.plan.compare.is_some() => outcome.notes.push(summary),
            Cause::Own => outcome.notes.push(summary),
            Cause::Unknown => outcome.doubt(
                summary,
                "agents that do not exit by themselves, or `restart = true` if they are meant to",
            ),
            Cause::Fault(hit) => {
                let finding = Finding {
                    summary,
                    agents: vec![name.clone()],
                    at: Some(exit.at),
                    evidence: json!({
                        "agent": name,
                        "at": exit.at,
                        "code": exit.code,
                        "signal": exit.signal,
                    }),
                    cure: "Catch connection errors and reconnect. If a supervisor restarts it in \
                           production, set `restart = true`.",
                    ..Finding::default()
                };
                outcome.findings.push(finding.after(run, Some(hit)));
            }
        }
    }
    outcome
}

fn evidence(run: &RunState) -> CheckOutcome {
    let seen = Seen::of(run.agents.len(), |count| {
        format!("{} watched to the end", counted(count, "agent"))
    });
    let mut outcome = CheckOutcome::on(seen, "an agent that starts");
    const THE_WORKER_ITSELF: &str = "a command that runs the worker in the foreground";
    for (name, agent) in &run.agents {
        let exit = agent.gone.and(agent.exits.last());
        if let Some(exit) = exit.filter(|exit| exit.detached && !exit.killed) {
            outcome = outcome.unless(Some(THE_WORKER_ITSELF.into()));
            if !exit.had_recovered && run.plan.compare.is_none() {
                let why = format!(
                    "{name} ended at {}, after a hit, and may have crashed",
                    clock(exit.at)
                );
                outcome.doubt(why, THE_WORKER_ITSELF);
            }
        } else if exit.is_none()
            && !agent.was_stopped
            && run.revision > 0
            && run.interrupted.is_none()
        {
            outcome.doubt(
                format!("how {name} ended is not known"),
                "a history that goes on to its exit",
            );
        }
    }
    outcome
}

/// A target that has gone for good may have crashed, or been taken away before it could recover.
fn vanished(run: &RunState) -> Option<String> {
    let agents = || run.agents.values();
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
