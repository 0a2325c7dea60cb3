//! What the agent and the server each see of the kinds beyond `reset`.

use std::process::Command;
use std::time::{Duration, Instant};

use pgchaos_tests::*;

const INSERT: &str = "insert into notes values (1)";

#[test]
fn close_is_an_end_of_file() {
    let scene = Scene::create();
    let connection = scene.connect();
    let _run = scene.inject("close");
    assert_eq!(connection.read(), Err(Failure::EndOfFile));
    scene.postgres.wait_for_end_of(&connection);
}

#[test]
fn stall_passes_the_request_keeps_tcp_content_and_delivers_in_order() {
    let scene = Scene::create();
    let connection = scene.connect();
    connection.set_user_timeout(Duration::from_millis(300));
    let run = scene.inject("stall");
    for number in 1..=3 {
        connection.send(&format!("insert into notes values ({number}) returning n"));
        eventually("the row is stored", || scene.notes() == number);
        connection.assert_silent();
    }
    run.interrupt();
    for number in ["1", "2", "3"] {
        assert_eq!(connection.read().unwrap(), [[number]]);
    }
}

#[test]
fn stall_hangs_the_close_of_asyncpg_0_31_but_not_of_0_32() {
    let scene = Scene::create();
    for (python, outcome) in [
        ("PGCHAOS_TEST_OLD_PYTHON", "hung"),
        ("PGCHAOS_TEST_PYTHON", "returned"),
    ] {
        let argv = Driver::python(python, "asyncpg_close.py");
        let call = scene.wrap("stall --when in-flight --sql stalled", &argv);
        assert_eq!(call.finish().exits(0).stdout(), outcome);
    }
}

#[test]
fn an_orphan_keeps_its_lock_until_the_rollback() {
    let scene = Scene::create();
    let connection = scene.connect();
    connection
        .query("listen news; select pg_advisory_lock(7)")
        .unwrap();
    let run = scene.inject("orphan");
    assert_eq!(connection.read(), RESET);

    // The server now writes to the orphan, which would draw a reset from an unguarded host.
    scene.postgres.sql("notify news");
    let rival = scene.connect();
    rival.send("select pg_advisory_lock(7)");
    rival.assert_silent();
    assert!(scene.postgres.has_backend(&connection));

    run.interrupt();
    assert!(rival.read().is_ok());
    scene.postgres.wait_for_end_of(&connection);
}

#[test]
fn an_orphan_s_lock_is_freed_when_pgchaos_is_killed() {
    let scene = Scene::create();
    let connection = scene.connect();
    connection.query("select pg_advisory_lock(7)").unwrap();
    let mut run = scene.inject("orphan");
    run.wait_for(Event::Hit);
    run.signal(Signal::SIGKILL);
    scene.postgres.wait_for_end_of(&connection);
    assert_eq!(
        scene.postgres.count("pg_locks where locktype = 'advisory'"),
        0
    );
}

#[test]
fn vanish_ends_the_backend_and_tells_the_agent_nothing() {
    let scene = Scene::create();
    let connection = scene.connect();
    let run = scene.inject("vanish");
    scene.postgres.wait_for_end_of(&connection);
    connection.assert_silent();
    connection.send(INSERT);
    connection.assert_silent();
    run.interrupt();
    assert_eq!(connection.read(), RESET);
    assert_eq!(scene.notes(), 0);
}

#[test]
fn latency_delays_every_reply() {
    let scene = Scene::create();
    let connection = scene.connect();
    let _run = scene.inject("latency --delay 150ms --jitter 50ms");
    for _ in 0..5 {
        let began = Instant::now();
        connection.assert_works();
        assert!(began.elapsed() >= Duration::from_millis(100));
    }
}

#[test]
fn fifty_megabytes_pass_through_latency_intact() {
    let scene = Scene::create();
    let psql = Postgres::system_binaries()
        .join("psql")
        .display()
        .to_string();
    let rows = "select repeat(md5(n::text), 32) from generate_series(1, 50000) n";
    let argv = ["sh", "-c", "\"$0\" -XAtc \"$1\" | cksum", &psql, rows].map(String::from);
    let mut direct = Command::new(&argv[0]);
    let direct = output_of(direct.args(&argv[1..]).envs(scene.postgres.variables()));
    assert!(direct.ends_with(" 51250000"), "{direct}");
    let delayed = scene.wrap("latency --delay 50ms", &argv).finish().exits(0);
    assert_eq!(delayed.stdout(), direct);
}

#[test]
fn bandwidth_spreads_a_reply_over_time() {
    let scene = Scene::create();
    let connection = scene.connect();
    let _run = scene.inject("bandwidth --rate 500kB/s");
    let began = Instant::now();
    let rows = connection.query("select repeat('x', 1000000)").unwrap();
    // Two seconds, less room for a first burst.
    assert!(began.elapsed() >= Duration::from_millis(1500));
    assert!(rows[0][0] == "x".repeat(1_000_000));
}

#[test]
fn error_is_a_fatal_of_the_user_s_choice() {
    let scene = Scene::create();
    let fatal = Err(Failure::Server {
        sqlstate: "57P02".into(),
        message: "made up".into(),
    });
    for when in ["now", "before-commit"] {
        let connection = scene.connect();
        let _run = scene.inject(&format!(
            "error --when {when} --sqlstate 57P02 --message 'made up'"
        ));
        if when != "now" {
            connection.send(INSERT);
        }
        assert_eq!(connection.read(), fatal);
        scene.postgres.wait_for_end_of(&connection);
    }
    assert_eq!(scene.notes(), 0);
}

#[test]
fn corrupt_damages_the_reply_and_the_server_notices_nothing() {
    let scene = Scene::create();
    let connection = scene.connect();
    let _run = scene.inject("corrupt");
    let answer = connection.query("insert into notes values (1) returning repeat('x', 4000)");
    assert!(answer != Ok(vec![vec!["x".repeat(4000)]]));
    assert!(!matches!(
        answer,
        Err(Failure::Errno(_) | Failure::EndOfFile)
    ));
    assert_eq!(scene.notes(), 1);
    assert!(scene.postgres.has_backend(&connection));
}

#[test]
fn a_kind_that_ends_a_connection_never_lets_a_withheld_commit_arrive() {
    let scene = Scene::create();
    for kind in ["close", "orphan", "vanish"] {
        let connection = scene.connect();
        let mut run = scene.inject(&format!("{kind} --when before-commit"));
        connection.send(INSERT);
        run.wait_for(Event::Hit);
        run.interrupt();
        assert!(connection.read().is_err(), "{kind}");
        scene.postgres.wait_for_end_of(&connection);
        assert_eq!(scene.notes(), 0, "{kind}");
    }
}

#[test]
fn check_explains_a_combination_that_makes_no_sense() {
    let pgchaos = Pgchaos::create();
    let text = "name = 'x'\nduration = '1s'\n[[fault]]\nkind = 'stall'\nwhen = 'before-commit'";
    pgchaos.write("odd.toml", text);
    pgchaos
        .call("check odd.toml")
        .finish()
        .exits(2)
        .says("stall")
        .says("odd.toml:");
}
