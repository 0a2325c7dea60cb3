//! How connections open.

use chaos_ebpf::wire::{Flags, Outcome, When};

use crate::capture;
use crate::connection::{Connection, every_moment};
use crate::messages::*;

fn opening(code: [u16; 2], body: &[u8]) -> Vec<u8> {
    let len = (body.len() as u32 + 8).to_be_bytes();
    [
        &len[..],
        &code[0].to_be_bytes(),
        &code[1].to_be_bytes(),
        body,
    ]
    .concat()
}

fn gssenc_request() -> Vec<u8> {
    opening([1234, 5680], b"")
}

fn fresh() -> Connection {
    Connection::fresh(&every_moment(None))
}

#[test]
fn refused_encryption_leaves_the_connection_readable() {
    let mut connection = fresh();
    for request in [gssenc_request(), ssl_request()] {
        assert_eq!(connection.send(&[request]).flags, Flags(0));
        assert_eq!(connection.feed(false, b"N").flags, Flags(0));
    }
    connection.send(&[opening([3, 2], b"user\0app\0\0")]);
    assert_eq!(
        connection.receive(&[message(b'R', &[0, 0, 0, 3])]).flags,
        Flags(0)
    );
    assert!(!trips(
        connection.send(&[message(b'p', b"commit\0")]),
        When::BeforeStatement
    ));
    let long_key = message(b'K', &[7; 4 + 32]);
    assert_eq!(
        connection
            .receive(&[message(b'R', &[0; 4]), long_key, ready(b'I')])
            .flags,
        Flags::READY
    );
    assert!(trips(
        connection.send(&[query("commit")]),
        When::BeforeCommit
    ));
}

#[test]
fn accepted_encryption_is_reported() {
    let flags: Vec<_> = capture::named("tls")
        .replay(&[])
        .iter()
        .map(|outcome| outcome.flags)
        .collect();
    assert_eq!(flags, [Flags(0), Flags::TLS, Flags::TLS]);

    let mut connection = fresh();
    connection.send(&[gssenc_request()]);
    assert_eq!(connection.feed(false, b"G").flags, Flags::GSS);
    assert_eq!(
        connection.send(&[startup(), query("commit")]).flags,
        Flags::GSS
    );
}

#[test]
fn direct_tls_is_reported() {
    let client_hello = &capture::named("tls").writes[2].bytes;
    assert_eq!(fresh().feed(true, client_hello).flags, Flags::TLS);
}

#[test]
fn a_cancel_request_trips_with_a_key_of_either_protocol_version() {
    for key_len in [4, 32, 256] {
        let request = opening([1234, 5678], &vec![7; 4 + key_len]);
        let (head, last) = request.split_at(request.len() - 1);
        let mut connection = fresh();
        assert!(!trips(connection.feed(true, head), When::Cancel));
        assert!(trips(connection.feed(true, last), When::Cancel));
    }
    assert!(!trips(fresh().send(&[startup()]), When::Cancel));
}

#[test]
fn another_protocol_is_told_in_both_directions_and_trips_nothing() {
    let mut connection = fresh();
    for (is_request, bytes) in [
        (true, "GET /"),
        (true, "a"),
        (false, "200"),
        (true, "GET /"),
    ] {
        let outcome = connection.feed(is_request, bytes.as_bytes());
        assert_eq!(outcome, Outcome::NOTHING.with(Flags::FOREIGN));
    }
}

#[test]
fn a_fatal_error_is_no_earnest_answer() {
    let mut connection = fresh();
    connection.send(&[startup()]);
    assert_eq!(
        connection.receive(&[message(b'E', b"SFATAL\0\0")]).flags,
        Flags(0)
    );
    assert!(!connection.session.is_idle());
}
