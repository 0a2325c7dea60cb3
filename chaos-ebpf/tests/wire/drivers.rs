//! Each driver commits nine inserts, in its own way. The word COMMIT is in every one of them.

use chaos_ebpf::wire::{Flags, Pattern, When};

use crate::capture;
use crate::connection::{Connection, every_moment};
use crate::messages::trips;

/// With the number of inserts that each runs; one is rolled back.
pub const DRIVERS: [(&str, usize); 7] = [
    ("psql", 10),
    ("psycopg", 10),
    ("asyncpg", 10),
    ("pgjdbc", 10),
    ("pgbench-simple", 9),
    ("pgbench-extended", 9),
    ("pgbench-prepared", 9),
];

#[test]
fn every_commit_trips_once_before_and_once_after() {
    for (driver, _) in DRIVERS {
        for pattern in [None, Some(Pattern::Sql("INSERT  into t"))] {
            let mut commits = String::new();
            for outcome in capture::named(driver).replay(&every_moment(pattern)) {
                assert!(
                    !outcome
                        .flags
                        .has(Flags::BLIND | Flags::LOST | Flags::SEEKING),
                    "{driver}"
                );
                assert_eq!(
                    outcome.flags.has(Flags::WOULD_COMMIT),
                    trips(outcome, When::BeforeCommit)
                );
                commits.extend(trips(outcome, When::BeforeCommit).then_some('('));
                commits.extend(trips(outcome, When::AfterCommit).then_some(')'));
            }
            assert_eq!(commits, "()".repeat(9), "{driver} {pattern:?}");
        }
    }
}

#[test]
fn every_insert_trips_and_leaves_its_text() {
    let matchers = every_moment(Some(Pattern::Sql("into t values")));
    for (driver, inserts) in DRIVERS {
        for (when, expected) in [
            (When::BeforeStatement, inserts),
            (When::AfterStatement, inserts),
            (When::BeforeCommit, 9),
            (When::AfterCommit, 9),
        ] {
            let (mut connection, mut count) = (Connection::fresh(&matchers), 0);
            for write in capture::named(driver).writes {
                if trips(connection.feed(write.is_request, &write.bytes), when) {
                    assert!(
                        connection
                            .text(when as u32)
                            .starts_with("insert into t values (")
                    );
                    count += 1;
                }
            }
            assert_eq!(count, expected, "{driver} {when:?}");
        }
    }
}

#[test]
fn one_statement_rule_serves_literals_and_parameters_alike() {
    let matchers = every_moment(Some(Pattern::Statement("INSERT INTO t VALUES(0,'')")));
    for (driver, _) in DRIVERS {
        // asyncpg's two autocommit inserts go on with RETURNING.
        let expected = if driver == "asyncpg" { 7 } else { 9 };
        let outcomes = capture::named(driver).replay(&matchers);
        let commits = outcomes
            .iter()
            .filter(|outcome| trips(**outcome, When::AfterCommit));
        assert_eq!(commits.count(), expected, "{driver}");
    }
}

#[test]
fn a_rule_for_another_statement_trips_nothing() {
    let matchers =
        &every_moment(Some(Pattern::Sql("delete from")))[When::BeforeStatement as usize..];
    for capture in capture::all() {
        assert!(
            capture
                .replay(matchers)
                .iter()
                .all(|outcome| outcome.tripped == 0),
            "{}",
            capture.name
        );
    }
}
