//! The observer, the checks and `explore`.

use pgchaos_tests::explore::{Exploration, line_of};

use super::*;

/// It takes a lock for each order, and after an error tries again on a new connection.
const WORKER: &str = r#"
import sys, time, psycopg

def place(number):
    with psycopg.connect() as connection:
        connection.execute("select pg_try_advisory_xact_lock(%s)", [number])
        connection.execute(sys.argv[1], [number])

for number in range(int(sys.argv[2])):
    while True:
        try:
            place(number)
            break
        except psycopg.OperationalError:
            time.sleep(0.2)
    time.sleep(0.02)
"#;
const NAIVE: &str = "insert into notes values (%s)";
const CAREFUL: &str =
    "insert into notes select n from (select %s::int) new (n) except select n from notes";

fn python() -> String {
    host::installed("PGCHAOS_TEST_PYTHON")
        .join("bin/python")
        .display()
        .to_string()
}

fn run(scene: &Scene, sql: &str, rest: &str) -> Ended {
    scene.postgres.sql("truncate notes");
    let (dsn, command) = (
        scene.postgres.socket_dsn(),
        [&python(), "-c", WORKER, sql, "100000"].map(String::from),
    );
    let file = format!(
        "baseline = '300ms'\nduration = '3s'\npostgres.dsn = '{dsn}'\ntarget.command = {command:?}
         queue.executions = 'select n from notes'\n{rest}"
    );
    scene.pgchaos.run(&file).finish()
}

#[test]
fn a_lost_commit_is_a_duplicate_for_the_naive_worker_and_the_careful_one_holds() {
    let scene = Scene::create();
    let fault = "fault = [{ kind = 'reset', when = 'after-commit', times = 2 }]";
    run(&scene, NAIVE, fault).exits(1);
    assert_eq!(scene.pgchaos.findings(), ["duplicate-execution"]);
    run(&scene, CAREFUL, fault).exits(0);
}

#[test]
fn an_orphaned_lock_is_tied_to_its_connection() {
    let scene = Scene::create();
    let rest = "expect.locks_freed_within = '1s'
        fault = [{ kind = 'orphan', when = 'before-commit', times = 1 }]";
    run(&scene, CAREFUL, rest).exits(1);
    assert_eq!(scene.pgchaos.findings(), ["orphaned-lock"]);
    assert!(
        scene.pgchaos.report()["findings"]
            .to_string()
            .contains("backend PID")
    );

    scene
        .postgres
        .sql("alter database postgres set idle_in_transaction_session_timeout = '500ms'");
    run(&scene, CAREFUL, rest).exits(0);
}

#[test]
fn an_observer_of_another_server_cannot_pass_the_run() {
    let (scene, other) = (Scene::create(), Scene::create());
    let (folder, port) = (
        scene.postgres.socket_folder().display(),
        scene.postgres.port,
    );
    let command = [
        "env",
        &format!("PGHOST={folder}"),
        &python(),
        "-c",
        WORKER,
        NAIVE,
        "100000",
    ]
    .map(String::from);
    let file = format!(
        "baseline = '300ms'\nduration = '3s'\ntarget.command = {command:?}
         postgres = {{ dsn = '{}', port = {port} }}
         queue.executions = 'select n from notes'
         fault = [{{ kind = 'reset', when = 'after-commit', times = 1 }}]",
        other.postgres.dsn()
    );
    scene.pgchaos.run(&file).finish().exits(4);
    assert!(
        scene
            .pgchaos
            .report()
            .to_string()
            .contains(&format!(".s.PGSQL.{port}"))
    );
}

#[test]
fn explore_finds_the_duplicate_and_names_its_line() {
    let (postgres, exploration) = (
        Postgres::start(),
        Exploration {
            pgchaos: Pgchaos::create(),
        },
    );
    let pgchaos = &exploration.pgchaos;
    pgchaos.write("worker.py", WORKER);
    pgchaos.write(
        "schema.sql",
        "drop table if exists notes; create table notes (n int)",
    );
    let flags = format!(
        "--seed 7 --out out --runs 1 --only insert --setup schema.sql --dsn '{}'",
        postgres.socket_dsn()
    );
    pgchaos
        .call(&format!(
            "explore {flags} -- {} worker.py '{NAIVE}' 2",
            python()
        ))
        .finish()
        .exits(1);
    let line = line_of(WORKER, "sys.argv[1]");
    assert_eq!(
        exploration.causes(),
        [format!("duplicate-write at worker.py:{line} in place")]
    );
    assert!(
        exploration
            .all("cells")
            .iter()
            .all(|it| it["verdict"] != "inconclusive")
    );
}
