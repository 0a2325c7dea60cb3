//! Each `when`, on a connection that was open before pgchaos started.

use std::thread;
use std::time::{Duration, Instant};

use pgchaos_tests::*;

const INSERT: &str = "insert into notes values (1)";

/// Counts once the backend is gone, so that nothing can be stored later.
#[track_caller]
fn stored_after(scene: &Scene, connection: &Connection) -> usize {
    scene.postgres.wait_for_end_of(connection);
    scene.notes()
}

#[test]
fn request() {
    let scene = Scene::create();
    let connection = scene.connect();
    let _run = scene.inject("reset --when request");
    connection.assert_silent();
    assert_eq!(connection.query(INSERT), RESET);
    assert_eq!(stored_after(&scene, &connection), 0);
}

#[test]
fn connect() {
    let scene = Scene::create();
    let open = scene.connect();
    let _run = scene.inject("reset --when connect");
    let attempt = scene
        .agent
        .connect_within(scene.postgres.address(), patience());
    assert_eq!(attempt.err(), RESET.err());
    open.assert_works();
}

#[test]
fn cancel() {
    let scene = Scene::create();
    let connection = scene.connect();
    let _run = scene.inject("reset --when cancel");
    connection.send("select pg_sleep(600)");
    let sleeps = || {
        scene
            .postgres
            .count("pg_stat_activity where wait_event = 'PgSleep'")
            == 1
    };
    eventually("the statement runs", sleeps);
    assert_eq!(connection.cancel(), RESET);
    connection.assert_silent();
    assert!(sleeps());
    scene.connect().assert_works();
}

#[test]
fn idle() {
    let scene = Scene::create();
    let connection = scene.connect();
    connection.query("begin").unwrap();
    let _run = scene.inject("reset --when idle");
    connection.query(INSERT).unwrap();
    connection.assert_silent();
    assert_eq!(connection.query("commit"), Ok(vec![]));
    assert_eq!(connection.read(), RESET);
    assert_eq!(stored_after(&scene, &connection), 1);
}

#[test]
fn before_statement() {
    let scene = Scene::create();
    let connection = scene.connect();
    let mut run = scene.inject("reset --when before-statement --sql insert");
    connection.assert_works();
    assert_eq!(connection.query(INSERT), RESET);
    assert_eq!(stored_after(&scene, &connection), 0);
    assert!(
        run.wait_for(Event::Hit)["statement"]
            .as_str()
            .unwrap()
            .contains("insert into notes")
    );
}

#[test]
fn in_flight() {
    let scene = Scene::create();
    let (connection, blocker) = (scene.connect(), scene.connect());
    blocker.query("begin; lock notes").unwrap();
    let _run = scene.inject("reset --when in-flight --sql insert");
    assert_eq!(connection.query(INSERT), RESET);
    eventually("the statement waits", || {
        scene.postgres.count("pg_locks where not granted") == 1
    });
    blocker.query("rollback").unwrap();
    assert_eq!(stored_after(&scene, &connection), 1);
}

#[test]
fn after_statement() {
    let scene = Scene::create();
    scene.postgres.sql("create sequence runs");
    let connection = scene.connect();
    let _run = scene.inject("reset --when after-statement --sql insert");
    connection.query("begin").unwrap();
    assert_eq!(
        connection.query("insert into notes values (nextval('runs'))"),
        RESET
    );
    assert_eq!(scene.postgres.count("runs where is_called"), 1);
    assert_eq!(stored_after(&scene, &connection), 0);
}

#[test]
fn in_transaction() {
    let scene = Scene::create();
    let (silent, hasty) = (scene.connect(), scene.connect());
    let _run = scene.inject("reset --when in-transaction");
    silent.assert_works();
    assert_eq!(silent.query("begin"), Ok(vec![]));
    assert_eq!(silent.read(), RESET);

    assert_eq!(hasty.query(&format!("begin; {INSERT}")), Ok(vec![]));
    assert_eq!(hasty.query("commit"), RESET);
    assert_eq!(stored_after(&scene, &hasty), 0);
}

#[test]
fn before_and_after_commit() {
    for (when, stored) in [("before-commit", 0), ("after-commit", 1)] {
        let scene = Scene::create();
        let connection = scene.connect();
        let _run = scene.inject(&format!("reset --when {when}"));
        connection.assert_works();
        connection.query("begin").unwrap();
        connection.query(INSERT).unwrap();
        assert_eq!(connection.query("commit"), RESET);
        assert_eq!(stored_after(&scene, &connection), stored);
    }
}

#[test]
fn a_lasting_kind_only_delays_the_commit_and_spares_other_connections() {
    let scene = Scene::create();
    let (connection, other) = (scene.connect(), scene.connect());
    let mut run = scene.inject("blackhole --when before-commit");
    connection.send(INSERT);
    run.wait_for(Event::Hit);
    connection.assert_silent();
    other.assert_works();
    assert_eq!(scene.notes(), 0);
    run.interrupt();
    assert_eq!(connection.read(), Ok(vec![]));
    assert_eq!(scene.notes(), 1);
}

#[test]
fn times_is_exact_when_many_connections_commit_at_once() {
    let scene = Scene::create();
    let agents: Vec<_> = (0..32).map(|_| Agent::start(&scene.cgroup)).collect();
    for _ in 0..5 {
        scene.postgres.sql("truncate notes");
        let connect = |agent: &Agent| agent.connect(scene.postgres.address());
        let connections: Vec<_> = agents.iter().map(connect).collect();
        let run = scene.inject("reset --when before-commit --skip 3 --times 7");
        let answers: Vec<_> = thread::scope(|scope| {
            let racers = connections
                .iter()
                .map(|racer| scope.spawn(|| racer.query(INSERT)));
            let racers: Vec<_> = racers.collect();
            racers
                .into_iter()
                .map(|racer| racer.join().unwrap())
                .collect()
        });
        assert_eq!(answers.iter().filter(|&answer| *answer == RESET).count(), 7);
        assert_eq!(scene.notes(), agents.len() - 7);
        assert_eq!(run.interrupt().all(Event::Hit).len(), 7);
    }
}

#[test]
fn a_match_just_after_a_hold_has_lifted_is_held_too() {
    const HOLD: Duration = Duration::from_millis(40);
    let scene = Scene::create();
    let connection = scene.connect();
    let run = scene.inject("stall --when after-statement --sql slow --hold 40ms");
    for round in 0..20 {
        let began = Instant::now();
        connection.query("select 'slow'").unwrap();
        assert!(began.elapsed() >= HOLD * 3 / 4, "round {round}");
    }
    assert_eq!(run.interrupt().all(Event::Hit).len(), 20);
}
