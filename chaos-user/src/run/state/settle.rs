//! The time after the rollback: waiting for the agents to recover, and for what the checks need.

use std::time::Duration;

use super::{Busy, Job, Observed};
use crate::checks::{has_overdue_tasks, has_tasks_running_since_a_hit, is_worth_waiting};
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
        let (run_state, mut expires) = (seen.run_state, false);
        while !expires && (now >= self.until || has_come(self.wait, plan, seen)) {
            (self.wait, self.until) = match self.wait {
                Wait::HealthAnswer => {
                    // With no sample of the tasks, nothing will tell when that is needed.
                    expires = self.may_expire_leases && run_state.tasks.sampled.is_none();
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
                        && (has_overdue_tasks(run_state)
                            || now >= self.halfway && has_tasks_running_since_a_hit(run_state));
                    if !expires
                        && is_well(plan, seen)
                        && !is_worth_waiting(run_state, self.ends.as_secs_f64())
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
        Wait::HealthAnswer => seen.run_state.health_after_rollback.is_some(),
        Wait::Recovery => is_well(plan, seen),
        Wait::CatchingUp => {
            let shows_its_work = plan.queue.is_some()
                || !plan.expect.no_rows.is_empty()
                || plan.target.selector.is_started();
            !shows_its_work || seen.busy.workload_has_ended
        }
        Wait::Question => false,
    }
}

pub fn is_well(plan: &Plan, seen: Observed) -> bool {
    match plan.health {
        _ if seen.busy.awaits_a_return => false,
        Some(_) => seen.run_state.health_passes == Some(true),
        None => seen
            .health
            .have_recovered(plan.target.selector.may_return()),
    }
}

/// How long a row of `no_rows` must stay, to be more than work in progress.
pub fn time_between_writes(plan: &Plan, busy: Busy, must_leave: bool) -> Duration {
    const LEAST: Duration = Duration::from_secs(1);
    let longest_task = plan.queue.as_ref().and_then(|queue| queue.longest_task);
    match (busy.workload_has_ended, must_leave) {
        (true, _) => Duration::ZERO,
        (_, true) => LEAST,
        _ => longest_task
            .unwrap_or(TIME_BETWEEN_WRITES)
            .min(plan.settle)
            .max(LEAST),
    }
}
