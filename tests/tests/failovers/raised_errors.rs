//! `error` with `severity = "error"`: whom it spares, what it changes, and how that is undone.

use pgchaos_tests::*;

use crate::{Bystander, INSERT, inject_with_dsn, sqlstate};

const AT_COMMITS: &str = "error --severity error --when before-commit";

#[test]
fn a_bystander_gets_no_error_and_the_message_stays_text() {
    let scene = Scene::create();
    let bystander = Bystander::of(&scene);
    let message = r"it's $$ NAME \ é";
    let flag = shlex::try_quote(message).unwrap();
    let _run = inject_with_dsn(
        &scene,
        &format!("{AT_COMMITS} --sqlstate p0042 --message {flag}"),
    );
    let connection = scene.connect();
    for stored in 1..=3 {
        let (sqlstate, message) = ("P0042".into(), message.into());
        assert_eq!(
            connection.query(INSERT),
            Err(Failure::Server { sqlstate, message })
        );
        bystander.connection.query(INSERT).unwrap();
        assert_eq!(scene.notes(), stored);
    }
}

#[test]
fn a_match_that_the_server_cannot_fail_is_no_firing_and_the_next_request_is_spared() {
    let scene = Scene::create();
    let run = inject_with_dsn(&scene, "error --severity error --sql marked --times 1");
    let connection = scene.connect();
    assert_eq!(connection.query("select 'marked'").unwrap(), [["marked"]]);
    connection.query(INSERT).unwrap();
    assert_eq!(
        sqlstate(connection.query("select 'marked' from notes")),
        "40001"
    );
    connection.query("select 'marked' from notes").unwrap();
    let ended = run
        .interrupt()
        .says("fired 1 time")
        .says("did not count them");
    assert_eq!(ended.first(Event::Hit)["statement"], "select ? from notes");
}

#[test]
fn postgres_18_raises_it_at_a_read_a_write_and_a_commit_and_is_demoted() {
    let scene = Scene::around(Postgres::start_with(&PostgresOptions {
        binaries: Some(host::installed("PGCHAOS_TEST_NEWEST_POSTGRES").join("bin")),
        ..Default::default()
    }));
    for (fault, sql, expected) in [
        ("error --severity error --times 1", "table notes", "40001"),
        ("error --severity error --times 1", INSERT, "40001"),
        (AT_COMMITS, INSERT, "40001"),
        ("demote", INSERT, "25006"),
    ] {
        let connection = scene.connect();
        let run = inject_with_dsn(&scene, fault);
        assert_eq!(sqlstate(connection.query(sql)), expected, "{fault}");
        run.interrupt().exits(0);
        assert_eq!(scene.postgres.traces_of_faults(), [""; 0]);
    }
}

#[test]
fn two_errors_for_one_statement_take_turns() {
    let scene = Scene::create();
    let fault = |code| {
        format!(
            "[[fault]]\nkind = 'error'\nseverity = 'error'\nsqlstate = '{code}'\nsql = 'notes'\ntimes = 1\n"
        )
    };
    let run = scene.run(&format!(
        "duration = '60s'\n{}{}",
        fault("40001"),
        fault("40P01")
    ));
    let connection = scene.connect();
    assert_eq!(
        [(); 2].map(|()| sqlstate(connection.query(INSERT))),
        ["40001", "40P01"]
    );
    connection.query(INSERT).unwrap();
    assert!(!run.interrupt().stderr().contains("let some matches pass"));
}

#[test]
fn a_migration_can_make_and_alter_its_tables_and_can_be_hit() {
    let scene = Scene::create();
    let faults = "duration = '60s'
        [[fault]]\nkind = 'error'\nseverity = 'error'\nwhen = 'before-commit'\nsql = 'fresh values (2)'
        [[fault]]\nkind = 'error'\nseverity = 'error'\nsqlstate = '55P03'\nsql = 'drop column'";
    let run = scene.run(faults);
    let connection = scene.connect();
    for sql in [
        "begin; create table fresh (n int); insert into fresh values (1); alter table fresh add m int; truncate fresh; commit",
        "create index concurrently by_n on fresh (n)",
        "drop index concurrently by_n",
        "create table twin (like fresh including all)",
    ] {
        connection.query(sql).expect(sql);
    }
    assert_eq!(
        sqlstate(connection.query("insert into fresh values (2)")),
        "40001"
    );
    assert_eq!(
        sqlstate(connection.query("alter table fresh drop column m")),
        "55P03"
    );
    run.interrupt();
    assert_eq!(scene.postgres.traces_of_faults(), [""; 0]);
    assert_eq!(scene.postgres.count("pg_statistic_ext"), 0);
    assert_eq!(scene.postgres.count("fresh where m is null"), 0);
}

