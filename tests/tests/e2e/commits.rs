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
        assert!(run.interrupt().all("hit").is_empty());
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
    assert!(run.interrupt().all("hit").is_empty());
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
