//! What narrows a trigger: `sql`, `statement`, `min_rows` and `after_bytes`.

use pgchaos_tests::*;

#[test]
fn sql_is_blind_to_case_and_to_runs_of_white_space() {
    let scene = Scene::create();
    let connection = scene.connect();
    let _run = scene.inject("reset --when before-statement --sql 'Insert into  NOTES'");
    connection.query("insert into warmups values (1)").unwrap();
    assert_eq!(connection.query("INSERT\n\t INTO notes values (1)"), RESET);
}

#[test]
fn sql_is_found_deep_in_a_statement_that_comes_in_pieces() {
    let scene = Scene::create();
    let connection = scene.connect();
    let _run = scene.inject("reset --when before-statement --sql needle");
    let sql = format!(
        "insert into notes select length('{}') as needle",
        "x".repeat(16_000)
    );
    let query = Pipeline::default().query(&sql);
    let (first, second) = query.bytes().split_at(query.bytes().len() - 4);
    connection.write(first);
    connection.assert_silent();
    connection.write(second);
    assert_eq!(connection.read(), RESET);
    scene.postgres.wait_for_end_of(&connection);
    assert_eq!(scene.notes(), 0);
}

#[test]
fn statement_is_the_whole_statement_whatever_its_literals() {
    let scene = Scene::create();
    let connection = scene.connect();
    let _run =
        scene.inject("reset --when before-statement --statement \"select 1, 'a' from notes\"");
    connection
        .query("select 1, 'a' from notes where n > 0")
        .unwrap();
    connection.query("select n, 'a' from notes").unwrap();
    assert_eq!(connection.query("select 25, 'it''s' from notes"), RESET);
}

#[test]
fn a_named_statement_fires_when_it_runs_and_not_when_it_is_parsed() {
    let scene = Scene::create();
    let _run = scene.inject("reset --when before-statement --sql 'insert into notes'");
    let (matching, other) = (scene.connect(), scene.connect());
    for (connection, table) in [(&matching, "notes"), (&other, "warmups")] {
        let parse = Pipeline::default().parse("s1", &format!("insert into {table} values ($1)"));
        connection.exchange(parse.sync()).unwrap();
    }
    let run = || Pipeline::default().execute("s1", &["1"]).sync();
    assert_eq!(other.exchange(run()), Ok(vec![]));
    assert_eq!(matching.exchange(run()), RESET);
}

#[test]
fn a_statement_prepared_before_pgchaos_attached_is_no_quiet_pass() {
    let scene = Scene::create();
    let connection = scene.connect();
    let parse = Pipeline::default().parse("s1", "insert into notes values (1)");
    connection.exchange(parse.sync()).unwrap();
    let run = scene.inject("reset --when before-statement --sql insert --for 2s");
    connection
        .exchange(Pipeline::default().execute("s1", &[]).sync())
        .unwrap();
    run.finish().exits(4).says("prepared");
}

#[test]
fn with_a_commit_trigger_sql_picks_the_transaction() {
    let scene = Scene::create();
    let connection = scene.connect();
    let _run = scene.inject("reset --when after-commit --sql 'into notes'");
    let undone = ["begin", "insert into notes values (1)", "rollback"];
    let unrelated = ["begin", "insert into warmups values (1)", "commit"];
    let wanted = ["begin", "insert into notes values (2)", "select 1"];
    for sql in [undone, unrelated, wanted].concat() {
        connection.query(sql).expect(sql);
    }
    assert_eq!(connection.query("commit"), RESET);
    assert_eq!(scene.postgres.sql("table notes"), [["2"]]);
}

#[test]
fn min_rows_lets_smaller_results_pass() {
    let scene = Scene::create();
    let connection = scene.connect();
    let _run = scene.inject("reset --when after-commit --sql insert --min-rows 10");
    let insert = |rows| {
        connection.query(&format!(
            "insert into notes select generate_series(1, {rows})"
        ))
    };
    assert_eq!(
        [insert(0), insert(9), insert(10)],
        [Ok(vec![]), Ok(vec![]), RESET]
    );
    assert_eq!(scene.notes(), 19);
}

#[test]
fn min_rows_is_refused_where_the_fault_lands_before_the_reply() {
    let cgroup = Cgroup::create();
    let line =
        format!("inject reset --when before-statement --sql insert --min-rows 1 --cgroup {cgroup}");
    Pgchaos::create()
        .call(&line)
        .finish()
        .exits(2)
        .says("after-statement");
}

