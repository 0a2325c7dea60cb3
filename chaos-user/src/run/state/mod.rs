//! The course of a run, as a state machine with no I/O and no clock. Times count from the run's start.
//!
//! The driver gives it each [`Input`] with what is [`Observed`] just then, and carries out the
//! [`Command`]s that it returns.

mod baseline;
mod early;
mod finish;
#[cfg(test)]
mod finish_tests;
mod idle;
mod messages;
mod settle;
mod suite;
#[cfg(test)]
mod tests;

use std::time::Duration;

use self::baseline::Baseline;
use self::finish::Finish;
use self::idle::Idleness;
pub use self::messages::{Busy, Command, Input, Job, Observed};
use self::settle::Settle;
use super::Mode;
use crate::checks::RunState;
use crate::experiment::Plan;
use crate::faults::{Schedule, Step};
use crate::history::Event;
use crate::observe::{AbortWindow, Headcount};

/// After Ctrl-C, a silent server is not waited out.
const PATIENCE_WHEN_LEAVING: Duration = Duration::from_secs(2);

enum Phase {
    FirstSamples,
    StartingAgents,
    Baseline(Baseline),
    /// The faults begin with the call of the test under trial.
    AwaitingTest,
    PreparingServer,
    /// The connections that the first faults picked get their follow-up.
    FirstSweep,
    Arming,
    Injecting,
    /// The rules are off. Connections that they hold stay held until their server's end is reset,
    /// or a withheld message would get through after all.
    SwitchingOff {
        since: Duration,
        live: Vec<usize>,
    },
    Healing {
        since: Duration,
        live: Vec<usize>,
    },
    RollbackCommand,
    /// An injection lasts as long as its command.
    AwaitingCommand,
    AwaitingPytest,
    Settling(Settle),
    Finishing(Finish),
    /// The agents still run, since stopping them would leave every task in hand without an owner.
    LastSamples {
        since: Duration,
    },
    LastQueries,
    CheckCommand,
    LookingUpWrites,
    StoppingAgents,
    ReadingOutput,
    Tracing,
    /// For reports that a buffer held back.
    LookingUpLateWrites,
    Over,
}

/// How soon the run must end. Each includes the ones before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Urgency {
    None,
    /// The faults must end now.
    RollBack,
    /// And nothing more is worth waiting for.
    Leave,
}

pub struct StateMachine<'run> {
    plan: &'run Plan,
    mode: Mode,
    phase: Phase,
    pub schedule: Schedule,
    abort: Option<AbortWindow>,
    /// Counts towards the time that arming takes.
    attaching_took: Duration,
    armed_at: Option<Duration>,
    idleness: Idleness,
    /// A reference runs its script twice, to learn whether it is repeatable.
    runs_twice: bool,
    urgency: Urgency,
    has_error: bool,
    has_prepared_server: bool,
    commands: Vec<Command>,
}

impl<'run> StateMachine<'run> {
    pub fn new(plan: &'run Plan, mode: Mode, attaching_took: Duration, runs_twice: bool) -> Self {
        Self {
            plan,
            mode,
            phase: Phase::FirstSamples,
            schedule: Schedule::new(&plan.faults, plan.duration),
            abort: plan.abort.clone().map(AbortWindow::new),
            attaching_took,
            armed_at: None,
            idleness: Idleness::default(),
            runs_twice,
            urgency: Urgency::None,
            has_error: false,
            has_prepared_server: false,
            commands: Vec::new(),
        }
    }

