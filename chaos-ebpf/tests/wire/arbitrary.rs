//! What must hold for any bytes at all. The fuzz target includes this file too.

use chaos_ebpf::wire::{Flags, Matcher, Pattern, When, collapsed_forms, normal_forms};
use chaos_ebpf::{RecordStart, encrypts, record_length, starts_record};

use crate::connection::{Connection, every_moment, rule};

/// Reads `input` as a conversation, as a TLS record, and as SQL.
pub fn check(input: &[u8]) {
    input.first_chunk().into_iter().for_each(check_record);
    check_conversation(input);
    check_sql(&String::from_utf8_lossy(input).replace('\0', " "));
}

/// An input is a row of writes, each led by a byte: its direction in the top bit, then its length.
#[cfg(test)]
pub fn encode<'a>(writes: impl Iterator<Item = (bool, &'a [u8])>) -> Vec<u8> {
    let mut input = Vec::new();
    for (is_request, bytes) in writes {
        for part in bytes.chunks(0x7f) {
            input.push(u8::from(is_request) << 7 | part.len() as u8);
            input.extend(part);
        }
    }
    input
}

/// Nothing panics; a retransmission means nothing; and while the parser keeps its place, it does
/// not matter where a write is cut.
fn check_conversation(mut input: &[u8]) {
    let mut matchers = [
        None,
        Some(Pattern::Sql("t v")),
        Some(Pattern::Statement("end")),
    ]
    .map(every_moment)
    .concat();
    matchers.push(Matcher {
        min_rows: Some(2),
        ..rule(When::AfterCommit, None)
    });
    let (mut whole, mut cut) = (Connection::fresh(&matchers), Connection::fresh(&matchers));
    let mut midway = Connection::midway(&matchers);
    let (mut comparable, mut has_spoken) = (true, false);
    while let [lead, rest @ ..] = input {
        let is_request = lead >> 7 != 0;
        let (bytes, rest) = rest.split_at(rest.len().min(usize::from(lead & 0x7f)));
        input = rest;

        let at = midway.delivered[usize::from(is_request)];
        midway.feed(is_request, bytes);
        let again = midway.segment(is_request, at, bytes);
        assert_eq!(again.tripped, 0);

        let expected = whole.feed(is_request, bytes);
        let (head, tail) = bytes.split_at(bytes.len() / 3);
        let (head, tail) = (cut.feed(is_request, head), cut.feed(is_request, tail));
        let flags = head.flags | tail.flags;
        // The first reply is judged as a whole unless a StartupMessage explains it.
        has_spoken |= expected.flags.has(Flags::READY) && flags.has(Flags::READY);
        comparable &=
            !(flags | expected.flags).has(Flags::LOST | Flags::SEEKING | Flags::TLS | Flags::GSS);
        if comparable && has_spoken {
            assert_eq!(
                (head.tripped | tail.tripped, flags),
                (expected.tripped, expected.flags)
            );
        }
    }
}

/// No Postgres message is taken for a record, and no record for the ciphertext of more than it holds.
fn check_record(start: &RecordStart) {
    if starts_record([start[0], start[1], start[2]]) {
        assert!(start[0] != 0 && !start[0].is_ascii_graphic());
    }
    let length = record_length(start);
    assert!((length..length + 32).all(|plaintext| !encrypts(start, plaintext)));
}

/// Either form of a statement is its own form, and as a rule it matches the SQL that it came from.
pub fn check_sql(sql: &str) {
    let (Some(form), Some(collapsed)) = (normal_forms(sql).pop(), collapsed_forms(sql).pop())
    else {
        return;
    };
    assert_eq!(
        normal_forms(&form.text),
        std::slice::from_ref(&form),
        "{sql:?}"
    );
    // What is no SQL may have `...` in only some of its lists, which is refused.
    if !form.text.contains("...") {
        assert_matches(&form.text, sql);
    }
    // Or it may hide in brackets what decides where a statement begins or ends.
    let has_parts = form.text.contains(';') || form.text.contains("prepare");
    if !(has_parts && form.text.contains(['[', ']'])) {
        let again = collapsed_forms(&collapsed.text);
        assert_eq!(again[0].text, collapsed.text, "{sql:?}");
        assert_matches(&collapsed.text, sql);
    }
}

fn assert_matches(statement: &str, sql: &str) {
    let mut connection = Connection::fresh(&[rule(
        When::BeforeStatement,
        Some(Pattern::Statement(statement)),
    )]);
    connection.feed(true, b"\0\0\0\x09\0\x03\0\0\0");
    let query = [
        b"Q",
        &(sql.len() as u32 + 5).to_be_bytes()[..],
        sql.as_bytes(),
        b"\0",
    ]
    .concat();
    assert_eq!(connection.feed(true, &query).tripped, 1, "{sql:?}");
}