#[test]
fn after_bytes_lets_so_much_of_the_reply_through() {
    let scene = Scene::create();
    let connection = scene.connect();
    let _run = scene.inject("reset --when in-flight --sql repeat --after-bytes 200000");
    assert!(connection.query("select repeat('x', 100000)").is_ok());
    assert!(connection.query("select repeat('x', 150000)").is_ok());
    assert_eq!(connection.query("select repeat('x', 1000000)"), RESET);
}

#[test]
fn after_bytes_needs_no_trigger_and_leaves_a_shorter_reply_alone() {
    let scene = Scene::create();
    let connection = scene.connect();
    let _run = scene.inject("reset --after-bytes 1000");
    connection.assert_works();
    assert_eq!(connection.query("select repeat('x', 2000)"), RESET);
}

#[test]
fn a_statement_matcher_of_two_statements_is_refused() {
    let line = "inject reset --when in-flight --statement 'select 1; select 2' -- true";
    let ended = Pgchaos::create().call(line).finish();
    ended.exits(2).says("must hold one statement");
}

#[test]
fn a_crowd_of_prepared_statements_is_either_matched_or_doubted() {
    let scene = Scene::create();
    let (harmless, matching) = ("select 1", "select 'into notes'");
    for (crowd, times) in [(harmless, 3), (matching, 2), (matching, 1)] {
        let run = scene.inject(&format!(
            "reset --when before-commit --sql 'into notes' --times {times}"
        ));
        let (early, other) = (scene.connect(), scene.connect());
        let parse = Pipeline::default().parse("s", "insert into notes values (1)");
        early.exchange(parse.sync()).unwrap();
        // Portals share the kernel's tables with statements, and cost the server far less.
        let parse = Pipeline::default().parse("", crowd);
        other.exchange(parse.sync()).unwrap();
        for batch in 0..70 {
            let bind = |it: Pipeline, n| it.bind(&format!("{batch} {n}"), "");
            let portals = (0..1000).fold(Pipeline::default(), bind);
            other.exchange(portals.sync()).unwrap();
        }
        let insert = Pipeline::default().execute("s", &[]).sync();
        // The kernel's LRU is approximate, so the crowd need not push the statement out.
        let answer = early.exchange(insert);
        let was_forgotten = answer != RESET;
        if was_forgotten {
            assert_eq!((crowd, answer), (matching, Ok(vec![])));
        }
        let firings_left = times - u32::from(!was_forgotten);
        let next = if firings_left > 0 { RESET } else { Ok(vec![]) };
        assert_eq!(other.query("insert into notes values (2)"), next);
        let is_doubted = was_forgotten && firings_left > 1;
        let ended = run.interrupt().exits(if is_doubted { 4 } else { 0 });
        assert_eq!(ended.stderr().contains("may have forgotten"), was_forgotten);
    }
}

#[test]
fn an_error_arrives_between_two_whole_rows() {
    let scene = Scene::create();
    let sqlstate = |answer| match answer {
        Err(Failure::Server { sqlstate, .. }) => sqlstate,
        other => panic!("{:?}", other.map(|rows: Vec<_>| rows.len())),
    };
    let rows =
        |bytes, count| format!("select repeat('y', {bytes}) from generate_series(1, {count})");
    for moment in ["in-flight --after-bytes 50020", "after-statement"] {
        let run = scene.inject(&format!(
            "error --sqlstate 40001 --when {moment} --sql repeat"
        ));
        for sql in [rows(100, 2000), rows(1, 9000), rows(300_000, 2)] {
            assert_eq!(
                sqlstate(scene.connect().query(&sql)),
                "40001",
                "{moment} {sql}"
            );
        }
        assert!(!run.interrupt().exits(0).stderr().contains("FATAL"));
    }

    // The server sends full buffers, so this keeps the agent in the middle of a row.
    let trickle = |pause| {
        format!(
            "select repeat('y', 20000), pg_sleep({pause} * (n > 1)::int) from generate_series(1, 10000) n"
        )
    };
    for (pause, is_told) in [(0.002, true), (600.0, false)] {
        let run = scene.inject("error --sqlstate 40001 --at 300ms --every 100ms");
        let answer = scene.connect().query(&trickle(pause));
        let ended = run.interrupt().exits(0);
        if is_told {
            assert_eq!(sqlstate(answer), "40001");
        } else {
            assert_eq!(answer, Err(Failure::EndOfFile));
            ended.says("without its FATAL");
        }
    }
}