#[test]
fn a_table_that_is_being_made_as_the_fault_ends_keeps_no_trigger() {
    let scene = Scene::create();
    let mut run = inject_with_dsn(&scene, "error --severity error --sql never");
    let migration = scene.connect();
    migration
        .query("begin; create table fresh (n int)")
        .unwrap();
    run.signal(Signal::SIGINT);
    eventually("the removal waits", || {
        scene
            .postgres
            .count("pg_stat_activity where query ~ '^lock table'")
            == 1
    });
    migration.query("commit").unwrap();
    run.finish();
    assert_eq!(scene.postgres.traces_of_faults(), [""; 0]);
    migration
        .query("insert into fresh values (1); table fresh")
        .unwrap();
}

#[test]
fn the_guardian_removes_the_triggers_of_a_pgchaos_that_is_killed_or_stopped() {
    let scene = Scene::create();
    for signal in [Signal::SIGKILL, Signal::SIGSTOP] {
        let mut run = inject_with_dsn(&scene, "error --severity error --sql notes");
        assert_ne!(scene.postgres.traces_of_faults(), [""; 0]);
        let connection = scene.connect();
        assert_eq!(sqlstate(connection.query(INSERT)), "40001");
        run.signal(signal);
        none_left("triggers", || scene.postgres.traces_of_faults());
        connection.query(INSERT).unwrap();
        run.signal(Signal::SIGKILL);
    }
}

#[test]
fn triggers_that_a_lock_keeps_are_named_and_go_with_the_next_start() {
    let scene = Scene::create();
    let bystander = Bystander::of(&scene);
    let run = inject_with_dsn(&scene, AT_COMMITS);
    bystander.connection.query("begin; table notes").unwrap();
    run.interrupt().exits(5).says("drop schema pgchaos_fault_");
    scene.connect().query(INSERT).unwrap();
    bystander.connection.query("commit").unwrap();
    eventually("a later start has swept up", || {
        scene.pgchaos.call("inject reset --port 1 -- true").finish();
        scene.postgres.traces_of_faults().is_empty()
    });
}

#[test]
fn a_missing_privilege_is_named_and_an_owner_needs_no_more() {
    let scene = Scene::create();
    scene.postgres.sql("create role app login");
    let dsn = scene.postgres.dsn().replace("//postgres@", "//app@");
    let refusal = |fault: &str| {
        let line = format!("inject {fault} --cgroup {} --dsn {dsn}", scene.cgroup);
        scene.pgchaos.call(&line).finish().exits(2)
    };
    refusal("demote").says("SUPERUSER");
    refusal(AT_COMMITS).says("CREATE privilege");
    scene
        .postgres
        .sql("grant create on database postgres to app");
    refusal(AT_COMMITS).says("owns no table");

    scene
        .postgres
        .sql("alter table notes owner to app; grant all on warmups to app");
    let run = scene.inject(&format!("{AT_COMMITS} --dsn {dsn}"));
    let mut console = Console::start(&scene, Driver::Psycopg, &[("PGUSER", "app")]);
    console.play(&[("connect", "ok"), (INSERT, "40001")]);
    run.interrupt().says("warmups");
    assert_eq!(scene.postgres.traces_of_faults(), [""; 0]);
}

#[test]
fn a_dry_run_says_what_would_change_and_changes_nothing() {
    let scene = Scene::create();
    for (fault, words) in [
        (AT_COMMITS, "to each table a trigger"),
        ("demote", "not left alone"),
    ] {
        let (cgroup, dsn) = (&scene.cgroup, scene.postgres.dsn());
        let line = format!("inject {fault} --cgroup {cgroup} --dsn {dsn} --dry-run");
        scene.pgchaos.call(&line).finish().exits(0).says(words);
    }
    assert_eq!(scene.postgres.traces_of_faults(), [""; 0]);
}