    /// Commands change what is observed. So only a `Tick` moves on, and only up to the first of them.
    pub fn step(&mut self, now: Duration, input: Input, seen: Observed) -> Vec<Command> {
        match input {
            Input::Tick => {
                self.weigh_abort(now, seen.health.count(), seen.run_state);
                while self.commands.is_empty()
                    && let Some(next) = self.advance(now, seen)
                {
                    self.phase = next;
                }
            }
            Input::Headcount(count) => self.weigh_abort(now, count, seen.run_state),
            Input::Signal(signal) => self.stop(
                Urgency::Leave,
                Event::Interrupted {
                    signal: signal.into(),
                },
            ),
            Input::Abort(reason) if !self.must_stop() => {
                self.stop(Urgency::RollBack, Event::Aborted { reason })
            }
            Input::Abort(_) => {}
            Input::LeaseLapsed {
                guardian_stepped_in,
            } => {
                let agents_are_gone = guardian_stepped_in && self.plan.target.selector.is_started();
                let text = "pgchaos stood still for longer than its lease, so the faults ended by themselves".into();
                let urgency = if agents_are_gone {
                    Urgency::Leave
                } else {
                    Urgency::RollBack
                };
                self.stop(urgency, Event::Doubt { text });
            }
            Input::FaultFailed => self.raise(Urgency::RollBack),
            Input::Error => {
                if !matches!(
                    self.phase,
                    Phase::FirstSweep | Phase::Arming | Phase::Injecting
                ) {
                    self.phase = Phase::Over;
                }
                self.has_error = true;
                self.raise(Urgency::RollBack);
            }
        }
        std::mem::take(&mut self.commands)
    }

    pub fn must_stop(&self) -> bool {
        self.urgency >= Urgency::RollBack
    }

    pub fn must_leave(&self) -> bool {
        self.urgency == Urgency::Leave
    }

    pub fn is_settling(&self) -> bool {
        matches!(self.phase, Phase::Settling(_) | Phase::Finishing(_))
    }

    pub fn is_over(&self) -> bool {
        matches!(self.phase, Phase::Over)
    }

    /// When a `Tick` is due, even if nothing happens.
    pub fn next_due(&self) -> Option<Duration> {
        match &self.phase {
            Phase::Baseline(baseline) => Some(baseline.until),
            Phase::Settling(settle) => Some(settle.until),
            Phase::FirstSweep | Phase::Arming | Phase::Injecting if self.must_stop() => None,
            Phase::FirstSweep => self.abort.as_ref()?.due(),
            Phase::Arming | Phase::Injecting => {
                let (began, duration) = (self.armed_at?, self.plan.duration);
                let step = began + self.schedule.next_due().unwrap_or(duration).min(duration);
                Some(
                    self.abort
                        .as_ref()
                        .and_then(AbortWindow::due)
                        .map_or(step, |due| due.min(step)),
                )
            }
            _ => None,
        }
    }

    /// What the live line calls this phase, and when it ends at the latest.
    pub fn label(&self) -> (&'static str, Option<Duration>) {
        match &self.phase {
            Phase::Baseline(baseline) if baseline.has_begun() => ("baseline", Some(baseline.ends)),
            Phase::FirstSamples | Phase::StartingAgents | Phase::Baseline(_) => ("starting", None),
            Phase::PreparingServer => ("preparing the server", None),
            Phase::AwaitingTest | Phase::AwaitingPytest => ("waiting for pytest", None),
            Phase::FirstSweep | Phase::Arming | Phase::Injecting => (
                "injecting",
                self.armed_at.map(|began| began + self.plan.duration),
            ),
            Phase::SwitchingOff { .. } | Phase::Healing { .. } | Phase::RollbackCommand => {
                ("rolling back", None)
            }
            Phase::AwaitingCommand => ("waiting for the command", None),
            Phase::Settling(settle) => ("settling", Some(settle.ends)),
            Phase::Finishing(_) => ("waiting for the work to end", None),
            _ => ("judging", None),
        }
    }

