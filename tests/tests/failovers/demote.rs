//! `demote`: when it begins, and how it ends.

use pgchaos_tests::*;

use crate::{INSERT, inject_with_dsn, sqlstate};

#[test]
fn it_lands_on_the_statement_that_trips_it_and_lifts_after_its_hold() {
    let scene = Scene::create();
    let _run = inject_with_dsn(
        &scene,
        "demote --when before-statement --sql notes --skip 1 --hold 3s",
    );
    let connection = scene.connect();
    connection.query(INSERT).unwrap();
    assert_eq!(sqlstate(connection.query(INSERT)), "25006");
    none_left("settings", || scene.postgres.traces_of_faults());
    connection.query(INSERT).unwrap();
}

#[test]
fn a_request_of_a_login_is_too_soon_for_it() {
    let scene = Scene::create();
    let _run = inject_with_dsn(&scene, "demote --when request");
    assert_eq!(sqlstate(scene.connect().query(INSERT)), "25006");
}

#[test]
fn an_agent_that_keeps_its_session_is_not_said_to_have_held() {
    let (postgres, pgchaos) = (Postgres::start(), Pgchaos::create());
    let file = format!(
        "duration = '1s'\npostgres.dsn = '{}'\ntarget.{}\n[[fault]]\nkind = 'demote'",
        postgres.dsn(),
        Worker::as_target("")
    );
    let ended = pgchaos.run(&file).finish();
    ended
        .exits(4)
        .says("kept a session that the demote had turned read-only");
}

#[test]
fn the_guardian_ends_it_and_a_second_run_is_refused_meanwhile() {
    let scene = Scene::create();
    let connection = scene.connect();
    let mut run = inject_with_dsn(&scene, "demote");
    assert_eq!(sqlstate(connection.query(INSERT)), "25006");
    let line = format!(
        "inject demote --cgroup {} --dsn {}",
        scene.cgroup,
        scene.postgres.dsn()
    );
    scene
        .pgchaos
        .call(&line)
        .finish()
        .exits(2)
        .says("another run's demote");
    run.signal(Signal::SIGKILL);
    none_left("settings", || scene.postgres.traces_of_faults());
    connection.query(INSERT).unwrap();
}
