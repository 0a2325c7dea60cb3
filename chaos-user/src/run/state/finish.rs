//! The wait for the work's end, after the settling: a script's exit and its second run, or a worker's
//! data coming to rest. Then the data is compared, or kept as a reference.

use std::time::Duration;

use super::idle::least_rest;
use super::settle::is_well;
use super::{Command, Job, Observed};
use crate::checks::{RunState, some_of};
use crate::experiment::Plan;
use crate::history::{Answered, Comparison, Event, Work};

/// How many times as long as in the references the work may take, on a host that is busy with other cells.
const SLOWDOWN: f64 = 3.0;
/// Seconds added to the references' longest pause, which samples measure only roughly.
const PAUSE_MARGIN: f64 = 0.6;

#[derive(Clone, Copy)]
enum Step {
    Working,
    Compared,
    /// A worker's data differs. It may still catch up, by itself or once its leases have expired.
    Differing {
        since: f64,
        has_expired: bool,
    },
    Over,
}

pub struct Finish {
    step: Step,
    /// The script is run twice, to learn whether it is repeatable.
    runs_twice: bool,
    /// It stays so, since an agent that wakes has yet to take up its work.
    has_paused: bool,
    gives_up: f64,
}

impl Finish {
    pub fn begin(plan: &Plan, now: Duration, run: &RunState, runs_twice: bool) -> Self {
        Self {
            step: if plan.awaits_rest() {
                Step::Working
            } else {
                Step::Over
            },
            runs_twice,
            has_paused: false,
            gives_up: now.as_secs_f64() + patience(plan, run),
        }
    }

    /// What to do meanwhile. `None` once it is over.
    pub fn advance(&mut self, plan: &Plan, now: Duration, seen: Observed) -> Option<Vec<Command>> {
        let (run, now) = (seen.run_state, now.as_secs_f64());
        let has_ended = seen.busy.workload_has_ended;
        let may_run_again = has_ended && run.ran_again.is_none();
        let (step, command) = match self.step {
            _ if run.unfinished.is_some() && plan.load.is_some() => return None,
            Step::Working if !has_ended && !is_at_rest(plan, run) => {
                let Some(why) = self.why_unfinished(plan, now, run) else {
                    return Some(Vec::new());
                };
                (Step::Over, Command::Record(Event::Unfinished { why }))
            }
            Step::Working if may_run_again && must_resume(run) => {
                self.gives_up = now + patience(plan, run);
                (Step::Working, Command::RunAgain { only_failed: true })
            }
            Step::Working => (Step::Compared, Command::Start(Job::Compare)),
            Step::Compared if may_run_again && self.runs_twice && run.failed_loudly().is_none() => {
                self.gives_up = now + patience(plan, run);
                (Step::Working, Command::RunAgain { only_failed: false })
            }
            Step::Compared
                if has_ended || run.comparison.as_ref().is_none_or(Comparison::is_final) =>
            {
                return None;
            }
            Step::Compared => {
                self.step = Step::Differing {
                    since: run.data.changed.unwrap_or(0.0),
                    has_expired: false,
                };
                return Some(Vec::new());
            }
            Step::Differing { since, has_expired } => {
                let quiet = quiet_since_the_faults(run);
                // Any sooner, a lease would be taken from a worker that is only slow.
                let is_surely_idle =
                    quiet >= least_rest(plan, run) * if has_expired { 2.0 } else { 1.0 };
                self.has_paused |= is_surely_idle && may_be_pausing(plan, now, seen);
                let time_to_stay_wrong =
                    plan.settle.as_secs_f64() * if self.has_paused { 2.0 } else { 1.0 };
                if has_ended || run.data.changed.is_some_and(|at| at > since) {
                    self.step = Step::Working;
                    return self.advance(plan, Duration::from_secs_f64(now), seen);
                } else if is_surely_idle && has_failed_request(run) {
                    return None;
                } else if is_surely_idle && !has_expired {
                    (
                        Step::Differing {
                            since,
                            has_expired: true,
                        },
                        Command::Start(Job::ExpireLeases),
                    )
                } else if is_surely_idle && quiet >= time_to_stay_wrong {
                    return None;
                } else if now >= self.gives_up {
                    let why = "the data had not been at rest for long enough to be judged; give a longer `settle`".into();
                    (Step::Over, Command::Record(Event::Unfinished { why }))
                } else {
                    return Some(Vec::new());
                }
            }
            Step::Over => return None,
        };
        self.step = step;
        Some(vec![command])
    }

