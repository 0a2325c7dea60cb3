//! What is a commit and what only looks like one.

use pgchaos_tests::*;

const INSERT: &str = "insert into notes values (1)";

#[test]
fn the_word_commit_fires_nothing() {
    let scene = Scene::create();
    for when in ["before-commit", "after-commit"] {
        let connection = scene.connect();
        let run = scene.inject(&format!("reset --when {when}"));
        for sql in [
            "begin",
            "select 'COMMIT', '; COMMIT;', $$; commit;$$, E'\\'; commit;' as \"; commit\"",
            "select 1 -- ; COMMIT",
            "/* /* nested */ ; COMMIT; */ select case when true then 1 end",
            "rollback",
        ] {
            connection.query(sql).expect(sql);
        }
        let echo = Pipeline::default().parse("", "select $1::text");
        connection
            .exchange(echo.execute("", &["COMMIT"]).sync())
            .unwrap();
        assert!(run.interrupt().all(Event::Hit).is_empty());
    }
}

#[test]
fn work_that_was_not_committed_is_no_commit() {
    let scene = Scene::create();
    scene
        .postgres
        .sql("alter table notes add unique (n) deferrable initially deferred");
    let connection = scene.connect();
    let run = scene.inject("reset --when after-commit");
    let twice = "insert into notes values (1), (1)";
    // The server answers this COMMIT with ROLLBACK.
    let failed = ["begin", "select 1/0", "commit"];
    for sql in [
        failed,
        ["begin", INSERT, "rollback"],
        ["begin", twice, "commit"],
    ]
    .concat()
    {
        assert_ne!(connection.query(sql), RESET, "{sql}");
    }
    let deferred = Pipeline::default().parse("", twice).execute("", &[]).sync();
    assert!(matches!(
        connection.exchange(deferred),
        Err(Failure::Server { .. })
    ));
    connection
        .exchange(Pipeline::default().parse("", INSERT).sync())
        .unwrap();
    assert!(run.interrupt().all(Event::Hit).is_empty());
    assert_eq!(scene.notes(), 0);
}

#[test]
fn a_pipeline_commits_at_its_sync() {
    for (when, stored) in [("before-commit", 0), ("after-commit", 1000)] {
        let scene = Scene::create();
        let connection = scene.connect();
        let _run = scene.inject(&format!("reset --when {when}"));
        let sql = "insert into notes select generate_series(1, 1000) returning repeat('x', 100)";
        connection.write(
            Pipeline::default()
                .parse("", sql)
                .execute("", &[])
                .flush()
                .bytes(),
        );
        connection.assert_silent();
        assert_eq!(connection.exchange(Pipeline::default().sync()), RESET);
        scene.postgres.wait_for_end_of(&connection);
        assert_eq!(scene.notes(), stored);
    }
}

#[test]
fn a_commit_counts_whatever_follows_it() {
    let scene = Scene::create();
    let _run = scene.inject("reset --when after-commit");
    for (earlier, ending) in ["end", "commit and chain", "commit; select 1/0"]
        .iter()
        .enumerate()
    {
        assert_eq!(
            scene.connect().query(&format!("begin; {INSERT}; {ending}")),
            RESET,
            "{ending}"
        );
        assert_eq!(scene.notes(), earlier + 1);
    }
}

#[test]
fn an_autocommit_write_is_a_commit_in_whatever_form() {
    let scene = Scene::create();
    let rows = scene.postgres.socket_folder().join("rows");
    std::fs::write(&rows, "1\n").unwrap();
    scene.postgres.sql(&format!(
        "create procedure work() language sql as '{INSERT}';
         create function claim(int) returns int language sql as '{INSERT} returning n'"
    ));
    let writes = [
        format!("with a as ({INSERT} returning n) select * from a"),
        "call work()".into(),
        format!("do $$ begin {INSERT}; end $$"),
        format!("copy notes from '{}'", rows.display()),
        "execute q".into(),
    ];
    for (when, stored) in [("before-commit", 0), ("after-commit", writes.len())] {
        let run = scene.inject(&format!("reset --when {when}"));
        for sql in &writes {
            let connection = scene.connect();
            connection.query(&format!("prepare q as {INSERT}")).unwrap();
            assert_eq!(connection.query(sql), RESET, "{when} {sql}");
            scene.postgres.wait_for_end_of(&connection);
        }
        assert_eq!(scene.notes(), stored);
        scene.connect().query("select claim(42)").unwrap();
        let note =
            "`select claim (?)` ran in autocommit and calls a function, which may have written";
        run.interrupt().exits(0).says(note);
        scene.postgres.sql("truncate notes");
    }
}

