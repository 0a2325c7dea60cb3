//! However TCP cuts, repeats and reorders a stream, each moment comes once, with the right byte.

use std::cell::Cell;

use bytes::BytesMut;
use chaos_ebpf::wire::{
    Flags, Matcher, Outcome, Pattern, Source, UprobeSite, WINDOW, When, Window,
};
use postgres_protocol::message::backend::Message;

use crate::capture::{self, Capture};
use crate::connection::{Connection, direction, every_moment};
use crate::messages::*;

/// The outcome of each byte of the replies and of the requests, fed one at a time.
fn by_byte(capture: &Capture, matchers: &[Matcher]) -> [Vec<Outcome>; 2] {
    let (mut connection, mut outcomes) = (Connection::fresh(matchers), [vec![], vec![]]);
    for write in &capture.writes {
        let each = write
            .bytes
            .iter()
            .map(|byte| connection.feed(write.is_request, &[*byte]));
        outcomes[usize::from(write.is_request)].extend(each);
    }
    outcomes
}

#[test]
fn replies_trip_where_postgres_protocol_ends_their_messages() {
    for capture in capture::in_plaintext() {
        let [outcomes, _] = by_byte(&capture, &every_moment(None));
        let replies = capture.writes.iter().filter(|write| !write.is_request);
        let mut stream = BytesMut::from_iter(replies.flat_map(|write| &write.bytes));
        let (mut expected, mut wrote) = (vec![[false; 4]; stream.len()], false);
        while !stream.is_empty() {
            if stream[0] == b'v' {
                // The crate does not know NegotiateProtocolVersion.
                stream = stream.split_off(1 + usize::from(stream[4]));
            }
            let message = Message::parse(&mut stream).unwrap().unwrap();
            let [ran, committed, in_transaction, ready] =
                &mut expected[outcomes.len() - stream.len() - 1];
            match message {
                Message::CommandComplete(body) => {
                    let tag = body.tag().unwrap();
                    (*ran, *committed) = (true, tag == "COMMIT");
                    wrote = tag.starts_with("INSERT")
                        || wrote && !["COMMIT", "ROLLBACK"].contains(&tag);
                }
                // In these captures, only inserts are suspended.
                Message::PortalSuspended => (*ran, wrote) = (true, true),
                Message::CopyInResponse(_) => wrote = true,
                Message::ErrorResponse(_) => wrote = false,
                Message::ReadyForQuery(body) => {
                    (*ready, *in_transaction) = (true, body.status() == b'T');
                    *committed = std::mem::take(&mut wrote) && body.status() == b'I';
                }
                _ => {}
            }
        }
        for (at, (outcome, expected)) in outcomes.into_iter().zip(expected).enumerate() {
            let [ran, committed, in_transaction] =
                [When::AfterStatement, When::AfterCommit, When::InTransaction]
                    .map(|when| trips(outcome, when));
            let actual = [
                ran,
                committed,
                in_transaction,
                outcome.flags.has(Flags::READY),
            ];
            assert_eq!(actual, expected, "{} at byte {at}", capture.name);
        }
    }
}

#[test]
fn a_segment_trips_what_its_new_bytes_would_one_by_one() {
    let patterns = [
        None,
        Some(Pattern::Sql("into t")),
        Some(Pattern::Statement("commit")),
    ];
    let matchers = patterns.map(every_moment).concat();
    for capture in capture::in_plaintext() {
        let truth = by_byte(&capture, &matchers);
        for seed in 0..50 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut connection, mut streams) = (Connection::fresh(&matchers), [vec![], vec![]]);
            for write in &capture.writes {
                let side = usize::from(write.is_request);
                streams[side].extend(&write.bytes);
                let (stream, reach) = (&streams[side], 2 << (seed % 10));
                while connection.delivered[side] < stream.len() {
                    let next = connection.delivered[side];
                    let start = match random.u8(..4) {
                        0 => random.usize(next.saturating_sub(reach)..=next),
                        1 => random.usize(next..stream.len()),
                        _ => next,
                    };
                    let end = stream.len().min(start + random.usize(1..reach));
                    let outcome = connection.segment(write.is_request, start, &stream[start..end]);
                    let new = &truth[side][next..connection.delivered[side]];
                    let gap = if start > next { Flags::GAP } else { Flags(0) };
                    let expected = new.iter().fold((0, gap), |(rules, flags), byte| {
                        (rules | byte.tripped, flags | byte.flags)
                    });
                    assert_eq!(
                        (outcome.tripped, outcome.flags),
                        expected,
                        "{}, seed {seed}",
                        capture.name
                    );
                }
            }
        }
    }
}

#[test]
fn bodies_that_do_not_matter_are_not_read() {
    struct Counted(Vec<u8>, Cell<usize>);
    impl Source for Counted {
        fn read(&self, offset: u32, len: u32, window: &mut Window) -> bool {
            self.1.update(|total| total + len as usize);
            self.0.read(offset, len, window)
        }
    }
    let mut connection = Connection::fresh(&every_moment(None));
    let (session, store) = (&mut connection.session, &connection.store);
    let bulk = query("commit").repeat(20_000);

    let sent = [
        startup(),
        parse("", "select $1"),
        bind("", "", &bulk),
        execute(""),
        message(b'd', &bulk),
        sync(),
    ];
    let sent = Counted(sent.concat(), Cell::new(0));
    let outcome = session.read_plaintext(
        direction(true),
        &sent,
        sent.0.len() as u32,
        UprobeSite::Agent,
        store,
    );
    assert!(trips(outcome, When::BeforeStatement) && !trips(outcome, When::BeforeCommit));
    assert!(sent.1.get() <= 3 * WINDOW);

    let answered = [
        ready(b'I'),
        row(&complete("COMMIT").repeat(20_000)),
        complete("SELECT 1"),
        ready(b'I'),
    ];
    let answered = Counted(answered.concat(), Cell::new(0));
    let outcome = session.read_plaintext(
        direction(false),
        &answered,
        answered.0.len() as u32,
        UprobeSite::Agent,
        store,
    );
    assert!(trips(outcome, When::AfterStatement) && !trips(outcome, When::AfterCommit));
    assert!(answered.1.get() <= 2 * WINDOW);
}