    /// The next phase, if this one is over.
    fn advance(&mut self, now: Duration, seen: Observed) -> Option<Phase> {
        let (plan, busy, run_state) = (self.plan, seen.busy, seen.run_state);
        let (must_stop, must_leave) = (self.must_stop(), self.must_leave());
        let began = self.armed_at.unwrap_or_default();
        let is_time_up = now >= began + plan.duration;
        let arms_first = || baseline::arms_before_agents_start(plan, self.mode);
        Some(match &mut self.phase {
            _ if busy.has_job => return None,
            Phase::FirstSamples
            | Phase::StartingAgents
            | Phase::Baseline(_)
            | Phase::AwaitingTest
                if must_stop =>
            {
                self.run_rollback()
            }
            Phase::PreparingServer if must_stop || !run_state.failures.is_empty() => {
                self.run_rollback()
            }
            Phase::PreparingServer => self.take_lease(now),
            Phase::FirstSamples if busy.is_collecting => return None,
            Phase::FirstSamples if arms_first() => self.arm(now),
            Phase::FirstSamples => self.then(Command::StartAgents, Phase::StartingAgents),
            Phase::StartingAgents if busy.agents_are_starting => return None,
            Phase::StartingAgents if self.mode == Mode::Injection => self.arm(now),
            Phase::StartingAgents if plan.target.selector.test().is_some() => Phase::AwaitingTest,
            Phase::StartingAgents => Phase::Baseline(Baseline::begin(plan, now)),
            Phase::Baseline(baseline) => {
                let healthy = baseline.advance(plan, now, seen)?;
                let cause = "the baseline was unhealthy, so nothing was injected";
                self.arm_unless(healthy.err().map(|why| format!("{cause}: {why}")), now)
            }
            Phase::AwaitingTest => self.arm_unless(suite::await_call(plan, now, seen)?.err(), now),

            Phase::FirstSweep | Phase::Arming if self.has_error => self.roll_back(now),
            Phase::FirstSweep if busy.is_following_up => return None,
            Phase::FirstSweep => Phase::Arming,
            Phase::Arming if busy.faults_are_starting && !must_stop && !is_time_up => {
                self.take_steps(now);
                return None;
            }
            Phase::Arming => {
                let took_ms = (self.attaching_took + (now - began)).as_secs_f64() * 1e3;
                let start = arms_first().then_some(Command::StartAgents);
                self.commands
                    .push(Command::Record(Event::Armed { took_ms }));
                self.commands.extend(start);
                Phase::Injecting
            }
            Phase::Injecting => {
                // An abort condition is left to run its window, since exited agents may be what it is for.
                let has_nothing_to_hit = busy.workload_has_ended && self.abort.is_none()
                    || suite::has_test_ended(run_state)
                    || idle::is_load_over(plan, run_state);
                let has_work_left = plan.is_reference() && !self.idleness.has_come(plan, now, seen);
                if !(must_stop
                    || is_time_up
                    || has_nothing_to_hit
                    || early::may_end(plan, now, seen) && !has_work_left)
                {
                    self.take_steps(now);
                    return None;
                }
                self.roll_back(now)
            }

            Phase::SwitchingOff { .. } if busy.is_following_up => return None,
            Phase::SwitchingOff { since, live } => {
                let next = Phase::Healing {
                    since: *since,
                    live: std::mem::take(live),
                };
                self.then(Command::ReleaseLease, next)
            }
            Phase::Healing { .. } if busy.faults_are_healing => return None,
            Phase::Healing { .. } if self.has_prepared_server => {
                self.has_prepared_server = false;
                self.commands.push(Command::Start(Job::RestoreServer));
                return None;
            }
            Phase::Healing { since, live } => {
                let took_ms = (now - *since).as_secs_f64() * 1e3;
                let ended = live.drain(..).map(|fault| Event::FaultEnded { fault });
                self.commands.push(Command::Disarm);
                (self.commands).extend(
                    ended
                        .chain([Event::RolledBack { took_ms }])
                        .map(Command::Record),
                );
                if self.has_error {
                    Phase::Over
                } else {
                    self.run_rollback()
                }
            }
            Phase::RollbackCommand if self.mode == Mode::Injection => Phase::AwaitingCommand,
            Phase::RollbackCommand if self.armed_at.is_some() => match run_state.suite {
                Some(_) => Phase::AwaitingPytest,
                // A server recovers with its next request, and the load may have sent its last.
                None if plan.load.is_some() && plan.compare.is_some() => {
                    Phase::Finishing(Finish::begin(plan, now, run_state, false))
                }
                None => Phase::Settling(Settle::begin(plan, now)),
            },
            Phase::RollbackCommand => self.take_last_samples(now),

            Phase::AwaitingCommand => {
                let is_over =
                    must_leave || busy.workload_has_ended || !plan.target.selector.is_started();
                is_over.then(|| self.take_last_samples(now))?
            }
            Phase::AwaitingPytest => {
                if !must_leave && let Err(why) = suite::await_end(plan, now, seen)? {
                    self.commands
                        .push(Command::Record(Event::Unfinished { why }));
                }
                self.take_last_samples(now)
            }
            Phase::Settling(settle) => {
                if !must_leave && let Some(wait) = settle.advance(plan, now, seen) {
                    self.commands.extend(wait.job.map(Command::Start));
                    return None;
                }
                Phase::Finishing(Finish::begin(plan, now, run_state, self.runs_twice))
            }
            Phase::Finishing(finish) => {
                // After an abort, the data shows only work that was cut short.
                let may_wait = !must_leave && run_state.aborted.is_none();
                if may_wait && let Some(commands) = finish.advance(plan, now, seen) {
                    self.commands.extend(commands);
                    return None;
                }
                let recovered = settle::is_well(plan, seen);
                self.commands
                    .push(Command::Record(Event::Settled { recovered }));
                self.take_last_samples(now)
            }

            Phase::LastSamples { since } if busy.is_collecting => {
                (must_leave && now > *since + PATIENCE_WHEN_LEAVING).then_some(())?;
                let text =
                    "the run was ended before the database had answered its last queries".into();
                self.commands.push(Command::Record(Event::Doubt { text }));
                self.stop_agents()
            }
            Phase::LastSamples { .. } => {
                let patience = settle::time_between_writes(plan, busy, must_leave);
                self.then(
                    Command::Start(Job::LastQueries(patience)),
                    Phase::LastQueries,
                )
            }
            Phase::LastQueries
                if !must_leave
                    && run_state.unfinished.is_none()
                    && run_state.aborted.is_none()
                    && plan.expect.command.is_some() =>
            {
                self.then(Command::Start(Job::CheckCommand), Phase::CheckCommand)
            }
            Phase::LastQueries | Phase::CheckCommand => self.then(
                Command::Start(Job::LookUpWrites { late: false }),
                Phase::LookingUpWrites,
            ),
            Phase::LookingUpWrites => self.stop_agents(),
            Phase::StoppingAgents => self.then(Command::FinishOutput, Phase::ReadingOutput),
            Phase::ReadingOutput if busy.is_collecting => return None,
            Phase::ReadingOutput if plan.compare.is_some() || plan.has_hooks() => {
                self.then(Command::Start(Job::Trace), Phase::Tracing)
            }
            Phase::ReadingOutput | Phase::Tracing
                if self.armed_at.is_some() && run_state.interrupted.is_none() =>
            {
                self.then(
                    Command::Start(Job::LookUpWrites { late: true }),
                    Phase::LookingUpLateWrites,
                )
            }
            Phase::ReadingOutput | Phase::Tracing | Phase::LookingUpLateWrites => Phase::Over,
            Phase::Over => return None,
        })
    }

