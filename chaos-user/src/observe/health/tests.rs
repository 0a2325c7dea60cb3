use HealthState::*;
use chaos_ebpf::DATABASE;

use super::*;

fn opened(existing: bool) -> Activity {
    Activity::Opened {
        existing,
        ends: crate::history::Ends::Tcp {
            client: "127.0.0.1:1".parse().unwrap(),
            server: "127.0.0.1:2".parse().unwrap(),
        },
    }
}

fn struck(busy: bool) -> Activity {
    let awaiting = busy;
    Activity::Struck { busy, awaiting }
}

fn one_agent() -> HealthTracker {
    let mut health = HealthTracker::default();
    health.join(0, true);
    health
}

/// The state of an agent with an open connection, after activities at these milliseconds.
fn after(activities: &[(u64, Activity)]) -> HealthState {
    let mut health = one_agent();
    health.note(0, DATABASE, &opened(true), Duration::ZERO);
    for (at, what) in activities {
        health.note(0, DATABASE, what, Duration::from_millis(*at));
    }
    health.agents[&0].state()
}

#[test]
fn a_busy_agent_is_unhealthy_until_it_is_answered_and_a_handshake_is_no_answer() {
    let course = [
        (1, struck(true)),
        (2, opened(false)),
        (3, Activity::Answered),
    ];
    assert_eq!(after(&course[..2]), Unhealthy);
    assert_eq!(after(&course), Healthy);
}

#[test]
fn an_idle_agent_is_unknown_until_it_tries() {
    let hit = || (1, struck(false));
    let tidied_up = [hit(), (2, Activity::Closed), (3, Activity::Released)];
    assert_eq!(after(&tidied_up), Unknown);
    assert_eq!(after(&[hit(), (900, Activity::Released)]), Unhealthy);
    assert_eq!(after(&[hit(), (900, Activity::Tried)]), Unhealthy);
}

#[test]
fn only_the_service_that_was_hit_tells_how_the_agent_fares() {
    const LLM: ServiceId = 1;
    let mut health = one_agent();
    let mut note = |service, what| health.note(0, service, &what, Duration::ZERO);
    assert_eq!(note(LLM, struck(false)), Some(Unknown));
    assert_eq!(note(DATABASE, Activity::Tried), None);
    assert_eq!(note(LLM, opened(false)), Some(Unhealthy));
    assert_eq!(note(DATABASE, Activity::Answered), None);
    assert_eq!(note(LLM, Activity::Answered), Some(Healthy));
}

#[test]
fn an_agent_that_never_gets_in_is_unhealthy() {
    let mut health = one_agent();
    let mut note = |what| health.note(0, DATABASE, &what, Duration::ZERO);
    note(opened(false));
    assert_eq!(note(Activity::Closed), Some(Unhealthy));
}

#[test]
fn a_newcomer_takes_an_exited_agents_place() {
    let mut health = one_agent();
    let counts = |it: Headcount| (it.healthy, it.unhealthy, it.unknown);
    health.exit(0);
    assert_eq!(health.join(1, true), Some(0));
    assert_eq!(counts(health.count()), (0, 1, 0));
    health.note(1, DATABASE, &Activity::Answered, Duration::ZERO);
    assert_eq!(counts(health.count()), (1, 0, 0));
}
