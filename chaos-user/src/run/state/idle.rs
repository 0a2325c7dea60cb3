//! Tells a worker that has run out of work from a script that is only slow. Neither changes the data
//! for a while, but the worker goes on asking for work, or listens for it.

use std::time::Duration;

use super::Observed;
use crate::checks::RunState;
use crate::experiment::Plan;
use crate::history::Work;

const LEAST_REST: Duration = Duration::from_secs(3);
/// Seconds. Queries that find nothing and lie this far apart are no single burst.
const BETWEEN_POLLS: f64 = 1.0;

#[derive(Default)]
pub struct Idleness {
    empty_runs: u64,
    /// When the first and the latest query found nothing, since the data last changed.
    polls: Option<(f64, f64)>,
}

impl Idleness {
    /// Whether a reference run has shown all of its work. It must be asked at each step.
    pub fn has_come(&mut self, plan: &Plan, now: Duration, seen: Observed) -> bool {
        let (run, now) = (seen.run_state, now.as_secs_f64());
        let changed = run.data.changed.unwrap_or(0.0);
        self.polls.take_if(|(first, _)| *first < changed);
        if std::mem::replace(&mut self.empty_runs, seen.busy.empty_runs) < self.empty_runs {
            self.polls.get_or_insert((now, now)).1 = now;
        }
        let (rest, quiet) = (least_rest(plan, run), run.data.quiet_after(0.0));
        let polls = self.polls.is_some_and(|(first, latest)| {
            latest - first >= BETWEEN_POLLS && latest - changed >= rest
        });
        match run.course {
            _ if run.suite.is_some() || plan.load.is_some() => false,
            Some(course) if course.work == Work::Script => false,
            Some(course) if quiet >= rest && now >= 2.0 * course.lasts + rest => true,
            _ => polls && quiet >= rest || seen.busy.listens && quiet >= 2.0 * rest,
        }
    }
}

/// Whether a server that is compared will get no more requests, and has finished with the last.
pub fn is_load_over(plan: &Plan, run: &RunState) -> bool {
    let is_at_rest = |ended| run.data.quiet_after(ended) >= least_rest(plan, run);
    plan.load.is_some()
        && plan.compare.is_some()
        && (run.unfinished.is_some() || run.load.ended.is_some_and(is_at_rest))
}

/// For how many seconds the data must be unchanged before a worker is taken to have no work in progress.
pub fn least_rest(plan: &Plan, run: &RunState) -> f64 {
    let stated = plan.compare.as_ref().and_then(|it| it.rest_after);
    let longest_task = plan.queue.as_ref().and_then(|it| it.longest_task);
    let least = stated.unwrap_or(LEAST_REST.max(longest_task.unwrap_or_default()));
    let pause = run
        .course
        .map_or(run.data.longest_pause, |it| it.longest_pause);
    least.as_secs_f64().max(2.0 * pause)
}
