//! SQL's own PREPARE and EXECUTE, and two-phase commit.

use chaos_ebpf::wire::{Flags, Matcher, Outcome, Pattern, When};

use crate::connection::{Connection, every_moment, rule};
use crate::messages::*;

const INSERT: Option<Pattern> = Some(Pattern::Sql("insert into t"));

/// Runs an autocommit Query, and says if it tripped `before-commit` and `after-commit`.
fn commits(connection: &mut Connection, sql: &str, tags: &[&str]) -> [bool; 2] {
    let (sent, answered) = exchange(connection, sql, tags);
    [
        trips(sent, When::BeforeCommit),
        trips(answered, When::AfterCommit),
    ]
}

fn exchange(connection: &mut Connection, sql: &str, tags: &[&str]) -> (Outcome, Outcome) {
    let sent = connection.send(&[query(sql)]);
    let completions: Vec<_> = tags.iter().map(|tag| complete(tag)).collect();
    (
        sent,
        connection.receive(&[completions.concat(), ready(b'I')]),
    )
}

#[test]
fn prepare_commits_nothing_and_execute_commits_what_it_names() {
    let whole = Some(Pattern::Statement("insert into t values (1)"));
    for pattern in [None, INSERT, whole] {
        for (defined, used) in [
            ("q (int)", "Q"),
            ("\"Big\"", "\"Big\""),
            ("\"q\"", "q"),
            ("transaction", "transaction"),
        ] {
            let connection = &mut Connection::ready(&every_moment(pattern));
            let write = format!("prepare {defined} as insert into t values ($1)");
            for sql in [&write, "prepare big as select 1"] {
                assert_eq!(commits(connection, sql, &["PREPARE"]), [false; 2], "{sql}");
            }
            assert_eq!(
                commits(connection, "execute big", &["SELECT 1"]),
                [false; 2]
            );
            let sql = format!("execute {used} (7)");
            assert_eq!(
                commits(connection, &sql, &["INSERT 0 1"]),
                [true; 2],
                "{write}"
            );
            assert_eq!(connection.text(When::AfterCommit as u32), sql);
        }
    }
}

#[test]
fn sql_and_the_protocol_share_their_names() {
    let connection = &mut Connection::ready(&every_moment(INSERT));
    exchange(
        connection,
        "prepare a as insert into t values ($1)",
        &["PREPARE"],
    );
    let sent = connection.send(&[parse("b", "insert into t values (1)"), run("a"), sync()]);
    assert!(trips(sent, When::BeforeCommit));
    connection.receive(&[complete("INSERT 0 1"), ready(b'I')]);
    assert_eq!(commits(connection, "execute b", &["INSERT 0 1"]), [true; 2]);
    assert!(
        connection
            .send(&[query("execute c")])
            .flags
            .has(Flags::BLIND)
    );
}

#[test]
fn a_statement_trigger_still_matches_a_prepare_as_written() {
    let sql = "prepare q as insert into t values (1)";
    for pattern in [INSERT, Some(Pattern::Statement(sql))] {
        let connection = &mut Connection::ready(&every_moment(pattern));
        let (sent, answered) = exchange(connection, sql, &["PREPARE"]);
        assert!(trips(sent, When::BeforeStatement) && trips(answered, When::AfterStatement));
    }
}

#[test]
fn commit_prepared_commits_the_statements_of_the_transaction_that_it_names() {
    let mut connection = Connection::ready(&every_moment(INSERT));
    for (name, table) in [("wanted", "t"), ("it''s other", "other")] {
        let sql = format!("begin; insert into {table} values (1); prepare transaction '{name}'");
        let tags = ["BEGIN", "INSERT 0 1", "PREPARE TRANSACTION"];
        assert_eq!(commits(&mut connection, &sql, &tags), [false; 2]);
    }
    // A transaction manager may commit on any connection.
    let manager = &mut Connection::ready(&[]);
    manager.store = connection.store;
    let tag = ["COMMIT PREPARED"];
    assert_eq!(
        commits(manager, "commit prepared 'it''s other'", &tag),
        [false; 2]
    );
    let (sent, answered) = exchange(manager, "COMMIT PREPARED 'wanted'", &tag);
    assert_eq!(sent.tripped, 1 << When::BeforeCommit as u32);
    assert!(trips(answered, When::AfterCommit) && !trips(answered, When::AfterStatement));
    assert_eq!(
        manager.text(When::AfterCommit as u32),
        "COMMIT PREPARED 'wanted'"
    );
    assert_eq!(
        commits(
            manager,
            "rollback prepared 'wanted'",
            &["ROLLBACK PREPARED"]
        ),
        [false; 2]
    );

    let (sent, answered) = exchange(manager, "commit prepared 'earlier'", &tag);
    assert!(sent.tripped == 0 && sent.flags.has(Flags::UNSEEN_TRANSACTION));
    assert!(answered.flags.has(Flags::UNSEEN_TRANSACTION));
}

#[test]
fn min_rows_holds_across_a_prepared_transaction() {
    let connection = &mut Connection::ready(&[Matcher {
        min_rows: Some(1),
        ..rule(When::AfterCommit, INSERT)
    }]);
    for (tag, expected) in [("INSERT 0 1", 1), ("INSERT 0 0", 0)] {
        let sql = "begin; insert into t select 1; prepare transaction 'x'";
        exchange(connection, sql, &["BEGIN", tag, "PREPARE TRANSACTION"]);
        let (_, answered) = exchange(connection, "commit prepared 'x'", &["COMMIT PREPARED"]);
        assert_eq!(answered.tripped, expected, "{tag}");
    }
}