    fn then(&mut self, command: Command, next: Phase) -> Phase {
        self.commands.push(command);
        next
    }

    fn arm_unless(&mut self, doubt: Option<String>, now: Duration) -> Phase {
        let Some(text) = doubt else {
            return self.arm(now);
        };
        self.commands.push(Command::Record(Event::Doubt { text }));
        self.run_rollback()
    }

    fn arm(&mut self, now: Duration) -> Phase {
        self.has_prepared_server = self.plan.faults.iter().any(|it| it.kind.prepares_server());
        match self.has_prepared_server {
            true => self.then(Command::Start(Job::PrepareServer), Phase::PreparingServer),
            false => self.take_lease(now),
        }
    }

    fn take_lease(&mut self, now: Duration) -> Phase {
        self.armed_at = Some(now);
        self.commands.push(Command::TakeLease);
        self.take_steps(now);
        Phase::FirstSweep
    }

    fn take_steps(&mut self, now: Duration) {
        let began = self.armed_at.unwrap_or(now);
        for step in self.schedule.take_due(now - began) {
            match step {
                Step::Start(fault) => self
                    .commands
                    .push(Command::Record(Event::FaultStarted { fault })),
                Step::On {
                    fault,
                    until,
                    round,
                } => {
                    let planned = &self.plan.faults[fault];
                    let (armed, until) = (began + self.schedule.armed_at(fault), began + until);
                    self.commands.push(Command::Arm {
                        fault,
                        armed,
                        until,
                        round,
                    });
                    let fires_now = planned.is_timed_act() && planned.kind.lasts();
                    self.commands
                        .extend(fires_now.then_some(Command::Fire { fault, round }));
                }
                Step::Sweep { fault, round } => self.commands.push(Command::Fire { fault, round }),
                Step::Off(fault) => self.commands.push(Command::Heal(fault)),
                Step::End(fault) => self.commands.extend([
                    Command::End(fault),
                    Command::Record(Event::FaultEnded { fault }),
                ]),
            }
        }
    }

