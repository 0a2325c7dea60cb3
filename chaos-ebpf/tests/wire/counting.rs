//! How often a rule trips, where one segment holds many matches.

use chaos_ebpf::wire::{Pattern, Store, When};

use crate::connection::{Connection, every_moment};
use crate::messages::*;

fn take(connection: &mut Connection, when: When) -> u32 {
    (connection.session).take_trips(when as u32, connection.store.tables())
}

#[test]
fn each_statement_and_commit_of_a_segment_is_counted_once() {
    let connection = &mut Connection::ready(&every_moment(Some(Pattern::Sql("wanted"))));
    let batch = [run("wanted"), run("other"), run("wanted"), sync()].concat();
    connection.send(&[
        parse("wanted", "delete from wanted"),
        parse("other", "delete from other"),
        batch.repeat(700),
        query("begin; delete from wanted; commit; delete from other"),
    ]);
    let done = complete("DELETE 1");
    connection.receive(&[
        [done.repeat(3), ready(b'I')].concat().repeat(700),
        [
            complete("BEGIN"),
            done.clone(),
            complete("COMMIT"),
            done,
            ready(b'I'),
        ]
        .concat(),
    ]);
    for (when, expected) in [
        (When::BeforeStatement, 1401),
        (When::BeforeCommit, 701),
        (When::AfterStatement, 1401),
        (When::AfterCommit, 701),
    ] {
        assert_eq!(
            [take(connection, when), take(connection, when)],
            [expected, 0],
            "{when:?}"
        );
    }
}

/// With the key and the kernel's own header for an entry of a hash map.
#[test]
fn a_session_fits_an_allocation_of_4_kib() {
    assert!(size_of::<chaos_ebpf::wire::Session>() + 128 <= 4096);
}
