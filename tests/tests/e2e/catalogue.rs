//! What each built-in experiment on the database does to the agent and to the server.

use std::time::{Duration, Instant};

use pgchaos_tests::*;
use serde_json::Value;

const INSERT: &str = "insert into notes values (1)";

/// Returns once it is armed.
#[track_caller]
fn run(scene: &Scene, name: &str) -> Run {
    let (cgroup, port) = (&scene.cgroup, scene.postgres.port);
    let line = format!("run {name} --cgroup {cgroup} --port {port} --seed 7 --json --out out");
    scene.pgchaos.call(&line).start().armed()
}

fn time_of_a_query(connection: &Connection) -> Duration {
    let began = Instant::now();
    connection.assert_works();
    began.elapsed()
}

#[test]
fn each_entry_is_listed_with_a_hypothesis_an_abort_condition_and_an_expiry() {
    let pgchaos = Pgchaos::create();
    let list = |flag: &str| {
        pgchaos
            .call(&format!("list {flag}"))
            .finish()
            .exits(0)
            .stdout()
    };
    let (entries, lines) = (
        serde_json::from_str::<Vec<Value>>(&list("--json")).unwrap(),
        list(""),
    );
    assert_eq!(entries.len(), 24);
    assert_eq!(lines.lines().count(), entries.len());
    for (entry, line) in entries.iter().zip(lines.lines()) {
        let [name, hypothesis, file] =
            ["name", "hypothesis", "file"].map(|key| entry[key].as_str().unwrap());
        assert!(line.starts_with(name) && line.ends_with(hypothesis) && !hypothesis.is_empty());
        assert!(
            file.contains("\n[abort]\n") && file.contains("\nduration = "),
            "{name}"
        );
    }
}

#[test]
fn postgres_connection_kill_resets_busy_and_idle_connections_and_lets_new_ones_in() {
    let scene = Scene::create();
    let (idle, busy) = (scene.connect(), scene.connect());
    busy.send("select pg_sleep(60)");
    let _run = run(&scene, "postgres-connection-kill");
    assert_eq!([idle.read(), busy.read()], [RESET, RESET]);
    scene.connect().assert_works();
}

#[test]
fn kill_while_idle_spares_a_transaction() {
    let scene = Scene::create();
    let (in_transaction, idle) = (scene.connect(), scene.connect());
    in_transaction.query("begin").unwrap();
    let _run = run(&scene, "kill-while-idle");
    assert_eq!(idle.read(), RESET);
    in_transaction.assert_works();
}

#[test]
fn kill_mid_transaction_rolls_the_transaction_back() {
    let scene = Scene::create();
    let _run = run(&scene, "kill-mid-transaction");
    let connection = scene.connect();
    connection.assert_works();
    connection.query(&format!("begin; {INSERT}")).unwrap();
    assert_eq!(connection.read(), RESET);
    scene.postgres.wait_for_end_of(&connection);
    assert_eq!(scene.notes(), 0);
}

#[test]
fn kill_everyone_resets_all_and_refuses_them_for_a_while() {
    let scene = Scene::create();
    let connections = [scene.connect(), scene.connect()];
    let mut run = run(&scene, "kill-everyone");
    assert_eq!(scene.agent.visit(scene.postgres.address()), REFUSED);
    assert_eq!(connections.map(|it| it.read()), [RESET, RESET]);
    run.wait_for_with(Event::FaultEnded, "fault", 0);
    scene.connect().assert_works();
}

#[test]
fn lost_commit_stores_nothing_and_lost_commit_reply_stores_the_row() {
    let scene = Scene::create();
    for (name, stored) in [("lost-commit", 0), ("lost-commit-reply", 1)] {
        let _run = run(&scene, name);
        let connection = scene.connect();
        connection.query(&format!("begin; {INSERT}")).unwrap();
        assert_eq!(connection.query("commit"), RESET, "{name}");
        scene.postgres.wait_for_end_of(&connection);
        assert_eq!(scene.notes(), stored, "{name}");
    }
}

#[test]
fn orphaned_lock_leaves_a_backend_with_its_lock_until_the_rollback() {
    let scene = Scene::create();
    let run = run(&scene, "orphaned-lock");
    let (holder, rival) = (scene.connect(), scene.connect());
    holder.query("begin; lock notes").unwrap();
    assert_eq!(holder.read(), RESET);
    rival.send(INSERT);
    rival.assert_silent();
    run.interrupt();
    assert!(rival.read().is_ok());
}

#[test]
fn stalled_server_runs_one_statement_and_withholds_its_answer() {
    let scene = Scene::create();
    let _run = run(&scene, "stalled-server");
    let connection = scene.connect();
    connection.send(INSERT);
    eventually("the statement has run", || scene.notes() == 1);
    connection.assert_silent();
    scene.connect().assert_works();
}

#[test]
fn lost_listen_connection_ends_the_backend_and_tells_the_listener_nothing() {
    let scene = Scene::create();
    let listener = scene.connect();
    listener.query("listen news").unwrap();
    let _run = run(&scene, "lost-listen-connection");
    scene.postgres.wait_for_end_of(&listener);
    listener.assert_silent();
    scene.connect().assert_works();
}

#[test]
fn latency_plus_kills_resets_and_delays() {
    let scene = Scene::create();
    let connection = scene.connect();
    let _run = run(&scene, "latency-plus-kills");
    assert_eq!(connection.read(), RESET);
    assert!(time_of_a_query(&scene.connect()) >= Duration::from_millis(50));
}

#[test]
fn pool_exhaustion_resets_each_replacement_too() {
    let scene = Scene::create();
    let mut run = run(&scene, "pool-exhaustion");
    for _ in 0..3 {
        // A sweep may come during the login.
        let connection = scene
            .agent
            .connect_within(scene.postgres.address(), patience());
        assert_eq!(connection.and_then(|it| it.read()), RESET);
    }
    run.wait_for_with(Event::Hit, "firing", 3);
}

#[test]
fn database_slow_makes_a_reply_two_seconds_late() {
    let scene = Scene::create();
    let connection = scene.connect();
    let _run = run(&scene, "database-slow");
    assert!(time_of_a_query(&connection) >= Duration::from_secs(2));
}

#[test]
fn database_errors_answers_a_statement_with_a_fatal_and_does_not_run_it() {
    let scene = Scene::create();
    let _run = run(&scene, "database-errors");
    let connection = scene.connect();
    let answer = connection.query(INSERT);
    assert!(
        matches!(&answer, Err(Failure::Server { sqlstate, .. }) if sqlstate == "57P01"),
        "{answer:?}"
    );
    scene.postgres.wait_for_end_of(&connection);
    assert_eq!(scene.notes(), 0);
}
