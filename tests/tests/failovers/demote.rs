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
