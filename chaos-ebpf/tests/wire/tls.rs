//! Plaintext from probes, on a connection whose packets are TLS.

use chaos_ebpf::wire::{Flags, Outcome, Pattern, Tap, When};

use crate::capture;
use crate::connection::{Connection, direction, every_moment};
use crate::messages::*;

const RECORD: &[u8] = b"\x17\x03\x03\x00\x02ab";

impl Connection {
    fn tap(&mut self, tap: Tap, is_request: bool, bytes: &[u8]) -> Outcome {
        let (direction, len) = (direction(is_request), bytes.len() as u32);
        self.session
            .read_plaintext(direction, bytes, len, tap, &self.store)
    }

    /// The server's probes see the negotiation too.
    fn encrypted(mut self) -> Self {
        self.send(&[ssl_request()]);
        self.tap(Tap::Server, true, &ssl_request());
        self.feed(false, b"S");
        self
    }
}

#[test]
fn probes_see_what_packets_would_from_the_startup_or_after_it() {
    let matchers = every_moment(Some(Pattern::Sql("insert")));
    for capture in capture::in_plaintext() {
        let truth = capture.replay(&matchers);
        for (tap, first) in [(Tap::Server, 0), (Tap::Agent, 0), (Tap::Server, 1)] {
            let mut connection = Connection::fresh(&matchers).encrypted();
            for (write, truth) in capture.writes.iter().zip(&truth).skip(first) {
                let outcome = connection.tap(tap, write.is_request, &write.bytes);
                assert_eq!(outcome.tripped, truth.tripped, "{}", capture.name);
                assert_eq!(outcome.flags, truth.flags | Flags::TLS);
                assert_eq!(connection.feed(write.is_request, RECORD).tripped, 0);
            }
        }
    }
}

#[test]
fn the_servers_probes_leave_a_plaintext_connection_to_its_packets() {
    let mut connection = Connection::ready(&every_moment(None));
    assert_eq!(
        connection.tap(Tap::Server, true, &query("commit")),
        Outcome::NOTHING
    );
    assert!(trips(
        connection.send(&[query("commit")]),
        When::BeforeCommit
    ));
}

#[test]
fn memory_that_cannot_be_read_is_a_lost_place() {
    let mut connection = Connection::fresh(&[]).encrypted();
    connection.tap(Tap::Server, true, &startup());
    let outcome = connection.session.read_plaintext(
        direction(true),
        &[][..],
        12,
        Tap::Server,
        &connection.store,
    );
    assert_eq!(outcome.flags, Flags::LOST | Flags::TLS);
}
