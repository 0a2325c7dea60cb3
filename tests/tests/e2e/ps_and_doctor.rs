//! What `ps` learns from the server's side, and what `doctor` finds wrong.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use pgchaos_tests::*;
use serde_json::Value;

/// Neither root nor the server's user, so the server's memory is closed to it.
const STRANGER: u32 = 54_321;

fn json_of(call: Invocation, exit: i32) -> Vec<Value> {
    serde_json::from_str(&call.finish().exits(exit).stdout()).unwrap()
}

fn ps(scene: &Scene) -> Vec<Value> {
    let line = format!("ps --port {} --json", scene.postgres.port);
    json_of(scene.pgchaos.call(&line), 0)
}

/// `PGCHAOS_PG_BIN` tries another version's memory layout.
fn scene_with(tls: bool) -> Scene {
    Scene::around(Postgres::start_with(&PostgresOptions {
        binaries: std::env::var_os("PGCHAOS_PG_BIN").map(Into::into),
        tls,
        ..Default::default()
    }))
}

/// An unprivileged psql that has logged in over TLS, and says nothing more.
fn silent_psql(scene: &Scene) -> Process {
    let mut psql = Command::new(Postgres::system_binaries().join("psql"));
    psql.args(["-X", &format!("{}?sslmode=require", scene.postgres.dsn())]);
    psql.env("HOME", scene.pgchaos.folder())
        .stdin(Stdio::piped());
    let psql = Process::spawn(psql.uid(STRANGER).gid(STRANGER), Signal::SIGKILL);
    let idle = "pg_stat_activity where client_addr is not null and state = 'idle'";
    eventually("psql logs in", || scene.postgres.count(idle) == 1);
    psql
}

#[test]
fn ps_tells_tls_on_a_silent_connection() {
    let scene = scene_with(true);
    let psql = silent_psql(&scene);
    let row = &ps(&scene)[0];
    assert_eq!(row["pid"], psql.pid());
    assert_eq!(row["tls"], true);
}

#[test]
fn ps_tells_plaintext_and_each_backend_s_state() {
    let scene = scene_with(false);
    let idle = scene.connect();
    let busy = scene.agent.connect(scene.postgres.address_on("::1"));
    idle.assert_works();
    busy.query("begin").unwrap();
    let rows = ps(&scene);
    assert_eq!(rows.len(), 2);
    for (row, (connection, is_idle)) in rows.iter().zip([(idle, true), (busy, false)]) {
        assert_eq!(row["tls"], false);
        assert_eq!(row["backend"], connection.backend);
        assert_eq!(row["idle"], is_idle);
    }
}

#[test]
fn ps_without_root_shows_its_own_and_asks_the_server() {
    let mut scene = scene_with(true);
    let psql = silent_psql(&scene);
    let line = format!("ps --json --dsn {}", scene.postgres.dsn());
    // This leaves a copy of the program where any user can run it.
    scene.pgchaos.call_unprivileged("");
    let mut call = scene.pgchaos.call(&line);
    call.command.uid(STRANGER).gid(STRANGER);
    let ended = call
        .env("HOME", scene.pgchaos.folder())
        .finish()
        .exits(0)
        .says("hidden");
    let rows: Vec<Value> = serde_json::from_str(&ended.stdout()).unwrap();
    assert_eq!(rows.len(), 1);
    assert_eq!(rows[0]["pid"], psql.pid());
    assert_eq!(rows[0]["tls"], true);
    assert!(rows[0]["backend"].is_null());
}

#[test]
fn ps_points_to_other_ports() {
    let scene = Scene::create();
    let port = scene.postgres.port;
    let call = scene
        .pgchaos
        .call(&format!("ps --port {}", Postgres::free_port()));
    let said = call.finish().exits(0).says("Nobody is connected").stderr();
    let hint = said.lines().find(|line| line.contains("other ports"));
    assert!(hint.unwrap().contains(&port.to_string()), "{said}");
}

#[test]
fn ps_names_a_unit_and_a_container() {
    let scene = Scene::create();
    let id = "0123456789abcdef".repeat(4);
    let unit = format!("docker-{id}.scope");
    let cgroup = scene.cgroup.child(&unit);
    let agent = Agent::start(&cgroup);
    agent.connect(scene.postgres.address());
    let line = format!("ps --port {} --json", scene.postgres.port);
    let row = || {
        json_of(
            scene
                .pgchaos
                .call(&line)
                .env("PATH", scene.pgchaos.folder()),
            0,
        )
        .remove(0)
    };
    assert_eq!(row()["unit"], unit);
    assert_eq!(row()["container"], id[..12]);

    // `install` writes it, since another thread's fork could hold our file open: ETXTBSY.
    scene
        .pgchaos
        .write("script", &format!("#!/bin/sh\necho {} shop\n", &id[..12]));
    output_of(
        Command::new("install")
            .args(["script", "docker"])
            .current_dir(scene.pgchaos.folder()),
    );
    eventually("the engine answers in time", || {
        row()["container"] == "shop"
    });
}

#[test]
fn ps_refuses_a_port_that_is_none() {
    let pgchaos = Pgchaos::create();
    pgchaos.call("ps --port 0").finish().exits(2);
    pgchaos
        .call("ps")
        .env("PGPORT", "x")
        .finish()
        .exits(2)
        .says("PGPORT");
}

#[test]
fn doctor_names_each_lack_with_its_cure() {
    let pgchaos = Pgchaos::create();
    pgchaos.create_stop_file();
    pgchaos.write("runtime/runs/dead/journal", "");
    let mut call = pgchaos.call("doctor --json");
    call.command.without_cgroup_v2();
    let lines = json_of(call, 5);
    for (check, status) in [
        ("cgroup v2", "fail"),
        ("stop file", "fail"),
        ("leftovers", "note"),
    ] {
        let line = lines.iter().find(|line| line["check"] == check).unwrap();
        assert_eq!(line["status"], status);
        assert_ne!(line["cure"].as_str().unwrap(), "");
    }
    assert!(pgchaos.path("runtime/runs/dead/journal").exists());
}
