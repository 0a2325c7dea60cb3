//! Plaintext from probes, on a connection whose packets are TLS.

use chaos_ebpf::wire::{Flags, MemoryStore, Outcome, Pattern, UprobeSite, When, compile};

use crate::capture;
use crate::connection::{Connection, direction, every_moment, rule};
use crate::messages::*;

const RECORD: &[u8] = b"\x17\x03\x03\x00\x02ab";

impl Connection {
    fn site(&mut self, site: UprobeSite, is_request: bool, bytes: &[u8]) -> Outcome {
        let (direction, len) = (direction(is_request), bytes.len() as u32);
        self.session
            .read_plaintext(direction, bytes, len, site, &self.store)
    }

    /// The server's probes see the negotiation too.
    fn encrypted(mut self) -> Self {
        self.send(&[ssl_request()]);
        self.site(UprobeSite::Server, true, &ssl_request());
        self.feed(false, b"S");
        self
    }
}

#[test]
fn probes_see_what_packets_would_from_the_startup_or_after_it() {
    let matchers = every_moment(Some(Pattern::Sql("insert")));
    for capture in capture::in_plaintext() {
        let truth = capture.replay(&matchers);
        for (site, first) in [
            (UprobeSite::Server, 0),
            (UprobeSite::Agent, 0),
            (UprobeSite::Server, 1),
        ] {
            let mut connection = Connection::fresh(&matchers).encrypted();
            for (write, truth) in capture.writes.iter().zip(&truth).skip(first) {
                let outcome = connection.site(site, write.is_request, &write.bytes);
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
        connection.site(UprobeSite::Server, true, &query("commit")),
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
    connection.site(UprobeSite::Server, true, &startup());
    let outcome = connection.session.read_plaintext(
        direction(true),
        &[][..],
        12,
        UprobeSite::Server,
        &connection.store,
    );
    assert_eq!(outcome.flags, Flags::LOST | Flags::TLS);
}

#[test]
fn a_rule_that_lands_on_the_next_reply_waits_for_the_end_of_a_copys_data() {
    const COPY: &str = "copy t from stdin";
    let (done, fail) = (message(b'c', b""), message(b'f', b"no\0"));
    let calls_for_data = (false, message(b'G', &[0; 3]));
    let data = (true, message(b'd', b"1\n"));
    // Rule 0 is for the statement, rule 1 for the commit, and rule 2 lands on the request itself.
    let tripped = |first: Vec<u8>, rest: &[(bool, Vec<u8>)]| {
        let moments = [
            When::BeforeStatement,
            When::BeforeCommit,
            When::BeforeStatement,
        ];
        let mut compiled =
            compile(&moments.map(|when| rule(when, Some(Pattern::Sql("copy"))))).unwrap();
        compiled.tables.land_on_next_reply(0b011);
        let mut connection = Connection::ready(&[]);
        connection.store = MemoryStore::new(compiled);
        let writes = [&[(true, first), calls_for_data.clone(), data.clone()], rest].concat();
        let outcomes = writes
            .iter()
            .map(|(is_request, bytes)| connection.feed(*is_request, bytes));
        outcomes.map(|outcome| outcome.tripped).collect::<Vec<_>>()
    };
    let end = (true, done.clone());
    let ended = std::slice::from_ref(&end);
    assert_eq!(tripped(query(COPY), ended), [0b100, 0, 0, 0b011]);
    assert_eq!(
        tripped(query(&format!("begin; {COPY}; commit")), ended),
        [0b100, 0, 0, 0b011]
    );
    assert_eq!(
        tripped(query(&format!("begin; {COPY}")), ended),
        [0b100, 0, 0, 0b001]
    );
    assert_eq!(tripped(query(COPY), &[(true, fail)]), [0b100, 0, 0, 0]);
    assert_eq!(
        tripped(
            query(&format!("{COPY}; {COPY}")),
            &[end.clone(), calls_for_data.clone(), end.clone()]
        ),
        [0b100, 0, 0, 0, 0, 0b011]
    );
    let refusal = (false, [message(b'E', b"\0"), ready(b'I')].concat());
    assert_eq!(
        tripped(query(COPY), &[refusal, end.clone()]),
        [0b100, 0, 0, 0, 0]
    );
    assert_eq!(
        tripped(
            [parse("", COPY), run(""), sync()].concat(),
            &[end, (true, sync())]
        ),
        [0b100, 0, 0, 0b001, 0b010]
    );
}
