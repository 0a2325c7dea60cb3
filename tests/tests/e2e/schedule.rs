//! When faults land: `at`, `for`, `every`, `hold`, the baseline, and several faults in one run.

use std::time::{Duration, Instant};

use pgchaos_tests::*;

/// An event is stamped when it is written, which on a busy host is after what it tells of. So
/// lower bounds count from `started`, which precedes everything.
#[track_caller]
fn assert_not_before(run: &mut Run, event: &serde_json::Value, seconds: f64) {
    let elapsed = seconds_between(&run.wait_for(Event::Started), event);
    assert!(elapsed >= seconds, "after only {elapsed} s: {event}");
}

#[test]
fn at_counts_from_the_end_of_the_baseline() {
    let scene = Scene::create();
    let connection = scene.connect();
    let mut run =
        scene.run("baseline = '1s'\nduration = '60s'\n[[fault]]\nkind = 'reset'\nat = '1s'");
    assert_eq!(connection.read(), RESET);
    let (armed, hit) = (run.wait_for(Event::Armed), run.wait_for(Event::Hit));
    assert_not_before(&mut run, &armed, 1.0);
    assert_not_before(&mut run, &hit, 2.0);
}

#[test]
fn for_ends_a_fault_while_the_run_goes_on() {
    let scene = Scene::create();
    let _worker = Worker::start(&scene.cgroup, scene.postgres.address(), "");
    scene.postgres.wait_for_clients(1);
    let mut run = scene.run("duration = '60s'\n[[fault]]\nkind = 'blackhole'\nfor = '1s'");
    run.wait_for(Event::Hit);
    let ended = run.wait_for(Event::FaultEnded);
    assert_not_before(&mut run, &ended, 1.0);
    scene.connect().assert_works();
    run.interrupt().first(Event::Interrupted);
}

#[test]
fn a_fault_outlasts_its_first_lease() {
    let scene = Scene::create();
    let connection = scene.connect();
    let began = Instant::now();
    let _run = scene.inject("blackhole --for 5s");
    connection.assert_works();
    assert!(began.elapsed() >= Duration::from_secs(5));
}

#[test]
fn every_sweeps_again_until_times_is_spent() {
    let scene = Scene::create();
    let flags = "--backoff 10ms";
    let _worker = Worker::start(&scene.cgroup, scene.postgres.address(), flags);
    scene.postgres.wait_for_clients(1);
    let mut run = scene.inject("reset --every 500ms --times 3 --for 4s");
    let third = run.wait_for_with(Event::Hit, "firing", 3);
    assert_not_before(&mut run, &third, 1.0);
    let hits = run.finish().exits(0).all(Event::Hit);
    assert_eq!(hits.last().unwrap()["firing"], 3);
}

#[test]
fn hold_lifts_a_firing_before_the_fault_ends() {
    let scene = Scene::create();
    let connection = scene.connect();
    let began = Instant::now();
    let run = scene.inject("blackhole --hold 2s --for 10m");
    connection.assert_works();
    assert!(began.elapsed() >= Duration::from_secs(2));
    assert_eq!(run.interrupt().all(Event::Hit).len(), 1);
}

#[test]
fn every_with_hold_pulses() {
    let scene = Scene::create();
    let mut run = scene.inject("refuse --every 1s --hold 500ms");
    let is_refused = || scene.agent.visit(scene.postgres.address()) == REFUSED;
    for _ in 0..2 {
        eventually("a pulse begins", is_refused);
        eventually("the pulse ends", || !is_refused());
    }
    run.wait_for_with(Event::Hit, "firing", 2);
}

#[test]
fn two_faults_at_once() {
    let scene = Scene::create();
    let connection = scene.connect();
    let mut run =
        scene.run("duration = '60s'\n[[fault]]\nkind = 'reset'\n[[fault]]\nkind = 'refuse'");
    assert_eq!(connection.read(), RESET);
    assert_eq!(scene.agent.visit(scene.postgres.address()), REFUSED);
    assert_eq!(run.wait_for_with(Event::Hit, "fault", 0)["kind"], "reset");
    assert_eq!(run.wait_for_with(Event::Hit, "fault", 1)["kind"], "refuse");
}

#[test]
fn a_reset_gets_through_a_blackhole_that_began_earlier() {
    let scene = Scene::create();
    let connection = scene.connect();
    let mut run = scene.run(
        "duration = '60s'
         [[fault]]
         kind = 'blackhole'
         [[fault]]
         kind = 'reset'
         at = '2s'",
    );
    assert_eq!(connection.query("insert into notes values (1)"), RESET);
    run.wait_for_with(Event::Hit, "kind", "reset");
    run.interrupt();
    scene.postgres.wait_for_end_of(&connection);
    assert_eq!(scene.notes(), 0);
}

#[test]
fn two_faults_in_sequence() {
    let scene = Scene::create();
    let mut run = scene.run(
        "duration = '60s'
         [[fault]]
         kind = 'refuse'
         for = '2s'
         [[fault]]
         kind = 'blackhole'
         at = '2s'",
    );
    let server = scene.postgres.address();
    assert_eq!(scene.agent.visit(server), REFUSED);
    run.wait_for_with(Event::FaultEnded, "fault", 0);
    run.wait_for_with(Event::FaultStarted, "fault", 1);
    let attempt = scene.agent.connect_within(server, A_WHILE);
    assert_eq!(attempt.err(), Some(Failure::Silence));
}
