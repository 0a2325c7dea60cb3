//! Replies that mislead, as the server gave them.

use chaos_ebpf::wire::{Committer, Flags, Pattern, Store, When};

use crate::capture;
use crate::connection::{Connection, every_moment};
use crate::messages::*;

/// A sign for each turn after the start-up: `B` for a request that trips `before-commit`, `A` for
/// a reply that trips `after-commit`, and `.` for any other.
fn commits(name: &str, sql: Option<&str>) -> String {
    let capture = capture::named(name);
    let outcomes = capture.replay(&every_moment(sql.map(Pattern::Sql)));
    let writes: Vec<_> = capture
        .writes
        .iter()
        .map(|write| write.is_request)
        .zip(outcomes)
        .collect();
    let sign = |turn: &[(bool, _)]| {
        let any = |when| turn.iter().any(|(_, outcome)| trips(*outcome, when));
        match (any(When::BeforeCommit), any(When::AfterCommit)) {
            (true, _) => 'B',
            (_, true) => 'A',
            _ => '.',
        }
    };
    writes
        .chunk_by(|a, b| a.0 == b.0)
        .skip(2)
        .map(sign)
        .collect()
}

#[track_caller]
fn assert_commits(name: &str, expected: &str) {
    assert_eq!(commits(name, None), expected);
    assert_eq!(commits(name, Some("insert")), expected);
}

#[test]
fn command_complete_before_sync_is_no_commit() {
    assert_commits("flush", "..BA");
}

#[test]
fn returned_rows_before_sync_are_no_commit() {
    assert_commits("returning", "..BA");
}

#[test]
fn a_deferred_constraint_that_fails_is_no_commit() {
    assert_commits("deferred", "B.B...B.");
}

#[test]
fn parse_and_sync_run_nothing() {
    assert_commits("parse-only", "....");
    for outcome in capture::named("parse-only").replay(&every_moment(None)) {
        assert!(!trips(outcome, When::BeforeStatement) && !trips(outcome, When::AfterStatement));
    }
}

#[test]
fn commit_and_chain_commits_and_starts_afresh() {
    assert_eq!(commits("chain", None), "..BABA");
    assert_eq!(commits("chain", Some("insert")), "..BA..");
}

#[test]
fn an_error_after_the_commit_does_not_undo_it() {
    assert_commits("error-after-commit", "BA");
}

#[test]
fn commit_of_a_failed_transaction_is_no_commit() {
    assert_commits("failed", "......");
}

#[test]
fn a_transaction_saved_by_a_savepoint_keeps_its_statements() {
    assert_commits("savepoint", "......BA");
}

#[test]
fn a_failed_batch_is_no_commit_and_does_not_confuse_the_next() {
    assert_commits("failed-pipeline", "B.....BA");
}

#[test]
fn copy_commits_at_the_sync_that_the_server_heeds() {
    assert_eq!(commits("copy", Some("copy t")), "B..A..BA..........");
    assert_eq!(commits("copy", Some("insert")), "................BA");
    assert_eq!(commits("copy", None), "B..A..BA........BA");
}

#[test]
fn notices_notifications_and_empty_statements_are_no_executions() {
    assert_commits("asides", "..BA..BA");
}

#[test]
fn end_inside_a_function_is_no_commit() {
    assert_commits("bodies", "....");
    let outcomes = capture::named("bodies").replay(&every_moment(Some(Pattern::Sql("insert"))));
    assert!(trips(outcomes[3], When::AfterStatement));
}

#[test]
fn a_prepared_transaction_commits_only_at_commit_prepared() {
    let mut connection = Connection::ready(&every_moment(None));
    let sent = connection.send(&[query("begin; delete from t; prepare transaction 'x'")]);
    assert!(!sent.flags.has(Flags::WOULD_COMMIT));
    let tags = ["BEGIN", "DELETE 1", "PREPARE TRANSACTION"]
        .map(complete)
        .concat();
    assert!(!trips(
        connection.receive(&[tags, ready(b'I')]),
        When::AfterCommit
    ));
    assert!(trips(
        connection.send(&[query("commit prepared 'x'")]),
        When::BeforeCommit
    ));
    assert!(trips(
        connection.receive(&[complete("COMMIT PREPARED")]),
        When::AfterCommit
    ));
}

#[test]
fn an_implicit_transaction_can_be_rolled_back() {
    let mut connection = Connection::ready(&every_moment(None));
    assert!(!trips(
        connection.send(&[query("delete from t; abort")]),
        When::BeforeCommit
    ));
    let outcome = connection.receive(&[complete("DELETE 1"), complete("ROLLBACK"), ready(b'I')]);
    assert!(!trips(outcome, When::AfterCommit));
}

#[test]
fn an_autocommit_select_is_a_commit_only_to_a_rule_that_names_it() {
    for (pattern, expected) in [(None, false), (Some(Pattern::Sql("claim_job")), true)] {
        let mut connection = Connection::ready(&every_moment(pattern));
        assert_eq!(
            trips(
                connection.send(&[query("select claim_job()")]),
                When::BeforeCommit
            ),
            expected
        );
        assert_eq!(
            trips(
                connection.receive(&[complete("SELECT 1"), ready(b'I')]),
                When::AfterCommit
            ),
            expected
        );
    }
}

