//! How a finding speaks of a hit.

use super::run_state::{Hit, HitDetails, RunState};
use crate::experiment::When;
use crate::history::{HitCommit, clock};

const LONGEST_QUOTE: usize = 60;

/// Such as `reset at 00:04.211`, or `reset on llm at 00:04.211`.
pub fn name_hit(run: &RunState, hit: Hit) -> String {
    let fault = &run.plan.faults[hit.fault];
    format!(
        "{}{} at {}",
        fault.kind.name(),
        fault.on_service(),
        clock(hit.at)
    )
}

/// A clause such as ``agent-3 lost the reply to `COMMIT` at 00:04.211``.
pub fn describe_hit(run: &RunState, hit: Hit) -> String {
    let HitDetails {
        agent,
        statement,
        outcome_unknown,
        commit,
        ..
    } = &run.hits[hit.index];
    let (fault, time) = (&run.plan.faults[hit.fault], clock(hit.at));
    let step = (statement.as_deref()).map(|sql| HitCommit::step(*commit, &quote(sql)));
    let quoted = |otherwise: &str| step.clone().unwrap_or(otherwise.into());
    let loses = fault.kind.ends_connections() || fault.kind.kills();
    let open = if *outcome_unknown {
        " (whose outcome is unknown)"
    } else {
        ""
    };
    match fault.trigger.when {
        When::AfterCommit if loses => format!(
            "{agent} lost the reply to {}{open} at {time}",
            quoted("a commit")
        ),
        When::AfterStatement | When::InFlight if loses => format!(
            "{agent} lost the reply to {}{open} at {time}",
            quoted("a statement")
        ),
        When::BeforeCommit if loses && commit.is_some() => {
            format!(
                "{agent} was cut off before {} at {time}",
                quoted("a commit")
            )
        }
        When::BeforeCommit if loses => {
            format!("{agent}'s {} was cut off at {time}", quoted("commit"))
        }
        When::BeforeStatement if loses => {
            format!("{agent}'s {} was cut off at {time}", quoted("statement"))
        }
        _ => {
            let during = step.as_ref().map(|step| format!(" during {step}"));
            format!(
                "the {} hit {agent}{}",
                name_hit(run, hit),
                during.unwrap_or_default()
            )
        }
    }
}

fn quote(statement: &str) -> String {
    match statement.char_indices().nth(LONGEST_QUOTE) {
        Some((end, _)) => format!("`{}…`", &statement[..end]),
        None => format!("`{statement}`"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::experiment::{Draft, Overrides};

    fn described(when: &str, commit: Value) -> String {
        let text = format!(
            "name = 't'\nduration = '1s'\ntarget.command = ['true']\n[[fault]]\nkind = 'reset'\nwhen = '{when}'"
        );
        let draft = Draft::parse(&text, "t.toml", ".").unwrap();
        let plan = draft.plan(&Overrides::default()).unwrap();
        let [started, hit] = [
            json!({"event": "started", "format": 1, "run": "", "version": "", "kernel": "", "seed": 1,
                "plan": plan, "time": "", "at": 0.0}),
            json!({"event": "hit", "fault": 0, "kind": "reset", "firing": 1, "agent": "a",
                "statement": "update other", "commit": commit, "time": "", "at": 1.0}),
        ]
        .map(|record| serde_json::from_str(&record.to_string()).unwrap());
        let mut run = RunState::begin(&started).unwrap();
        run.take(hit);
        describe_hit(&run, run.hits[0].hit)
    }

    #[test]
    fn a_later_commit_is_not_called_the_statement_that_it_commits() {
        for (when, commit, expected) in [
            ("after-commit", Value::Null, "a lost the reply to"),
            (
                "after-commit",
                json!("explicit"),
                "a lost the reply to the COMMIT after",
            ),
            (
                "after-commit",
                json!("implicit"),
                "a lost the reply to the implicit commit after",
            ),
            (
                "before-commit",
                json!("explicit"),
                "a was cut off before the COMMIT after",
            ),
        ] {
            assert_eq!(
                described(when, commit),
                format!("{expected} `update other` at 00:01.000")
            );
        }
    }
}
