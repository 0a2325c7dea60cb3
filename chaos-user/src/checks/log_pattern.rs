//! A line of an agent's output that matches `[expect] no_logs`.

use serde_json::json;

use super::describe_hit::name_hit;
use super::run_state::LogMatch;
use super::words::{cases, distinct};
use super::{Check, CheckOutcome, Finding, RunState, Seen};
use crate::history::{clock, counted};

pub const CHECK: Check = Check {
    judge: check,
    asked_by: |plan| (!plan.expect.no_logs.is_empty()).then_some("`no_logs` under [expect]"),
    judges_the_work: false,
};

fn check(run: &RunState) -> CheckOutcome {
    let plan = &run.plan;
    if plan.expect.no_logs.is_empty() {
        return CheckOutcome::skipped("`no_logs` under [expect]");
    }
    if !plan.target.selector.is_started() && plan.events.files.is_empty() {
        return CheckOutcome::skipped(
            "the agents' output: `file` under [events], or a `command` target",
        );
    }
    let onset = run.onset().unwrap_or(0.0);
    let mut outcome = CheckOutcome::on(
        seen(run),
        "a line in the files under [events]; name one that the agents write to as they work, and have them flush it",
    );
    let undisturbed_until = run.stopping_agents.unwrap_or(run.end());
    for pattern in &plan.expect.no_logs {
        let matches = run.log_matches.iter().filter(|it| it.pattern == *pattern);
        let (matches, late): (Vec<_>, Vec<_>) = matches.partition(|it| it.at <= undisturbed_until);
        let (before, after): (Vec<_>, Vec<_>) = matches.into_iter().partition(|it| it.at < onset);
        if let Some(LogMatch { agent, line, .. }) = late.first() {
            outcome.doubt(
                format!("{agent} printed `{line}` as it was stopped, and may have held it back until then"),
                "agents that flush each line, and a pattern that their shutdown does not match",
            );
        }
        if let Some(LogMatch { agent, line, .. }) = before.first() {
            let note = format!("{agent} printed this before any fault: {line}");
            outcome.notes.push(note);
        }
        let Some(first) = after.first() else { continue };
        let hit = run.hit_to_blame(run.agent_called(&first.agent), first.at);
        let cause = hit.map_or(String::new(), |hit| {
            format!(", after the {}", name_hit(run, hit))
        });
        let line = |it: &&LogMatch| json!({ "agent": it.agent, "at": it.at, "line": it.line });
        let (agent, time) = (&first.agent, clock(first.at));
        let finding = Finding {
            summary: format!("{agent} printed this at {time}{cause}: {}", first.line),
            agents: distinct(after.iter().map(|it| it.agent.as_str())),
            at: Some(first.at),
            evidence: json!({ "pattern": pattern, "lines": cases(&after, line) }),
            cure: "Handle the error where it arises. The agent's log shows what led up to the line.",
            ..Finding::default()
        };
        outcome.findings.push(finding.after(run, hit));
    }
    outcome
}

/// A started agent writes to a terminal, so its silence is evidence too. A file's may be a buffer.
fn seen(run: &RunState) -> Option<Seen> {
    let lines = run.output.as_ref().map(|output| output.lines);
    let read = Seen::of(lines.unwrap_or(0), |lines| {
        format!("{} of output", counted(lines, "line"))
    });
    read.or_else(|| match lines {
        Some(_) if run.plan.events.files.is_empty() => Seen::of(run.agents.len(), |agents| {
            format!("{} that printed nothing", counted(agents, "agent"))
        }),
        None if run.revision == 0 => Seen::of(run.agents.len(), |agents| {
            format!("the output of {}", counted(agents, "agent"))
        }),
        _ => None,
    })
}
