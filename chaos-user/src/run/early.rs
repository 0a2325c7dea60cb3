//! With `end_early`, the faults' time ends once nothing more can come of it.

use std::time::Duration;

use super::session::Session;
use crate::experiment::{Fault, When};
use crate::kernel::now;

/// A recording has heard it all when no new statement has come for this long.
const QUIET: Duration = Duration::from_secs(3);
/// A queue may do committed work again after a pause, in which it looks like any pending task.
const TIME_TO_RETRY: Duration = Duration::from_millis(2500);

impl Session<'_> {
    pub fn may_end_early(&self) -> bool {
        let faults = &self.plan.faults;
        if !self.plan.end_early {
            false
        } else if faults.is_empty() {
            self.has_heard_enough()
        } else {
            let mut faults = faults.iter().enumerate();
            faults.all(|(index, fault)| self.is_spent(index, fault))
        }
    }

    /// It has fired all its times, and has let go.
    fn is_spent(&self, index: usize, fault: &Fault) -> bool {
        let story = &self.log.story;
        let fired = story.faults[index].firings.len();
        let mut hits = story.hits.iter().map(|hit| hit.strike);
        let last = hits.rfind(|strike| strike.fault == index);
        let pause = match fault.trigger.when {
            When::AfterCommit => TIME_TO_RETRY,
            _ => Duration::ZERO,
        };
        let hold = fault.hold.or(fault.kind.is_over_at_once().then_some(pause));
        fault.times.is_some_and(|times| fired >= times as usize)
            && last
                .zip(hold)
                .is_some_and(|(last, hold)| last.at + hold.as_secs_f64() <= self.log.time_of(now()))
    }

    /// The statements that complete a task come only after the first one's work, and a worker may
    /// be silent for long before it begins.
    fn has_heard_enough(&self) -> bool {
        let tasks = &self.log.story.tasks;
        let is_first_task_running = tasks.counts.running > 0 && tasks.longest_finished.is_none();
        let has_begun =
            tasks.finished > 0 || tasks.executed.is_some_and(|(first, last)| last != first);
        let awaits_work = !has_begun && (tasks.counts.pending > 0 || tasks.executed.is_some());
        let quiet = self.injector.transcript().and_then(|it| it.quiet_for());
        !is_first_task_running && !awaits_work && quiet.is_some_and(|quiet| quiet >= QUIET)
    }
}