    /// `None` while the work may still end.
    fn why_unfinished(&self, plan: &Plan, now: f64, run: &RunState) -> Option<String> {
        let tables = some_of(&run.data.tables);
        if let Some(course) = run.course.filter(|it| it.work == Work::Script) {
            let which = run
                .ran_again
                .map_or("the script", |_| "the script's second run");
            let (began, usual) = (run.ran_again.unwrap_or(0.0), course.lasts);
            return (now >= self.gives_up).then(|| {
                format!("{which} had not ended after {:.0} s, though it takes {usual:.1} s without a fault", now - began)
            });
        }
        // The load has a limit of its own.
        if plan.load.is_some() && plan.compare.is_some() && run.load.ended.is_none() {
            return None;
        }
        let limit = run.load.ended.or(run.armed).unwrap_or(0.0) + plan.duration.as_secs_f64();
        if plan.is_reference()
            && run.course.is_none()
            && run.data.changed.is_some_and(|at| at > limit)
        {
            return Some(format!(
                "the work had neither ended nor come to rest within `duration` ({}): {tables} kept changing. Give it a finite amount of work, or a longer --duration; or name what changes for ever with --ignore",
                humantime::format_duration(plan.duration)
            ));
        }
        (now >= self.gives_up && run.load.ended.is_none_or(|_| now >= limit))
            .then(|| format!("the data did not come to rest: {tables} kept changing"))
    }
}

fn patience(plan: &Plan, run: &RunState) -> f64 {
    let usual = run.course.map_or(0.0, |it| it.lasts);
    let work = plan.duration.as_secs_f64().max(usual * SLOWDOWN);
    // The data may come to rest twice: before the leases expire, and after.
    work + 2.0 * plan.settle.as_secs_f64().max(2.0 * least_rest(plan, run))
}

/// An agent that has not come back, or asks for no work, may be in a pause of its own. That is often
/// just as long as `settle`.
fn may_be_pausing(plan: &Plan, now: f64, seen: Observed) -> bool {
    let run = seen.run_state;
    let last_request = run.agents.values().filter_map(|it| it.pace.last_request);
    let is_silent =
        (last_request.reduce(f64::max)).is_some_and(|at| now >= at + least_rest(plan, run));
    plan.load.is_none() && (is_silent || !is_well(plan, seen))
}

fn must_resume(run: &RunState) -> bool {
    run.course.is_some_and(|it| it.is_repeatable) && run.failed_loudly().is_some()
}

/// What such a request left undone will stay so.
fn has_failed_request(run: &RunState) -> bool {
    matches!(run.answered(), Some(Answered::Failed(_)))
}

fn quiet_since_the_faults(run: &RunState) -> f64 {
    let rolled_back = run.rolled_back.filter(|_| !run.hits.is_empty());
    let since = rolled_back
        .unwrap_or(0.0)
        .max(run.load.ended.unwrap_or(0.0));
    run.data.quiet_after(since)
}

fn is_at_rest(plan: &Plan, run: &RunState) -> bool {
    let needed = match run.course {
        Some(course) if course.work == Work::Script => return false,
        _ if plan.load.is_some() && plan.compare.is_some() && run.load.ended.is_none() => {
            return false;
        }
        // Data that differs is looked at for longer, so an early comparison blames nobody.
        Some(course) if !plan.is_reference() && plan.expect.command.is_none() => {
            course.longest_pause + PAUSE_MARGIN
        }
        _ => least_rest(plan, run),
    };
    quiet_since_the_faults(run) >= needed
}
