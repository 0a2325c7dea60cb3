//! The test under trial failed in some other way than by letting the injected error through.

use serde_json::json;

use super::describe_hit::describe_hit;
use super::{Check, CheckOutcome, Finding, RunState, Seen};
use crate::experiment::When;
use crate::history::{TestOutcome, TestResult};

pub const CHECK: Check = Check {
    judge: check,
    asked_by: |plan| plan.target.selector.test().map(|_| "`test` under [target]"),
    judges_the_work: true,
};

const CURE_AFTER_A_COMMIT: &str = "An error does not say that the write failed. Give it a unique key \
    that a retry repeats, in the same transaction, or let the error through.";
const CURE: &str = "Let the error through, or retry the whole transaction on a new connection. \
    Writes that belong together belong in one transaction.";

fn check(run: &RunState) -> CheckOutcome {
    let test = run.suite.as_ref().and_then(|it| it.tests.first());
    let Some((test, (at, result))) = test.and_then(|it| Some((&it.test, it.ended.as_ref()?)))
    else {
        return CheckOutcome::skipped("a test that ends");
    };
    let seen = |what: String| CheckOutcome::on(Seen::of(1, |_| what), "");
    let doubt = |why: &str, needs: &str| {
        let mut outcome = CheckOutcome::skipped(needs);
        outcome.doubt(why, needs);
        outcome
    };
    match result.outcome {
        _ if !run.hits.is_empty() && run.hits.iter().all(|it| it.is_the_tests) => doubt(
            "the fault hit a statement of the test's own",
            "a `skip` that passes over those",
        ),
        TestOutcome::Passed => seen("the test passed".into()),
        TestOutcome::Loud => seen(format!("the code failed loudly: {}", result.describe())),
        TestOutcome::OwnQuery => doubt(
            "the code under test returned, and the test's own query then found its connection lost",
            "a test that checks the data on a connection of its own",
        ),
        TestOutcome::Skipped | TestOutcome::NotRun => CheckOutcome::skipped("a test that runs"),
        TestOutcome::Failed => {
            seen("the test failed".into()).with([finding(run, test, result, *at)])
        }
    }
}

fn finding(run: &RunState, test: &str, result: &TestResult, at: f64) -> Finding {
    let hit = run.hits.last().map(|it| it.hit);
    let after = hit.map(|hit| format!(", after {}", describe_hit(run, hit)));
    let how = Some(result.describe()).filter(|it| !it.is_empty());
    let how = how.map(|it| format!(" with `{}`", it.replace('`', "'")));
    let when = hit.map(|hit| run.plan.faults[hit.fault].trigger.when);
    let finding = Finding {
        summary: format!(
            "`{test}` failed{}{}",
            how.unwrap_or_default(),
            after.unwrap_or_default()
        ),
        agents: Vec::from_iter(hit.map(|hit| run.agent_of(hit).into())),
        at: Some(at),
        evidence: json!({
            "test": test,
            "error": result.error,
            "message": result.message,
            "at": result.at.as_ref().map(ToString::to_string),
        }),
        cure: match when {
            Some(When::AfterCommit) => CURE_AFTER_A_COMMIT,
            _ => CURE,
        },
        ..Finding::default()
    };
    finding.after(run, hit)
}
