use HealthState::*;
use chaos_ebpf::DATABASE;

use super::*;

fn opened(existing: bool) -> Activity {
    Activity::Opened {
        existing,
        client: "127.0.0.1:1".parse().unwrap(),
        server: "127.0.0.1:2".parse().unwrap(),
    }
}

/// The state of an agent with an open connection, after activities at these milliseconds.
fn after(activities: &[(u64, Activity)]) -> HealthState {
    let mut health = HealthTracker::default();
    health.join(0, true);
    health.note(0, DATABASE, opened(true), Duration::ZERO);
    for &(at, what) in activities {
        health.note(0, DATABASE, what, Duration::from_millis(at));
    }
    health.agents[&0].state()
}

#[test]
fn a_busy_agent_is_unhealthy_until_it_is_answered_and_a_handshake_is_no_answer() {
    let (hit, reconnect) = (
        (
            1,
            Activity::Struck {
                busy: true,
                awaiting: true,
            },
        ),
        (2, opened(false)),
    );
    assert_eq!(after(&[hit, reconnect]), Unhealthy);
    assert_eq!(after(&[hit, reconnect, (3, Activity::Answered)]), Healthy);
}

#[test]
fn an_idle_agent_is_unknown_until_it_tries() {
    let hit = (
        1,
        Activity::Struck {
            busy: false,
            awaiting: false,
        },
    );
    assert_eq!(
        after(&[hit, (2, Activity::Closed), (3, Activity::Released)]),
        Unknown
    );
    assert_eq!(after(&[hit, (900, Activity::Released)]), Unhealthy);
    assert_eq!(after(&[hit, (900, Activity::Tried)]), Unhealthy);
}

#[test]
fn only_the_service_that_was_hit_tells_how_the_agent_fares() {
    const LLM: ServiceId = 1;
    let mut health = HealthTracker::default();
    health.join(0, true);
    let mut note = |service, what| health.note(0, service, what, Duration::ZERO);
    let hit = Activity::Struck {
        busy: false,
        awaiting: false,
    };
    assert_eq!(note(LLM, hit), Some(Unknown));
    assert_eq!(note(DATABASE, Activity::Tried), None);
    assert_eq!(note(LLM, opened(false)), Some(Unhealthy));
    assert_eq!(note(DATABASE, Activity::Answered), None);
    assert_eq!(note(LLM, Activity::Answered), Some(Healthy));
}

#[test]
fn an_agent_that_never_gets_in_is_unhealthy() {
    let mut health = HealthTracker::default();
    health.join(0, true);
    health.note(0, DATABASE, opened(false), Duration::ZERO);
    assert_eq!(
        health.note(0, DATABASE, Activity::Closed, Duration::ZERO),
        Some(Unhealthy)
    );
}

#[test]
fn a_newcomer_takes_an_exited_agents_place() {
    let mut health = HealthTracker::default();
    health.join(0, true);
    health.exit(0);
    assert_eq!(health.join(1, true), Some(0));
    assert_eq!(
        health.count(),
        Headcount {
            healthy: 0,
            unhealthy: 1,
            unknown: 0
        }
    );
    health.note(1, DATABASE, Activity::Answered, Duration::ZERO);
    assert_eq!(
        health.count(),
        Headcount {
            healthy: 1,
            unhealthy: 0,
            unknown: 0
        }
    );
}