#[test]
fn in_transaction_waits_for_the_matching_statement() {
    let mut connection = Connection::ready(&every_moment(Some(Pattern::Sql("delete"))));
    for (sql, status, expected) in [
        ("BEGIN", b'T', false),
        ("DELETE 1", b'T', true),
        ("COMMIT", b'I', false),
        ("BEGIN", b'T', false),
    ] {
        connection.send(&[query(sql)]);
        let outcome = connection.receive(&[complete(sql), ready(status)]);
        assert_eq!(
            (
                trips(outcome, When::InTransaction),
                connection.session.status()
            ),
            (expected, status)
        );
        assert_eq!(trips(outcome, When::Idle), status == b'I');
    }
}

#[test]
fn every_form_of_autocommit_write_is_a_commit_without_a_matcher() {
    for (sql, tag, expected) in [
        (
            "with a as (insert into t values (1) returning x) select * from a",
            "SELECT 1",
            true,
        ),
        (
            "with a as (select 1), b as materialized (delete from t) table a",
            "SELECT 1",
            true,
        ),
        (
            "with a as (with b as (select 1) update t set x = 1) select 1",
            "SELECT 1",
            true,
        ),
        ("call work(1)", "CALL", true),
        ("do $$ begin insert into t values (1); end $$", "DO", true),
        (
            "copy t (a, b) from '/tmp/rows' with (format csv)",
            "COPY 2",
            true,
        ),
        ("copy (delete from t returning x) to stdout", "COPY 2", true),
        ("truncate t", "TRUNCATE TABLE", true),
        (
            "with a as (select * from t for update) select * from a",
            "SELECT 1",
            false,
        ),
        (
            "with a (update) as (select 1) select (update) from a",
            "SELECT 1",
            false,
        ),
        ("copy (select * from t) to stdout", "COPY 2", false),
        ("copy t to stdout", "COPY 2", false),
        ("discard all", "DISCARD ALL", false),
    ] {
        for request in [query(sql), [parse("", sql), run(""), sync()].concat()] {
            let mut connection = Connection::ready(&every_moment(None));
            let before = trips(connection.send(&[request]), When::BeforeCommit);
            let reply = connection.receive(&[complete(tag), ready(b'I')]);
            assert_eq!(
                [before, trips(reply, When::AfterCommit)],
                [expected; 2],
                "{sql}"
            );
        }
    }
}

#[test]
fn an_autocommit_query_that_calls_a_function_is_reported_as_a_possible_write() {
    let may_write = |pattern, sql| {
        let mut connection = Connection::ready(&every_moment(pattern));
        let is_flagged = connection.send(&[query(sql)]).flags.has(Flags::MAY_WRITE);
        let text = connection.store.text(connection.session.call_text_id());
        is_flagged.then(|| text.unwrap().as_bytes().to_vec())
    };
    for sql in [
        "select claim_job()",
        "SELECT id FROM jobs.\"Fetch\" ($1)",
        "with a as (select finish(1)) select count(*) from a",
    ] {
        assert_eq!(may_write(None, sql), Some(sql.into()));
        assert_eq!(may_write(Some(Pattern::Sql("other")), sql), None);
    }
    for sql in [
        "select count(*), now() from t where a in (1) and (b or exists (select 1))",
        "with a (x) as (select 1) select x from a",
        "begin; select claim_job()",
        "select claim_job(); delete from t",
        "create table t (n int)",
    ] {
        assert_eq!(may_write(None, sql), None, "{sql}");
    }
}

#[test]
fn a_rule_knows_whether_its_statement_or_a_later_step_committed() {
    let update = || [parse("", "update other"), run("")].concat();
    let done = || complete("UPDATE 1");
    let explicit = vec![
        (
            query("begin; update other"),
            [complete("BEGIN"), done(), ready(b'T')].concat(),
        ),
        (query("commit"), [complete("COMMIT"), ready(b'I')].concat()),
    ];
    let flushed = vec![
        ([update(), message(b'H', b"")].concat(), done()),
        (sync(), ready(b'I')),
    ];
    let autocommit = vec![([update(), sync()].concat(), [done(), ready(b'I')].concat())];
    let mut connection = Connection::ready(&every_moment(Some(Pattern::Sql("update other"))));
    let mut unselective = Connection::ready(&every_moment(None));
    for (turns, expected, without_matcher) in [
        (explicit, Committer::EXPLICIT, Committer::ITSELF),
        (autocommit.clone(), Committer::ITSELF, Committer::ITSELF),
        (flushed, Committer::IMPLICIT, Committer::IMPLICIT),
        (autocommit, Committer::ITSELF, Committer::ITSELF),
    ] {
        for (connection, expected) in [
            (&mut connection, expected),
            (&mut unselective, without_matcher),
        ] {
            for (request, reply) in &turns {
                connection.feed(true, request);
                connection.feed(false, reply);
            }
            for when in [When::BeforeCommit, When::AfterCommit] {
                let tables = connection.store.tables();
                assert_eq!(
                    connection.session.committer(when as u32, tables),
                    expected,
                    "{when:?}"
                );
            }
        }
        assert_eq!(connection.text(When::AfterCommit as u32), "update other");
    }
}
