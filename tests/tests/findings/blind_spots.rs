//! The observer must be where the agents are, and able to see them there.

use pgchaos_tests::*;

use crate::script::*;

const NO_ROWS: &str = "expect.no_rows = 'select from effects group by task_id having count(*) > 1'";
const ORPHAN: &str = "duration = '2s'\nsettle = '3s'\n[[fault]]\nkind = 'orphan'";
const LOCK: &str = "select pg_advisory_lock(7)";

#[test]
fn a_database_that_the_agents_did_not_use_passes_nothing() {
    let script = Script::create();
    script.postgres.sql("create database app template postgres");
    let experiment = format!("{NO_ROWS}\n{LOSE_A_COMMITS_REPLY}");
    script.run("export PGDATABASE=app; task 1; task 2", &experiment);
    assert_doubts(
        &script.pgchaos,
        "the database that the agents used, `app`; this one names `postgres`",
    );

    script.run("task 1; task 2", &experiment).exits(1);
}

#[test]
fn a_server_that_the_agents_did_not_use_passes_nothing() {
    let (used, observed) = (Script::create(), Script::create());
    let port = used.postgres.port;
    let dsn = format!(
        "postgresql://postgres@{},{}/postgres",
        observed.postgres.address(),
        used.postgres.address()
    );
    let script = format!(
        "for n in 1 2; do psql -h 127.0.0.1 -p {port} -c 'insert into effects (task_id) values (1)'; done"
    );
    let run = used.pgchaos.run(&format!(
        "duration = '20s'\npostgres = {{ dsn = '{dsn}', port = {port} }}
         target.command = ['sh', '-c', \"{script}\"]\n{NO_ROWS}\n{LOSE_A_COMMITS_REPLY}"
    ));
    run.finish();
    assert_doubts(
        &used.pgchaos,
        &format!("the server that the agents used, at 127.0.0.1:{port}"),
    );
    assert_eq!(check(&used.pgchaos, "orphaned-lock")["status"], "skipped");
}

#[test]
fn a_real_database_in_place_of_the_disposable_one_is_named_at_once() {
    let (real, pgchaos) = (Postgres::start(), Pgchaos::create());
    let socket = real.socket_folder().display().to_string();
    for (host, place) in [
        ("127.0.0.1", real.address().to_string()),
        (&socket, format!("{socket}/.s.PGSQL.{}", real.port)),
    ] {
        let mut run = pgchaos.run(&format!(
            "duration = '1h'
             target.command = ['psql', '-h', '{host}', '-p', '{}', '-U', 'postgres', '-c', 'select pg_sleep(60)']
             {LOSE_A_COMMIT}",
            real.port
        ));
        let said = run.wait_for(Event::OtherDatabase);
        assert!(said["place"].as_str().unwrap().ends_with(&place), "{said}");
        run.interrupt()
            .says("no agent has used the disposable server");
        assert_doubts(&pgchaos, &place);
    }
}

/// The agent holds a lock when its connection is orphaned, and then connects again.
fn orphan_a_lock(scene: &Scene, connection: &Connection, aim: &str, address: std::net::SocketAddr) {
    let cgroup = &scene.cgroup;
    let run = scene
        .pgchaos
        .run(&format!("{aim}\ntarget.cgroup = '{cgroup}'\n{ORPHAN}"))
        .armed();
    assert_eq!(connection.read(), RESET);
    let _again = scene.agent.connect(address);
    run.finish();
}

#[test]
fn an_orphaned_lock_is_found_with_track_activities_off() {
    let scene = Scene::create();
    scene
        .postgres
        .sql("alter role postgres set track_activities = off");
    let connection = scene.connect();
    connection
        .query("begin; insert into notes values (1)")
        .unwrap();
    let aim = format!("postgres.dsn = '{}'", scene.postgres.dsn());
    orphan_a_lock(&scene, &connection, &aim, scene.postgres.address());
    assert_eq!(scene.pgchaos.findings(), ["orphaned-lock"]);
    let needs = check(&scene.pgchaos, "leaked-transaction")["needs"].to_string();
    assert!(needs.contains("track_activities"), "{needs}");
}

#[test]
fn a_role_that_cannot_see_the_agents_passes_no_lock() {
    let scene = Scene::create();
    scene.postgres.sql("create role watcher login");
    let connection = scene.connect();
    connection.query(LOCK).unwrap();
    let aim = format!(
        "postgres.dsn = '{}'",
        scene.postgres.dsn().replace("postgres@", "watcher@")
    );
    orphan_a_lock(&scene, &connection, &aim, scene.postgres.address());
    assert_doubts(&scene.pgchaos, "grant it pg_read_all_stats");
}

/// Behind PgBouncer, with a holder that has long been idle.
fn orphan_behind_a_pooler(sql: &str) -> Scene {
    let scene = Scene::create();
    let pooler = PgBouncer::start(&scene.postgres);
    let connection = scene.agent.connect(pooler.address);
    connection.query(sql).unwrap();
    eventually("the holder has been idle for a second", || {
        (scene.postgres).count(
            "pg_stat_activity where state like 'idle%' and state_change < now() - interval '1 s'",
        ) > 0
    });
    let aim = format!(
        "postgres = {{ dsn = '{}', port = {} }}",
        scene.postgres.dsn(),
        pooler.address.port()
    );
    orphan_a_lock(&scene, &connection, &aim, pooler.address);
    scene
}

#[test]
fn a_lock_behind_a_pooler_is_tied_by_its_end() {
    let scene = orphan_behind_a_pooler("begin; insert into notes values (1)");
    assert_eq!(scene.pgchaos.findings(), ["orphaned-lock"]);
    let evidence = &scene.pgchaos.report()["findings"][0]["evidence"];
    assert_eq!(
        evidence["backends"][0]["tied_by"],
        "its end when the fault lifted"
    );
}

#[test]
fn a_lock_that_a_pooler_keeps_is_a_doubt() {
    let scene = orphan_behind_a_pooler(LOCK);
    assert_doubts(&scene.pgchaos, "behind a pooler or relay");
}

#[test]
fn a_two_phase_transaction_that_nobody_finishes_orphans_its_locks() {
    let mut script = Script::create();
    script
        .postgres
        .sql("alter system set max_prepared_transactions = 2");
    script.postgres.restart();
    let worker = |recovery: &str| {
        format!(
            "psql -c \"begin; insert into effects values (1); prepare transaction 'order-1'\"
             psql -c \"commit prepared 'order-1'\" || psql -c \"{recovery}\""
        )
    };
    let experiment = "settle = '3s'\nexpect.locks_freed_within = '500ms'
        [[fault]]\nkind = 'reset'\nwhen = 'before-statement'\nsql = 'commit prepared'\ntimes = 1";
    script
        .run(&worker("commit prepared 'order-1'"), experiment)
        .exits(0);
    script.run(&worker("select 1"), experiment).exits(1);
    assert_eq!(script.pgchaos.findings(), ["orphaned-lock"]);
    let summary = script.summary();
    assert!(
        summary.contains("`order-1` stayed prepared") && summary.contains("rows of effects"),
        "{summary}"
    );
}
