//! The time after the rollback: waiting for the agents to recover, and for what the checks need.

use std::time::Duration;

use super::{Activity, Job, Observed};
use crate::checks::{has_lingering_tasks, has_overdue_tasks, is_worth_waiting};
use crate::experiment::Plan;

/// An agent is healthy at its first answer, before it has redone what the fault interrupted.
const TIME_TO_CATCH_UP: Duration = Duration::from_secs(1);
/// Without `longest_task`, how long a worker may be between two writes that belong together.
const TIME_BETWEEN_WRITES: Duration = Duration::from_secs(5);
const BETWEEN_QUESTIONS: Duration = Duration::from_millis(100);

/// What is waited for, in this order.
#[derive(Clone, Copy)]
enum Wait {
    /// An answer from before the rollback says nothing of the recovery.
    HealthAnswer,
    Recovery,
    CatchingUp,
    /// The checks are asked whether a verdict could still change.
    Question,
}

pub struct Settle {
    wait: Wait,
    /// When the present wait gives up.
    pub until: Duration,
    /// Agents that are slow to recover leave the other half for the leases.
    halfway: Duration,
    pub ends: Duration,
    may_expire_leases: bool,
}

/// The settling goes on.
pub struct Waiting {
    pub job: Option<Job>,
}

impl Settle {
    pub fn begin(plan: &Plan, now: Duration) -> Self {
        // An agent cannot be called slow before its time is up.
        let least = plan.expect.recover_within.map(|limit| limit + limit / 20);
        let length = plan.settle.max(least.unwrap_or_default());
        let answer = plan
            .health
            .as_ref()
            .map(|it| (it.interval + it.timeout) * 2);
        Self {
            wait: Wait::HealthAnswer,
            until: now + answer.unwrap_or_default(),
            halfway: now + length / 2,
            ends: now + length,
            may_expire_leases: plan
                .queue
                .as_ref()
                .is_some_and(|it| it.expire_leases.is_some()),
        }
    }

    /// `None` once it is over.
    pub fn advance(&mut self, plan: &Plan, now: Duration, seen: Observed) -> Option<Waiting> {
        let (story, mut expires) = (seen.story, false);
        while !expires && (now >= self.until || has_come(self.wait, plan, seen)) {
            (self.wait, self.until) = match self.wait {
                Wait::HealthAnswer => {
                    // With no sample of the tasks, nothing will tell when that is needed.
                    expires = self.may_expire_leases && story.tasks.sampled.is_none();
                    let keeps_half = self.may_expire_leases && !expires;
                    (
                        Wait::Recovery,
                        if keeps_half { self.halfway } else { self.ends },
                    )
                }
                Wait::Recovery => (Wait::CatchingUp, self.ends.min(now + TIME_TO_CATCH_UP)),
                Wait::CatchingUp | Wait::Question if now >= self.ends => return None,
                Wait::CatchingUp | Wait::Question => {
                    // Needless expiry would take tasks from the hands of healthy workers.
                    expires = self.may_expire_leases
                        && (has_overdue_tasks(story)
                            || now >= self.halfway && has_lingering_tasks(story));
                    if !expires
                        && is_well(plan, seen)
                        && !is_worth_waiting(story, self.ends.as_secs_f64())
                    {
                        return None;
                    }
                    (Wait::Question, self.ends.min(now + BETWEEN_QUESTIONS))
                }
            };
        }
        self.may_expire_leases &= !expires;
        Some(Waiting {
            job: expires.then_some(Job::ExpireLeases),
        })
    }
}

fn has_come(wait: Wait, plan: &Plan, seen: Observed) -> bool {
    match wait {
        Wait::HealthAnswer => seen.story.health_after_rollback.is_some(),
        Wait::Recovery => is_well(plan, seen),
        Wait::CatchingUp => {
            let shows_its_work = plan.queue.is_some()
                || !plan.expect.no_rows.is_empty()
                || plan.target.selector.is_started();
            !shows_its_work || seen.activity.workload_has_ended
        }
        Wait::Question => false,
    }
}

pub fn is_well(plan: &Plan, seen: Observed) -> bool {
    match plan.health {
        _ if seen.activity.awaits_a_return => false,
        Some(_) => seen.story.health_passes == Some(true),
        None => seen
            .vitals
            .have_recovered(plan.target.selector.may_return()),
    }
}

/// How long a row of `no_rows` must stay, to be more than work in progress.
pub fn time_between_writes(plan: &Plan, activity: Activity, must_leave: bool) -> Duration {
    const LEAST: Duration = Duration::from_secs(1);
    let longest_task = plan.queue.as_ref().and_then(|queue| queue.longest_task);
    match (activity.workload_has_ended, must_leave) {
        (true, _) => Duration::ZERO,
        (_, true) => LEAST,
        _ => longest_task
            .unwrap_or(TIME_BETWEEN_WRITES)
            .min(plan.settle)
            .max(LEAST),
    }
}
