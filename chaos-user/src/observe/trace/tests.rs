use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use serde_json::json;

use super::*;
use crate::history::Sighting;
use crate::kernel::{LoggedStatement, LoggedTransaction, StatementLog};

const INSERT: &str = "insert into orders values (...)";

fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// Each has its time in ms, its port, its SQL and its line. Line 0 is the test's own.
fn announced(lines: &[(u64, u64, &str, u32)]) -> Announcements {
    let lines = lines.iter().map(|&(at, port, sql, line)| {
        let record = json!([sql, line == 0, [["/app/shop.py", line, "f", null]]]);
        format!("{} {port} {record}\n", ms(at).as_nanos())
    });
    let text = format!("not a record\n{}", String::from_iter(lines));
    Announcements::read(text.as_bytes(), Path::new("/app"))
}

fn line(announcements: &Announcements, wire: &str, port: Option<u64>, at: u64) -> Option<u32> {
    let words = Words::of(wire).pop()?;
    announcements.sender(&words, port, ms(at))?.stack[0].line
}

/// Each statement has its time in ms, and is the `INSERT`.
fn transaction(connection: u64, sent: &[u64], end: Option<(u64, bool)>) -> LoggedTransaction {
    let statements = sent.iter().map(|&at| LoggedStatement {
        statement: Some(0),
        sent: ms(at),
        changes: true,
        rows: Some(1),
        tag: None,
    });
    LoggedTransaction {
        connection,
        statements: statements.collect(),
        is_interactive: true,
        is_committed: end.is_some_and(|(_, is_committed)| is_committed),
        ended: end.map(|(at, _)| ms(at)),
    }
}

fn logged(transactions: Vec<LoggedTransaction>) -> (StatementLog, [Sighting; 1]) {
    let (mut log, text) = (StatementLog::default(), INSERT.into());
    log.transactions = transactions;
    let sighting = Sighting::default();
    (log, [Sighting { text, ..sighting }])
}

#[test]
fn a_statement_is_found_whatever_the_driver_made_of_its_values() {
    let sql = "UPDATE t SET a = a - $1, b = $1 WHERE c IN $1 AND d = $1";
    let announcements = announced(&[(1, 9, sql, 12)]);
    let wire = "update t set a = a - 5, b = -1.5 where c in (1, 2) and d = '{}'::jsonb";
    assert_eq!(line(&announcements, wire, Some(9), 2), Some(12));
    for other in [&wire.replace("a - 5", "a + 5"), "update t set a = a - 5"] {
        assert_eq!(line(&announcements, other, Some(9), 2), None, "{other}");
    }
    let cut = announced(&[(1, 9, "update t set a = a - $1, b = $1 whe ...", 12)]);
    assert_eq!(line(&cut, wire, Some(9), 2), Some(12));
}

#[test]
fn the_connection_and_the_time_tell_two_lines_apart_and_without_them_neither_is_named() {
    let sql = "select a from t";
    let announcements = announced(&[(1, 9, sql, 10), (2, 8, sql, 20), (5, 9, sql, 30)]);
    let line = |port, at| line(&announcements, sql, port, at);
    assert_eq!([line(Some(9), 3), line(Some(8), 3)], [Some(10), Some(20)]);
    assert_eq!([line(Some(9), 6), line(None, 1)], [Some(30), Some(10)]);
    assert_eq!(
        [line(Some(7), 3), line(None, 3), line(Some(9), 0)],
        [None; 3]
    );
}

#[test]
fn occurrences_count_from_the_tests_call_and_a_transaction_with_its_data_is_the_tests() {
    let sql = "insert into orders values ($1)";
    let by = |at, port, line| (at, port, sql, line);
    let announcements = announced(&[by(11, 1, 0), by(13, 1, 7), by(21, 2, 7), by(31, 3, 7)]);
    let (log, statements) = logged(vec![
        transaction(1, &[1], Some((2, true))),
        transaction(1, &[11], Some((12, true))),
        transaction(1, &[13], Some((14, true))),
        transaction(2, &[5, 21], Some((22, true))),
        transaction(3, &[31], Some((60, false))),
    ]);
    let recording = Recording {
        log: &log,
        statements: &statements,
        announcements: &announcements,
        ports: &HashMap::from([(1, 1), (2, 2), (3, 3)]),
        calls: Some(&[TestCall {
            test: "t".into(),
            during: ms(10)..ms(50),
        }]),
    };
    let transactions = recording.traces().transactions.into_iter();
    let each = transactions.map(|it| (it.steps[0].sent, it.steps[0].committed, it.is_the_tests));
    let expected = [(2, Some(2), false), (3, Some(3), true), (4, None, true)];
    assert_eq!(Vec::from_iter(each), expected);
}

#[test]
fn a_table_has_a_bound_only_if_all_of_its_rows_come_within_requests() {
    let requests = [ms(10)..ms(20), ms(20)..ms(30)];
    let bound = |sent: &[u64]| {
        let (log, statements) = logged(vec![transaction(1, sent, None)]);
        (row_counts(&log, &statements, &requests).inserts_a_request).remove("orders")
    };
    assert_eq!(bound(&[1, 11, 21, 22]), Some(2));
    assert_eq!(bound(&[11, 35]), None);
}
