//! With `end_early`, the faults' time ends once nothing more can come of it.

use std::time::Duration;

use super::Observed;
use crate::checks::RunState;
use crate::experiment::{Fault, Plan, When};

/// A recording has heard it all when no new statement has come for this long.
const QUIET: Duration = Duration::from_secs(3);
/// A queue may do committed work again after a pause, in which it looks like any pending task.
const TIME_TO_RETRY: Duration = Duration::from_millis(2500);

pub fn may_end(plan: &Plan, now: Duration, seen: Observed) -> bool {
    let mut faults = plan.faults.iter().enumerate();
    plan.end_early
        && match plan.faults.is_empty() {
            true => has_heard_enough(seen),
            false => faults.all(|(index, fault)| is_spent(seen.run_state, index, fault, now)),
        }
}

/// It has fired all its times, and has let go.
fn is_spent(run_state: &RunState, index: usize, fault: &Fault, now: Duration) -> bool {
    // The comparison waits for the work by itself, and `duration` is also the references' limit.
    if run_state.plan.compare.is_some() && run_state.faults[index].ended.is_some() {
        return true;
    }
    let fired = run_state.faults[index].firings.len();
    let mut hits = run_state.hits.iter().map(|it| it.hit);
    let last = hits.rfind(|hit| hit.fault == index);
    let pause = match fault.trigger.when {
        When::AfterCommit if run_state.plan.load.is_none() => TIME_TO_RETRY,
        _ => Duration::ZERO,
    };
    let hold = fault.hold.or(fault.kind.is_over_at_once().then_some(pause));
    fault.times.is_some_and(|times| fired >= times as usize)
        && last
            .zip(hold)
            .is_some_and(|(last, hold)| last.at + hold.as_secs_f64() <= now.as_secs_f64())
}

/// The statements that complete a task come only after the first one's work, and a worker may
/// be silent for long before it begins.
fn has_heard_enough(seen: Observed) -> bool {
    let tasks = &seen.run_state.tasks;
    let is_first_task_running = tasks.counts.running > 0 && tasks.longest_finished.is_none();
    let has_begun = tasks.finished > 0 || tasks.executed.is_some_and(|(first, last)| last != first);
    let awaits_work = !has_begun && (tasks.counts.pending > 0 || tasks.executed.is_some());
    let quiet = seen.busy.quiet_for;
    !is_first_task_running && !awaits_work && quiet.is_some_and(|quiet| quiet >= QUIET)
}
