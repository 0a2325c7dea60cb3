use std::time::Duration;

use serde_json::json;

use super::*;
use crate::checks::judge;
use crate::experiment::{Draft, Overrides};
use crate::history::{Record, Verdict};
use crate::kernel::Activity as Traffic;
use crate::observe::HealthTracker;

const RESET: &str = "[[fault]]\nkind = 'reset'\nevery = '4s'";
const ABORT: &str = "abort = { condition = 'healthy_agents < 50%', window = '3s' }";
const HIT: Traffic = Traffic::Struck {
    busy: true,
    awaiting: true,
};

/// A run with one agent, on a virtual clock. Commands take no time, and faults hit nothing.
pub(super) struct Virtual {
    state: StateMachine<'static>,
    pub(super) run_state: RunState,
    health: HealthTracker,
    pub(super) busy: Busy,
    pub(super) now: Duration,
    done: Vec<(f64, Command)>,
}

impl Virtual {
    fn of(tables: &[&str]) -> Self {
        Self::with(&[&["target.pid = 7"], tables].concat())
    }

    /// `tables` name the target too.
    pub(super) fn with(tables: &[&str]) -> Self {
        let text = format!("name = 't'\nduration = '10s'\n{}", tables.join("\n"));
        let draft = Draft::parse(&text, "t.toml", ".").unwrap();
        let mut overrides = Overrides::default();
        overrides.is_for_exploring = true;
        let plan = Box::leak(Box::new(draft.plan(&overrides).unwrap()));
        let first = json!({ "event": "started", "format": 1, "run": "", "version": "", "kernel": "", "seed": 1, "plan": plan, "time": "", "at": 0 });
        let mut health = HealthTracker::default();
        health.join(0, false);
        Self {
            run_state: RunState::begin(&serde_json::from_value(first).unwrap()).unwrap(),
            state: StateMachine::new(plan, Mode::Experiment, Duration::ZERO, false),
            health,
            busy: Busy::default(),
            now: Duration::ZERO,
            done: Vec::new(),
        }
    }

    pub(super) fn record(&mut self, event: Event) {
        let (at, time) = (self.now.as_secs_f64(), String::new());
        self.run_state.take(Record { event, at, time });
    }

    /// Whether it gave any command.
    fn give(&mut self, input: Input) -> bool {
        let seen = Observed {
            run_state: &self.run_state,
            health: &self.health,
            busy: self.busy,
        };
        let (at, commands) = (
            self.now.as_secs_f64(),
            self.state.step(self.now, input, seen),
        );
        for command in &commands {
            match command.clone() {
                Command::Record(event) => self.record(event),
                Command::RunAgain { .. } => self.record(Event::RunningAgain),
                _ => {}
            }
            self.done.push((at, command.clone()));
        }
        !commands.is_empty()
    }

    pub(super) fn until(&mut self, seconds: u64) -> &mut Self {
        let end = Duration::from_secs(seconds);
        while self.now < end {
            while self.give(Input::Tick) {}
            self.now = self.state.next_due().map_or(end, |due| due.min(end));
        }
        self
    }

    fn agent(&mut self, what: Traffic) -> &mut Self {
        self.health.note(0, chaos_ebpf::DATABASE, &what, self.now);
        self.give(Input::Headcount(self.health.count()));
        self
    }

    pub(super) fn times(&self, fits: impl Fn(&Command) -> bool) -> Vec<f64> {
        let fitting = self.done.iter().filter(|(_, command)| fits(command));
        fitting.map(|&(at, _)| at).collect()
    }

    /// Runs to its end, and gives when it was rolled back and when it had settled.
    pub(super) fn end(&mut self) -> (Option<f64>, Option<f64>) {
        assert!(self.until(1000).state.is_over());
        (self.run_state.rolled_back, self.run_state.settled)
    }
}

#[test]
fn a_fault_that_never_fires_runs_its_course_and_is_inconclusive() {
    let mut run = Virtual::of(&["baseline = '2s'", RESET]);
    assert_eq!(run.end(), (Some(12.0), Some(12.0)));
    assert_eq!(
        run.times(|it| matches!(it, Command::Fire { .. })),
        [2.0, 6.0, 10.0]
    );
    assert_eq!(judge(&run.run_state).verdict, Verdict::Inconclusive);
}

#[test]
fn the_abort_window_runs_from_its_last_break_however_brief() {
    let mut run = Virtual::of(&[ABORT, "settle = '0s'", RESET]);
    run.until(1)
        .agent(HIT)
        .until(3)
        .agent(Traffic::Answered)
        .agent(HIT);
    assert_eq!(run.end().0, Some(6.0));
    assert_eq!(judge(&run.run_state).verdict, Verdict::Aborted);
}

#[test]
fn settling_ends_with_the_recovery_or_else_with_the_longer_of_its_limits() {
    let settled = |limit, recovery: Option<u64>| {
        let mut run = Virtual::of(&["settle = '5s'", limit, RESET]);
        run.until(1).agent(HIT);
        recovery.map(|at| run.until(at).agent(Traffic::Answered));
        run.end().1.unwrap()
    };
    let slow = "expect.recover_within = '20s'";
    assert_eq!(
        [
            settled("", Some(13)),
            settled("", None),
            settled(slow, None)
        ],
        [13.0, 15.0, 31.0]
    );
}

#[test]
fn a_lapsed_lease_ends_the_faults_and_a_signal_the_settling_too() {
    for (input, settled) in [
        (
            Input::LeaseLapsed {
                guardian_stepped_in: true,
            },
            13.0,
        ),
        (Input::Signal("SIGINT"), 3.0),
    ] {
        let mut run = Virtual::of(&[RESET]);
        run.until(3).agent(HIT).give(input);
        assert_eq!(run.end(), (Some(3.0), Some(settled)));
        assert_eq!(judge(&run.run_state).verdict, Verdict::Inconclusive);
    }
}

#[test]
fn nothing_is_armed_after_a_signal_or_an_unhealthy_baseline() {
    let [mut signalled, mut unhealthy] = [(); 2].map(|()| Virtual::of(&["baseline = '2s'", RESET]));
    signalled.until(1).give(Input::Signal("SIGTERM"));
    unhealthy.until(1).agent(HIT);
    for mut run in [signalled, unhealthy] {
        assert_eq!(run.end(), (None, None));
        assert_eq!(run.times(|it| *it == Command::TakeLease), [0.0; 0]);
    }
}

#[test]
fn after_an_error_the_lease_is_kept_until_each_held_connection_is_ended() {
    let mut run = Virtual::of(&[RESET]);
    run.until(1).busy.is_following_up = true;
    run.give(Input::Error);
    run.until(2).busy.is_following_up = false;
    assert_eq!(run.end(), (Some(2.0), None));
    assert_eq!(
        run.times(|it| matches!(it, Command::HealAll | Command::ReleaseLease)),
        [1.0, 2.0]
    );
}
