//! The kernel's tables fill up during a run.

use std::process::Command;

use pgchaos_tests::*;

use crate::{INSERT, RESET_ONE_INSERT};

#[test]
fn with_room_the_same_run_holds() {
    let scene = Scene::create();
    let run = scene.run(&RESET_ONE_INSERT.replace("settle = '0s'", "settle = '1m'"));
    assert_eq!(scene.connect().query(INSERT), RESET);
    let _again = scene.connect();
    run.finish().exits(0);
}

#[test]
fn connections_that_find_no_room_pass_and_are_counted() {
    let scene = Scene::create();
    for table in ["CONNECTIONS", "WIRE_SESSIONS"] {
        let run = scene.run(RESET_ONE_INSERT);
        BpfObjects::held_by(run.pid()).occupy_slots();
        let known = scene.connect();
        BpfObjects::held_by(run.pid()).fill(table);
        for _ in 0..3 {
            assert_eq!(scene.connect().query(INSERT), Ok(vec![]), "{table}");
        }
        assert_eq!(known.query(INSERT), RESET, "{table}");
        run.finish()
            .exits(4)
            .says("full, and left 3 connections alone");
    }
}

#[test]
fn connections_whose_slots_are_taken_are_read_all_the_same() {
    let scene = Scene::create();
    let run = scene.inject("reset --when after-commit --sql 'into notes'");
    let in_a_slot = scene.connect();
    let objects = BpfObjects::held_by(run.pid());
    assert_eq!(objects.entries_in("WIRE_SESSIONS"), 0);
    assert_eq!(in_a_slot.query(INSERT), RESET);
    objects.occupy_slots();
    let in_the_table = scene.connect();
    assert_eq!(objects.entries_in("WIRE_SESSIONS"), 1);
    assert_eq!(in_the_table.query(INSERT), RESET);
    assert_eq!(run.interrupt().all(Event::Hit).len(), 2);
    assert_eq!(scene.notes(), 2);
}

#[test]
fn a_tls_handshake_is_not_held_for_probes_that_find_no_room() {
    let scene = Scene::around(Postgres::start_with_tls());
    let run = scene.run(&format!("{RESET_ONE_INSERT}\nsql = 'warmups'"));
    BpfObjects::held_by(run.pid()).fill("UPROBE_SITES");
    let mut psql = Command::new(Postgres::system_binaries().join("psql"));
    psql.args(["--no-psqlrc", "--command", INSERT]);
    psql.env("PGCONNECT_TIMEOUT", patience().as_secs().to_string());
    output_of(
        psql.envs(scene.postgres.variables())
            .in_cgroup(&scene.cgroup),
    );
    assert_eq!(scene.notes(), 1);
    run.interrupt()
        .exits(4)
        .says("full, and left 1 connection alone");
}

#[test]
fn an_agent_that_finds_no_room_ends_the_run_with_its_faults() {
    let scene = Scene::create();
    let run = scene.run("duration = '10m'\n[[fault]]\nkind = 'blackhole'");
    BpfObjects::held_by(run.pid()).fill("PROCESSES");
    scene.connect().assert_works();
    run.finish().exits(5).says("the target's processes");
    assert_eq!(scene.pgchaos.report()["verdict"], "inconclusive");
}

#[test]
fn a_short_tls_connection_that_no_probe_could_find_is_a_doubt() {
    let scene = Scene::around(Postgres::start_with_tls());
    let run = scene.run(RESET_ONE_INSERT);
    BpfObjects::held_by(run.pid()).fill("ISN_KEYS");
    let mut psql = Command::new(Postgres::system_binaries().join("psql"));
    psql.args(["--no-psqlrc", "--command", INSERT]);
    psql.envs(scene.postgres.variables());
    output_of(psql.in_cgroup(&scene.cgroup));
    assert_eq!(scene.notes(), 1);
    run.interrupt()
        .exits(4)
        .says("triggers cannot see the statements");
}
