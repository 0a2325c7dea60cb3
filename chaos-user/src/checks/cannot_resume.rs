//! A repeatable script that failed under a fault, and then fails without one.

use serde_json::json;

use super::describe_hit::describe_hit;
use super::{Check, CheckOutcome, Finding, RunState, Seen};
use crate::history::Work;

pub const CHECK: Check = Check {
    judge: check,
    asked_by: |_| None,
    judges_the_work: true,
};

fn check(run: &RunState) -> CheckOutcome {
    let course = run.course.filter(|it| it.work == Work::Script);
    if !course.is_some_and(|it| it.is_repeatable) {
        return CheckOutcome::skipped("a script that can be run twice");
    }
    let Some(again) = run.ran_again else {
        return CheckOutcome::skipped("a script that fails under the fault");
    };
    let exits = run.agents.iter().filter_map(|(name, agent)| {
        let exit = agent.exits.last().filter(|exit| exit.at > again)?;
        Some((name, exit))
    });
    let has_ended = !run.has_live_agent();
    let seen = Seen::of(exits.clone().count(), |_| {
        "the script failed, and its next run succeeded".into()
    });
    let failed = exits.filter(|(_, exit)| exit.code != Some(0));
    let findings = failed.take(1).map(|(name, exit)| {
        let hit = run.hits.last().map(|it| it.hit);
        let after = hit.map(|hit| format!(" after {}", describe_hit(run, hit)));
        let output = run.last_output.get(name);
        let error = output.and_then(|it| it.cause());
        let said = error.as_ref().map(|it| format!(": {it}"));
        let finding = Finding {
            summary: format!(
                "the script failed{}. Run again with no fault, it {exit}{}",
                after.unwrap_or_default(),
                said.unwrap_or_default()
            ),
            agents: vec![name.clone()],
            at: Some(exit.at),
            evidence: json!({
                "agent": name,
                "code": exit.code,
                "signal": exit.signal,
                "error": error,
                "output": output.map(|it| &it.0),
            }),
            cure: "Commit each step together with the record that it is done, or make the step \
                   safe to repeat. Take locks that end with the connection.",
            ..Finding::default()
        };
        finding.after(run, hit)
    });
    CheckOutcome::on(seen.filter(|_| has_ended), "a second run that ends").with(findings)
}
