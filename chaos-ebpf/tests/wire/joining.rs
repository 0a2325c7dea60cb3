//! Connections that were opened earlier, and places lost.

use chaos_ebpf::wire::{Flags, Pattern, When};

use crate::capture;
use crate::connection::{Connection, every_moment};
use crate::drivers::DRIVERS;
use crate::messages::*;

#[test]
fn joined_at_any_write_it_never_invents_a_commit_and_misses_none_unannounced() {
    for (driver, _) in DRIVERS {
        for pattern in [None, Some(Pattern::Sql("insert"))] {
            let (capture, matchers) = (capture::named(driver), every_moment(pattern));
            let truth = capture.replay(&matchers);
            for first in 0..truth.len() {
                let mut connection = Connection::midway(&matchers);
                let (mut has_been_idle, mut blind) = (false, false);
                for (write, truth) in capture.writes.iter().zip(&truth).skip(first) {
                    let outcome = connection.feed(write.is_request, &write.bytes);
                    assert!(
                        !outcome.flags.has(Flags::LOST | Flags::SEEKING),
                        "{driver} from {first}"
                    );
                    blind |= outcome.flags.has(Flags::BLIND);
                    for when in [When::BeforeCommit, When::AfterCommit] {
                        if trips(outcome, when) || has_been_idle && !blind {
                            assert_eq!(
                                trips(outcome, when),
                                trips(*truth, when),
                                "{driver} from {first}"
                            );
                        }
                    }
                    has_been_idle |= connection.session.status() == b'I';
                }
            }
        }
    }
}

#[test]
fn a_statement_prepared_earlier_is_a_blind_spot_but_its_commit_is_still_proved() {
    let mut connection = Connection::midway(&every_moment(None));
    let outcome = connection.send(&[run("S_1"), sync()]);
    assert_eq!(outcome.flags, Flags::BLIND);
    assert!(trips(outcome, When::BeforeStatement));
    assert!(trips(
        connection.receive(&[message(b'2', b""), complete("COMMIT")]),
        When::AfterCommit
    ));
}

#[test]
fn it_finds_its_place_after_joining_inside_a_result() {
    let mut connection = Connection::midway(&every_moment(Some(Pattern::Sql("delete"))));
    let result = [
        row(b"COMMIT\0").repeat(100),
        complete("SELECT 100"),
        ready(b'I'),
    ]
    .concat();
    assert_eq!(
        connection.feed(false, &result[3..700]).flags,
        Flags::SEEKING
    );
    assert_eq!(connection.feed(false, &result[700..]).flags, Flags::READY);
    assert!(trips(
        connection.send(&[query("delete from t")]),
        When::BeforeCommit
    ));
    assert!(trips(
        connection.receive(&[complete("DELETE 1"), ready(b'I')]),
        When::AfterCommit
    ));
}

#[test]
fn it_finds_its_place_after_joining_inside_a_request() {
    let mut connection = Connection::midway(&every_moment(Some(Pattern::Sql("delete"))));
    assert_eq!(
        connection.feed(true, b"Q; commit; delete from t\0").flags,
        Flags::SEEKING
    );
    connection.receive(&[complete("DELETE 1"), ready(b'I')]);
    let long = query(&format!("delete from t{}", " ".repeat(2000)));
    assert_eq!(connection.feed(true, &long[..1448]).flags, Flags(0));
    assert!(trips(
        connection.feed(true, &long[1448..]),
        When::BeforeCommit
    ));
    assert!(trips(
        connection.receive(&[complete("DELETE 1"), ready(b'I')]),
        When::AfterCommit
    ));
}

#[test]
fn bytes_delivered_unseen_are_a_lost_place_and_not_an_endless_gap() {
    for unseen_are_requests in [false, true] {
        let mut connection = Connection::ready(&every_moment(Some(Pattern::Sql("delete"))));
        connection.send(&[parse("", "delete from t"), run("")]);
        connection.delivered[usize::from(unseen_are_requests)] += 100;
        let flags = connection.send(&[sync()]).flags | connection.receive(&[ready(b'I')]).flags;
        assert_eq!(flags.0 & (Flags::LOST | Flags::GAP).0, Flags::LOST.0);
        for (sql, expected) in [("UPDATE 1", false), ("DELETE 1", true)] {
            connection.send(&[query(sql)]);
            assert_eq!(
                trips(
                    connection.receive(&[complete(sql), ready(b'I')]),
                    When::AfterCommit
                ),
                expected
            );
        }
    }
}

#[test]
fn a_header_that_cannot_be_is_a_lost_place() {
    for header in [
        b"?\0\0\0\x04",
        b"Q\0\0\0\x03",
        b"S\0\0\0\x05",
        b"Q\x7f\0\0\0",
    ] {
        let mut connection = Connection::ready(&[]);
        assert_eq!(connection.feed(true, header).flags, Flags::LOST);
        assert_eq!(
            connection.send(&[query("commit")]).flags,
            Flags::WOULD_COMMIT
        );
    }
}

#[test]
fn tls_is_recognised_midway() {
    for is_request in [false, true] {
        assert_eq!(
            Connection::midway(&[])
                .feed(is_request, b"\x17\x03\x03\x00\x02ab")
                .flags,
            Flags::TLS
        );
    }
}

#[test]
fn a_first_write_that_may_be_in_autocommit_is_reported_if_it_cannot_trip() {
    let mut connection = Connection::midway(&every_moment(None));
    for is_first in [true, false] {
        let sent = connection.send(&[query("insert into t values (1)")]);
        assert_eq!(sent.flags.has(Flags::STATUS_UNKNOWN), is_first);
        assert_eq!(trips(sent, When::BeforeCommit), !is_first);
        connection.receive(&[complete("INSERT 0 1"), ready(b'I')]);
    }
    for sql in ["select 1", "begin; insert into t values (1)"] {
        let sent = Connection::midway(&every_moment(None)).send(&[query(sql)]);
        assert_eq!(sent.flags, Flags(0), "{sql}");
    }
}
