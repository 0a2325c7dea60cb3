//! Where the evidence comes from, and what is said when it is missing.

use std::io::Write;

use pgchaos_tests::*;
use serde_json::json;

/// The rollback's step holds the verdict back until the test has played its part.
const HELD_BACK: &str =
    "rollback.command = ['sh', '-c', 'until [ -e played ]; do sleep 0.05; done']";
const RESET_ONCE: &str = "duration = '300ms'\n[[fault]]\nkind = 'reset'";
const END_THE_OBSERVER: &str = "select pg_terminate_backend(pid) from pg_stat_activity where application_name = 'pgchaos-observer'";

#[test]
fn a_running_agents_plain_log_is_read_from_its_end() {
    let scene = Scene::create();
    let _connection = scene.connect();
    scene.pgchaos.write("worker.log", "saved order 1\n");
    let mut run = scene.run(&format!(
        "events.file = '*.log'
         events.write_committed = 'saved order (?<task_id>\\d+)'
         events.writes = 'select n from notes'
         {HELD_BACK}\n{RESET_ONCE}"
    ));
    run.wait_for(Event::Hit);
    scene
        .connect()
        .query("insert into notes values (2)")
        .unwrap();
    let mut log = std::fs::File::options()
        .append(true)
        .open(scene.pgchaos.path("worker.log"))
        .unwrap();
    log.write_all(b"saved order 2\nsaved order 3\n").unwrap();
    run.wait_for_many(Event::AgentEvent, 2);
    scene.pgchaos.write("played", "");
    run.finish().exits(1);
    assert_eq!(scene.pgchaos.findings(), ["lost-write"]);
    assert_eq!(scene.pgchaos.report()["findings"][0]["tasks"], json!(["3"]));
}

#[test]
fn a_task_whose_owner_left_the_register_is_stuck() {
    let scene = Scene::create();
    scene.postgres.sql("create table jobs as select * from (values (1, 'doing', 'a7'), (2, 'doing', 'b9')) as it (job, status, worker)");
    scene
        .postgres
        .sql("create table workers as select worker from jobs");
    let _connection = scene.connect();
    let mut run = scene.run(&format!(
        "queue.tasks = 'select * from jobs'\nqueue.live_owners = 'select * from workers'
         settle = '4s'\n{RESET_ONCE}"
    ));
    run.wait_for(Event::Hit);
    scene
        .postgres
        .sql("delete from workers where worker = 'b9'");
    let _again = scene.connect();
    run.finish().exits(1);
    assert_eq!(scene.pgchaos.findings(), ["stuck-task"]);
    assert_eq!(scene.pgchaos.report()["findings"][0]["tasks"], json!(["2"]));
}

#[test]
fn an_advisory_lock_taken_before_the_run_is_tied_to_its_agent() {
    let scene = Scene::create();
    let connection = scene.connect();
    connection
        .query("select pg_advisory_lock(-42), 'private'")
        .unwrap();
    let run = scene
        .run("duration = '2s'\nexpect.locks_freed_within = '500ms'\n[[fault]]\nkind = 'orphan'");
    assert_eq!(connection.read(), RESET);
    let _again = scene.connect();
    let ended = run.finish().exits(1).says("advisory lock -42");
    assert_eq!(scene.pgchaos.findings(), ["orphaned-lock"]);
    assert!(!ended.stdout().contains("private"));
}

/// Shuts the observer out during a run, and lets it back in if `mends`.
fn lose_the_observer(mends: bool) -> Ended {
    let scene = Scene::create();
    scene
        .postgres
        .sql("create role watcher login in role pg_read_all_stats");
    let _connection = scene.connect();
    let dsn = scene.postgres.dsn().replace("postgres@", "watcher@");
    let aim = format!("postgres.dsn = '{dsn}'\ntarget.cgroup = '{}'", scene.cgroup);
    let mut run = scene
        .pgchaos
        .run(&format!("{aim}\nsettle = '1s'\n{HELD_BACK}\n{RESET_ONCE}"));
    run.wait_for(Event::Hit);
    scene.postgres.sql("alter role watcher nologin");
    scene.postgres.sql(END_THE_OBSERVER);
    run.wait_for_with(Event::Observer, "connected", false);
    if mends {
        scene.postgres.sql("alter role watcher login");
        run.wait_for_with(Event::Observer, "connected", true);
    }
    let _again = scene.connect();
    scene.pgchaos.write("played", "");
    run.finish()
}

#[test]
fn the_observer_comes_back_by_itself() {
    lose_the_observer(true).exits(0).says("observer lost");
}

#[test]
fn a_lost_observer_is_no_pass() {
    lose_the_observer(false).exits(4).says("observer lost");
}

#[test]
fn a_tasks_query_with_a_strange_state_is_refused_before_any_fault() {
    let scene = Scene::create();
    let aim = format!(
        "postgres.dsn = '{}'\ntarget.cgroup = '{}'",
        scene.postgres.dsn(),
        scene.cgroup
    );
    let run = scene.pgchaos.run(&format!(
        "{aim}\nqueue.tasks = \"select 1, 'asleep'\"\n{RESET_ONCE}"
    ));
    run.finish().exits(2).says("asleep");
}
