//! How a finding speaks of a hit.

use super::run_state::{Hit, RunState};
use crate::experiment::{ErrorCode, Kind, When};
use crate::history::{HitCommit, clock, shortened};

const LONGEST_QUOTE: usize = 60;

/// Such as `reset at 00:04.211`, or `reset on llm at 00:04.211`.
pub fn name_hit(run: &RunState, hit: Hit) -> String {
    let fault = &run.plan.faults[hit.fault];
    let (kind, service) = (fault.kind.name(), fault.on_service());
    format!("{kind}{service} at {}", clock(hit.at))
}

/// A clause such as ``agent-3 lost the reply to `COMMIT` at 00:04.211``.
pub fn describe_hit(run: &RunState, hit: Hit) -> String {
    let (details, fault) = (&run.hits[hit.index], &run.plan.faults[hit.fault]);
    let (agent, time) = (&details.agent, clock(hit.at));
    let quote = |sql: &str| format!("`{}`", shortened(sql, LONGEST_QUOTE));
    let step = (details.statement.as_deref()).map(|it| HitCommit::step(details.commit, &quote(it)));
    let noun = match fault.trigger.when {
        When::BeforeCommit | When::AfterCommit => "commit",
        _ => "statement",
    };
    let unknown = (details.outcome_unknown).then_some(" (whose outcome is unknown)");
    let loses = fault.kind.ends_connections() || fault.kind.kills();
    if let Kind::Error {
        code: ErrorCode::Sqlstate(code),
        ..
    } = &fault.kind
        && fault.kind.raises()
    {
        return format!(
            "{agent} got the error {code} for {} at {time}",
            step.unwrap_or(format!("a {noun}"))
        );
    }
    match fault.trigger.when {
        When::Reply if loses => {
            let request = fault
                .trigger
                .request_line()
                .map_or("a request".into(), |it| quote(&it));
            format!(
                "{agent} lost the reply to {request}{} at {time}",
                fault.on_service()
            )
        }
        _ if fault.trigger.after_request_bytes.is_some() && loses => {
            format!(
                "{agent} was cut off within {} at {time}",
                step.unwrap_or("a request".into())
            )
        }
        When::AfterCommit | When::AfterStatement | When::InFlight if loses => {
            let step = step.unwrap_or(format!("a {noun}")) + unknown.unwrap_or_default();
            format!("{agent} lost the reply to {step} at {time}")
        }
        When::BeforeCommit if loses && details.commit.is_some() => {
            let step = step.unwrap_or(format!("a {noun}"));
            format!("{agent} was cut off before {step} at {time}")
        }
        When::BeforeCommit | When::BeforeStatement if loses => {
            let step = step.unwrap_or(noun.into());
            format!("{agent}'s {step} was cut off at {time}")
        }
        _ => {
            let during = step.map_or(String::new(), |step| format!(" during {step}"));
            format!("the {} hit {agent}{during}", name_hit(run, hit))
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::checks::tests::{RESET, folded, hit_with};

    #[test]
    fn a_later_commit_is_not_called_the_statement_that_it_commits() {
        let check = |when: &str, commit: Option<&str>, expected: &str| {
            let fields = json!({ "statement": "update other", "commit": commit });
            let run = folded(&[RESET, when], [hit_with(1.0, fields)]);
            let expected = format!("agent-1 {expected} `update other` at 00:01.000");
            assert_eq!(describe_hit(&run, run.hits[0].hit), expected);
        };
        let (after, before) = ("when = 'after-commit'", "when = 'before-commit'");
        let (explicit, implicit) = (Some("explicit"), Some("implicit"));
        check(after, None, "lost the reply to");
        check(after, explicit, "lost the reply to the COMMIT after");
        check(
            after,
            implicit,
            "lost the reply to the implicit commit after",
        );
        check(before, explicit, "was cut off before the COMMIT after");
    }
}
