//! The wait for the work's end, on the virtual clock.

use std::time::Duration;

use super::tests::Virtual;
use super::{Command, Job};
use crate::history::{Comparison, Course, Difference, DifferenceKind, Event, Work};

const COMPARED: &str = "target.command = ['true']\ncompare = {}";
const CUT: &str = "[[fault]]\nkind = 'reset'\nwhen = 'request'";

fn of(work: Work, is_repeatable: bool) -> Virtual {
    let mut run = Virtual::with(&[COMPARED, CUT]);
    let course = Course {
        work,
        is_repeatable,
        lasts: 1.0,
        longest_pause: 0.5,
    };
    run.record(Event::References { course });
    run
}

fn exit(run: &mut Virtual, code: i32) {
    run.record(Event::AgentExited {
        agent: "agent-1".into(),
        code: Some(code),
        signal: None,
        stopped: false,
        killed: false,
        detached: false,
    });
    run.busy.workload_has_ended = true;
}

/// Samples the data each second up to `until`. It has changed at the seconds that `changes` picks.
fn sample(run: &mut Virtual, until: u64, changes: impl Fn(u64) -> bool) {
    for second in run.now.as_secs() + 1..=until {
        let changed = Vec::from_iter(changes(second).then(|| "jobs".to_owned()));
        run.until(second).record(Event::Data { changed });
    }
}

fn times(run: &Virtual, job: Job) -> Vec<f64> {
    run.times(|it| *it == Command::Start(job))
}

#[test]
fn only_a_repeatable_script_that_failed_is_run_again_and_only_once() {
    for (is_repeatable, code, runs_again) in [(true, 1, 1), (true, 0, 0), (false, 1, 0)] {
        let mut run = of(Work::Script, is_repeatable);
        exit(run.until(2), code);
        run.end();
        let again = run.times(|it| matches!(it, Command::RunAgain { .. }));
        assert_eq!(
            (again.len(), times(&run, Job::Compare)),
            (runs_again, vec![2.0])
        );
    }
}

#[test]
fn work_that_never_ends_is_not_compared() {
    for (work, why) in [
        (Work::Script, "had not ended"),
        (Work::Worker, "jobs kept changing"),
    ] {
        let mut run = of(work, true);
        sample(&mut run, 60, |_| true);
        run.end();
        assert!(times(&run, Job::Compare).is_empty());
        assert!(run.run_state.unfinished.is_some_and(|it| it.contains(why)));
    }
}

fn worker_whose_data_differs() -> Virtual {
    let mut run = of(Work::Worker, false);
    let claimed = Difference {
        kind: DifferenceKind::Claimed,
        table: None,
        count: 1,
        fields: Vec::new(),
        rows: Vec::new(),
        ignore: Vec::new(),
        is_excused: false,
    };
    let comparison = Comparison {
        differences: vec![claimed],
        ..Comparison::default()
    };
    run.record(Event::Compared { comparison });
    run
}

#[test]
fn a_worker_whose_data_differs_has_its_leases_expired_and_is_compared_again() {
    let mut run = worker_whose_data_differs();
    sample(&mut run, 40, |second| second <= 12 || second == 16);
    assert_eq!(times(&run, Job::Compare), [14.0, 18.0]);
    assert_eq!(times(&run, Job::ExpireLeases), [15.0, 19.0]);
    assert_eq!(run.run_state.settled, Some(26.0));
}

#[test]
fn a_worker_that_has_paused_gets_twice_the_time_even_once_it_wakes() {
    for (pause, ends) in [(0..0, 26.0), (17..25, 36.0)] {
        let mut run = worker_whose_data_differs();
        for second in 1..=40 {
            sample(&mut run, second, |second| second <= 12 || second == 16);
            let sent = Vec::from_iter((!pause.contains(&second)).then(|| "agent-1".into()));
            let waiting = Vec::new();
            run.record(Event::AgentsActive { sent, waiting });
        }
        assert_eq!(run.run_state.settled, Some(ends));
    }
}

#[test]
fn a_quiet_reference_is_a_worker_at_once_only_if_it_polls() {
    for (polls, ends) in [(true, 5.0), (false, 10.0)] {
        let mut run = Virtual::with(&["end_early = true", COMPARED]);
        run.busy.quiet_for = Some(Duration::from_secs(3));
        for second in 1..=12 {
            sample(&mut run, second, |second| second <= 2);
            run.busy.empty_runs += u64::from(polls || second == 3);
        }
        assert_eq!(run.run_state.rolled_back, Some(ends));
    }
}
