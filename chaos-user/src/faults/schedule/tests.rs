use super::*;
use crate::experiment::{Connections, Direction, Kind, Trigger};

const BLACKHOLE: Kind = Kind::Blackhole {
    direction: Direction::Both,
};

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn fault(kind: Kind, at: u64, lasts: u64) -> Fault {
    Fault {
        kind,
        name: None,
        after: None,
        service: crate::experiment::database(),
        at: seconds(at),
        lasts: seconds(lasts),
        every: None,
        hold: None,
        times: None,
        skip: 0,
        probability: 1.0,
        connections: Connections::All,
        trigger: Trigger::default(),
    }
}

fn every(interval: u64, mut fault: Fault) -> Fault {
    fault.every = Some(seconds(interval));
    fault
}

/// Plays the schedule through. A sweep hits something at the seconds that `hits` accepts.
fn play(faults: &[Fault], hits: impl Fn(u64) -> bool) -> Vec<(u64, Step)> {
    let mut schedule = Schedule::new(faults, seconds(30));
    let mut played = Vec::new();
    let mut now = Duration::ZERO;
    while let Some(due) = schedule.next_due() {
        now = now.max(due);
        for step in schedule.take_due(now) {
            if let Step::Sweep { fault, .. } = step
                && hits(now.as_secs())
            {
                schedule.firing(fault, 0);
            }
            played.push((now.as_secs(), step));
        }
    }
    played
}

fn sweeps(fault: Fault, hits: impl Fn(u64) -> bool) -> Vec<u64> {
    let swept = |(at, step)| matches!(step, Step::Sweep { .. }).then_some(at);
    play(&[fault], hits).into_iter().filter_map(swept).collect()
}

#[test]
fn a_reset_sweeps_once_or_at_each_interval_short_of_its_end() {
    assert_eq!(sweeps(fault(Kind::Reset, 2, 9), |_| true), [2]);
    let repeating = every(3, fault(Kind::Reset, 2, 9));
    assert_eq!(sweeps(repeating, |_| true), [2, 5, 8]);
}

#[test]
fn skip_and_times_count_sweeps_and_an_empty_one_is_no_firing() {
    let mut fault = every(1, fault(Kind::Reset, 0, 20));
    (fault.skip, fault.times) = (2, Some(2));
    assert_eq!(sweeps(fault.clone(), |_| true), [2, 3]);
    assert_eq!(sweeps(fault, |at| at != 3), [2, 3, 4]);
}

#[test]
fn a_pulse_lasts_its_hold_and_never_past_the_faults_end() {
    let mut pulsed = every(4, fault(BLACKHOLE, 1, 5));
    pulsed.hold = Some(seconds(2));
    let on = |until, round| Step::On {
        fault: 0,
        until: seconds(until),
        round,
    };
    assert_eq!(
        play(&[pulsed], |_| true),
        [
            (1, Step::Start(0)),
            (1, on(3, 0)),
            (3, Step::Off(0)),
            (5, on(6, 1)),
            (6, Step::Off(0)),
            (6, Step::End(0))
        ]
    );
}

#[test]
fn a_refuse_is_live_before_the_sweep_of_the_same_instant() {
    let faults = [Kind::Reset, Kind::Refuse].map(|kind| fault(kind, 0, 5));
    let played = play(&faults, |_| true);
    let position = |is: fn(&Step) -> bool| played.iter().position(|(_, step)| is(step)).unwrap();
    let live = position(|step| matches!(step, Step::On { fault: 1, .. }));
    assert!(live < position(|step| matches!(step, Step::Sweep { .. })));
}

#[test]
fn missed_sweeps_are_not_made_up() {
    let mut schedule = Schedule::new(&[every(1, fault(Kind::Reset, 0, 20))], seconds(30));
    schedule.take_due(seconds(0));
    let late = schedule.take_due(seconds(5));
    assert_eq!(late, [Step::Sweep { fault: 0, round: 5 }]);
}

#[test]
fn cancelling_names_only_the_faults_under_way() {
    let faults = [(0, 1), (0, 9), (8, 1)].map(|(at, lasts)| fault(BLACKHOLE, at, lasts));
    let mut schedule = Schedule::new(&faults, seconds(30));
    schedule.take_due(seconds(2));
    assert_eq!(schedule.cancel(), [1]);
    assert_eq!(schedule.next_due(), None);
}

#[test]
fn a_follower_counts_from_its_leaders_first_firing_and_ends_with_the_run() {
    let mut faults = [every(2, fault(Kind::Reset, 0, 9)), fault(BLACKHOLE, 1, 29)];
    (faults[0].name, faults[1].after) = (Some("cut".into()), Some("cut".into()));
    let of_follower = |hits: fn(u64) -> bool| {
        let mut played = play(&faults, hits);
        played.retain(|(_, step)| matches!(step, Step::Start(1) | Step::End(1)));
        played
    };
    assert_eq!(
        of_follower(|at| at >= 4),
        [(5, Step::Start(1)), (30, Step::End(1))]
    );
    assert_eq!(of_follower(|_| false), []);
}
