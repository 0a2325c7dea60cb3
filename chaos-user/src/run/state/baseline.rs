//! The time before the first fault, which must find the agents well.

use std::time::Duration;

use super::{Observed, headcount};
use crate::experiment::{Connections, Fault, Plan};
use crate::faults::Pattern;
use crate::history::counted;
use crate::observe::AbortWindow;
use crate::run::Mode;

/// How long started agents get to connect before the faults begin without them.
const TIME_TO_CONNECT: Duration = Duration::from_secs(5);
/// The same, where tasks wait for them: a framework can take this long to load on a busy host.
const TIME_TO_LOAD: Duration = Duration::from_secs(30);
const TIME_TO_LOG_IN: Duration = Duration::from_secs(1);

/// What is waited for, in this order. Agents that were running already begin at `Length`.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Wait {
    Loaded,
    FirstTask,
    Connected,
    LoggedIn,
    Healthy,
    Length,
    HealthAnswer,
}

pub struct Baseline {
    wait: Wait,
    /// When the present wait gives up.
    pub until: Duration,
    /// The same, for connecting, logging in and passing the health check together.
    patience: Duration,
    pub ends: Duration,
}

impl Baseline {
    pub fn begin(plan: &Plan, now: Duration) -> Self {
        let ends = now + plan.baseline;
        let (wait, until) = match plan.target.selector.is_started() {
            true => (Wait::Loaded, now + TIME_TO_LOAD),
            false => (Wait::Length, ends),
        };
        Self {
            wait,
            until,
            patience: now,
            ends,
        }
    }

    pub fn has_begun(&self) -> bool {
        self.wait >= Wait::Length
    }

    /// `None` while it lasts. Then why the faults must not begin, if they must not.
    pub fn advance(
        &mut self,
        plan: &Plan,
        now: Duration,
        seen: Observed,
    ) -> Option<Result<(), String>> {
        while now >= self.until || has_come(self.wait, plan, seen) {
            (self.wait, self.until) = match self.wait {
                // A server may connect only for a request, and its load may be brief.
                Wait::Loaded if plan.load.is_some() => {
                    self.ends = now + plan.baseline;
                    match plan.faults.iter().any(needs_connections) {
                        true => (Wait::FirstTask, now),
                        false => (Wait::Length, self.ends),
                    }
                }
                Wait::Loaded => (Wait::FirstTask, now + TIME_TO_CONNECT),
                Wait::FirstTask => {
                    self.patience = now + TIME_TO_CONNECT;
                    (Wait::Connected, self.patience)
                }
                Wait::Connected => (Wait::LoggedIn, self.patience.min(now + TIME_TO_LOG_IN)),
                Wait::LoggedIn => (Wait::Healthy, self.patience),
                Wait::Healthy => (Wait::Length, self.ends),
                Wait::Length => (Wait::HealthAnswer, Duration::MAX),
                Wait::HealthAnswer => return Some(why_unhealthy(plan, seen).map_or(Ok(()), Err)),
            };
        }
        None
    }
}

fn has_come(
    wait: Wait,
    plan: &Plan,
    Observed {
        run_state, health, ..
    }: Observed,
) -> bool {
    let has_none_waiting = run_state.tasks.counts.pending == 0;
    match wait {
        // A server may listen long before it can answer.
        Wait::Loaded if plan.load.is_some() => {
            let (load, expected) = (&run_state.load, run_state.expected_answers.as_ref());
            let will_answer = expected.is_some_and(|it| it.successes != Some(0));
            load.started.is_some() && (!will_answer || !load.statuses.is_empty())
        }
        Wait::Loaded => has_none_waiting || health.have_all_connected(),
        Wait::FirstTask => {
            plan.baseline.is_zero() || has_none_waiting || !run_state.tasks.all.is_empty()
        }
        Wait::Connected => {
            let needy = plan.faults.iter().filter(|it| needs_connections(it));
            let mut services = needy.map(|fault| plan.service_id(&fault.service));
            health.have_all_connected() && services.all(|it| health.have_all_connected_to(it))
        }
        Wait::LoggedIn => health.have_all_been_answered(),
        Wait::Healthy => plan.health.is_none() || run_state.health_passes == Some(true),
        Wait::Length => false,
        Wait::HealthAnswer => plan.health.is_none() || run_state.health_passes.is_some(),
    }
}

fn why_unhealthy(
    plan: &Plan,
    Observed {
        run_state, health, ..
    }: Observed,
) -> Option<String> {
    let count = headcount(health.count(), run_state);
    let crashed = run_state.agents.iter().find(|(_, agent)| {
        let mut exits = agent.exits.iter();
        exits.any(|exit| exit.signal.is_some() || exit.code.is_some_and(|code| code != 0))
    });
    let would_abort = || {
        plan.abort
            .clone()
            .is_some_and(|it| AbortWindow::new(it).holds_for(count))
    };
    if run_state.health_passes == Some(false) {
        Some("the health check fails".into())
    } else if count.unhealthy == 0 {
        None
    } else if let Some((name, _)) = crashed {
        Some(format!(
            "{name} exited with a failure; its output is in {name}.log"
        ))
    } else {
        let agents = counted(count.unhealthy as u64, "agent");
        (count.healthy == 0 || would_abort())
            .then(|| format!("{agents} exited or got no answer from the server"))
    }
}

/// A command's first statement must not slip past, unless a fault due at once can only act on
/// processes or connections that are there already.
pub fn arms_before_agents_start(plan: &Plan, mode: Mode) -> bool {
    let due = || plan.faults.iter().filter(|fault| fault.is_due_at_once());
    let needs_processes = due().any(|fault| fault.kind.acts_on_processes() && fault.is_timed_act());
    let suits_an_experiment =
        plan.baseline.is_zero() && due().next().is_some() && !due().any(needs_connections)
            || plan.is_reference();
    plan.target.selector.is_started()
        && plan.target.selector.test().is_none()
        && !needs_processes
        && (mode == Mode::Injection || suits_an_experiment)
}

/// Whether it is due at once, and can only act on connections that are open by then.
fn needs_connections(fault: &Fault) -> bool {
    let takes_open_sessions = fault.kind.spares_sessions() && fault.is_timed_act();
    fault.is_due_at_once()
        && (Pattern::of(fault) == Pattern::Sweeps
            || fault.connections == Connections::Existing
            || takes_open_sessions)
}