#[test]
fn a_matcher_follows_its_statement_to_execute_and_to_commit_prepared() {
    let mut postgres = Postgres::start();
    postgres.sql("alter system set max_prepared_transactions = 4");
    postgres.restart();
    let scene = Scene::around(postgres);
    for (when, stored) in [("before-commit", 0), ("after-commit", 2)] {
        let _run = scene.inject(&format!("reset --when {when} --sql 'into notes'"));
        let (worker, manager) = (scene.connect(), scene.connect());
        for (name, table) in [("wanted", "notes"), ("other", "warmups")] {
            let work = format!("insert into {table} values (1)");
            for sql in [
                "begin",
                &work,
                &format!("prepare transaction '{name} {when}'"),
            ] {
                worker.query(sql).expect(sql);
            }
        }
        let commit = |name| manager.query(&format!("commit prepared '{name} {when}'"));
        assert_eq!([commit("other"), commit("wanted")], [Ok(vec![]), RESET]);
        worker.query(&format!("prepare q as {INSERT}")).unwrap();
        assert_eq!(worker.query("execute q"), RESET);
        scene.postgres.wait_for_clients(0);
        assert_eq!(scene.notes(), stored);
    }
}

#[test]
fn skip_counts_each_commit_of_a_segment() {
    let scene = Scene::create();
    let connection = scene.connect();
    let inserts = |count| {
        let parsed = Pipeline::default().parse("", INSERT);
        (0..count).fold(parsed, |it, _| it.execute("", &[]).sync())
    };
    for when in ["before-commit", "after-commit"] {
        let run = scene.inject(&format!("reset --when {when} --skip 100 --times 1"));
        let skipped = scene.connect();
        skipped.write(inserts(100).bytes());
        assert!((0..100).all(|_| skipped.read().is_ok()));
        assert_eq!(skipped.query(INSERT), RESET, "{when}");
        assert!(run.interrupt().exits(0).all(Event::Note).is_empty());
    }
    let run = scene.inject("reset --when before-commit --skip 100 --times 1");
    connection.assert_works();
    assert_eq!(connection.exchange(inserts(200)), RESET);
    run.interrupt().exits(0).says("also hit the earlier ones");
}

#[test]
fn behind_a_pooler_a_first_write_that_cannot_be_judged_is_noted() {
    let scene = Scene::create();
    let pooler = PgBouncer::start(&scene.postgres);
    let connection = scene.agent.connect(pooler.address);
    let (cgroup, port) = (&scene.cgroup, pooler.address.port());
    let line = format!("inject reset --when before-commit --cgroup {cgroup} --port {port} --json");
    let run = scene.pgchaos.call(&line).start().armed();
    assert_eq!(connection.query(INSERT), Ok(vec![]));
    assert_eq!(connection.query(INSERT), RESET);
    run.interrupt().says("may have been in autocommit");
}

#[test]
fn a_hit_says_whether_the_statement_or_a_later_commit_lost_its_reply() {
    let scene = Scene::create();
    let run = scene.inject("reset --when after-commit --sql 'into notes'");
    assert_eq!(scene.connect().query(INSERT), RESET);
    let connection = scene.connect();
    connection.query("begin").unwrap();
    connection.query(INSERT).unwrap();
    assert_eq!(connection.query("commit"), RESET);
    let ended = run.interrupt();
    let commits: Vec<_> = ended
        .all(Event::Hit)
        .iter()
        .map(|hit| hit["commit"].clone())
        .collect();
    assert_eq!(commits, [serde_json::Value::Null, "explicit".into()]);
}
