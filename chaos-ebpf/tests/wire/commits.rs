//! Replies that mislead, as the server gave them.

use chaos_ebpf::wire::{Flags, Pattern, When};

use crate::capture;
use crate::connection::{Connection, every_moment};
use crate::messages::{complete, query, ready, trips};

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
    assert_commits("copy", "................BA");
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