    fn roll_back(&mut self, since: Duration) -> Phase {
        self.raise(Urgency::RollBack);
        let live = self.schedule.cancel();
        self.then(Command::HealAll, Phase::SwitchingOff { since, live })
    }

    fn run_rollback(&mut self) -> Phase {
        self.then(Command::Start(Job::RollbackCommand), Phase::RollbackCommand)
    }

    fn take_last_samples(&mut self, since: Duration) -> Phase {
        self.commands.push(Command::ReadTotals);
        match self.armed_at {
            Some(_) => self.then(Command::FinishSampling, Phase::LastSamples { since }),
            None => self.stop_agents(),
        }
    }

    fn stop_agents(&mut self) -> Phase {
        self.raise(Urgency::Leave);
        self.then(Command::Start(Job::StopAgents), Phase::StoppingAgents)
    }

    fn weigh_abort(&mut self, now: Duration, count: Headcount, run_state: &RunState) {
        let is_armed = matches!(
            self.phase,
            Phase::FirstSweep | Phase::Arming | Phase::Injecting | Phase::SwitchingOff { .. }
        );
        let Some(abort) = self.abort.as_mut().filter(|_| is_armed) else {
            return;
        };
        let change = abort.update(headcount(count, run_state), now);
        self.commands
            .extend(change.map(|holds| Command::Record(Event::AbortCondition { holds })));
        if abort.due().is_some_and(|due| due <= now) && self.urgency == Urgency::None {
            let reason = abort.reason();
            self.stop(Urgency::RollBack, Event::Aborted { reason });
        }
    }

    fn stop(&mut self, urgency: Urgency, why: Event) {
        self.raise(urgency);
        self.commands.push(Command::Record(why));
    }

    fn raise(&mut self, urgency: Urgency) {
        self.urgency = self.urgency.max(urgency);
    }
}

/// `[health]` speaks for every agent at once.
pub fn headcount(watched: Headcount, run_state: &RunState) -> Headcount {
    let (all, mut count) = (
        (watched.healthy + watched.unhealthy + watched.unknown).max(1),
        Headcount::default(),
    );
    match run_state.health_passes {
        _ if run_state.plan.health.is_none() => return watched,
        None => count.unknown = all,
        Some(true) => count.healthy = all,
        Some(false) => count.unhealthy = all,
    }
    count
}
