//! The waits of a run whose command is pytest: for the call of the test under trial, and for the end.

use std::time::Duration;

use super::Observed;
use crate::checks::RunState;
use crate::experiment::Plan;
use crate::history::TestRun;

/// How long pytest may take to collect, to run a test's fixtures or, in a recording, for any one test.
const LEAST_PATIENCE: Duration = Duration::from_secs(300);
/// The test has judged by then, and a teardown may hang on the connection that was cut.
const TIME_TO_TEAR_DOWN: f64 = 10.0;

/// `None` while it may still come. Then why the test's call will not begin, if it will not.
pub fn await_call(plan: &Plan, now: Duration, seen: Observed) -> Option<Result<(), String>> {
    let (run, patience) = (seen.run_state, LEAST_PATIENCE.max(plan.duration));
    let why = match (&run.suite, under_trial(run).and_then(TestRun::result)) {
        (_, Some(result)) if result.error.is_some() => {
            format!("a fixture of the test raised {}", result.describe())
        }
        (_, Some(_)) => "pytest skipped the test".into(),
        _ if under_trial(run).is_some() => return Some(Ok(())),
        (None, _) if seen.busy.workload_has_ended => {
            "the command ran no pytest, or ran it without the PYTHONPATH that it was given".into()
        }
        _ if seen.busy.workload_has_ended => "pytest found no such test".into(),
        _ if now > patience => format!("the test had not begun after {} s", now.as_secs()),
        _ => return None,
    };
    Some(Err(format!("nothing was injected: {why}")))
}

pub fn has_test_ended(run: &RunState) -> bool {
    under_trial(run).is_some_and(|it| it.ended.is_some())
}

/// `None` while it lasts. Then why the run cannot be judged, if it cannot.
pub fn await_end(plan: &Plan, now: Duration, seen: Observed) -> Option<Result<(), String>> {
    let (run, now) = (seen.run_state, now.as_secs_f64());
    let suite = run.suite.as_ref();
    let silent = now - suite.map_or(0.0, |it| it.heard);
    let patience = match under_trial(run) {
        _ if seen.busy.workload_has_ended => return Some(Ok(())),
        Some(test) if test.ended.is_some() => {
            return (silent > TIME_TO_TEAR_DOWN).then_some(Ok(()));
        }
        Some(_) => plan.duration,
        None => LEAST_PATIENCE.max(plan.duration),
    };
    let running = suite.and_then(|it| it.tests.last().filter(|it| it.ended.is_none()));
    let what = running.map_or("pytest".into(), |it| format!("`{}`", it.test));
    let why =
        format!("{what} had not ended after {silent:.0} s; if it needs longer, give --duration");
    (silent > patience.as_secs_f64()).then_some(Err(why))
}

fn under_trial(run: &RunState) -> Option<&TestRun> {
    run.plan.target.selector.test()?;
    run.suite.as_ref()?.tests.first()
}
