//! Feeds packets, and the plaintext that probes see, to the Postgres framing.
//!
//! User space fills `WIRE_TABLES` and `WIRE_STATES` from `wire::compile` before it attaches.
//!
//! A rule keeps the references to sessions apart: each function here takes one at most, does not
//! return it, and calls none of the others while it has it.

mod sessions;
mod sources;
mod store;

use aya_ebpf::bindings::__sk_buff;
use chaos_ebpf::atomic::replace_if;
use chaos_ebpf::wire::{Committer, Flags, Outcome, Segment, Session, Text, UprobeSite};
use chaos_ebpf::{Directions, Joined, PacketContext, mostly, rarely};

use sessions::{SessionEntry, find, follow, follow_in_table};
pub use sessions::{forget, take_slot};
use sources::{Packet, UserMemory};
use store::Maps;

use crate::global::global;
use crate::socket::Socket;

/// A TCP segment of the socket with this cookie.
#[repr(C)]
pub struct Payload {
    pub cookie: u64,
    pub seq: u32,
    /// As `bpf_skb_load_bytes` counts.
    pub offset: u32,
    pub len: u32,
    /// It matters only to the connection's first payload.
    pub joined: Joined,
}

/// Bytes in the current process that the socket with this cookie carries inside TLS. Each must
/// be fed once: so as many as the read or the write took, which may be fewer than it was given.
#[repr(C)]
pub struct Plaintext {
    pub cookie: u64,
    pub address: u64,
    pub len: u32,
    pub site: UprobeSite,
}

/// Call it for each segment with a payload.
#[inline(always)]
pub fn read_packet(skb: *mut __sk_buff, direction: Directions, payload: &mut Payload) -> Outcome {
    let mut outcome = Outcome::NOTHING.with(Flags::LOST);
    // SAFETY: see the module's rule.
    let entry = unsafe { follow(payload.cookie, payload.joined) };
    match (entry, direction) {
        (None, _) => {}
        (Some(entry), Directions::REQUEST) => read_request(skb, entry, payload, &mut outcome),
        (Some(entry), _) => read_reply(skb, entry, payload, &mut outcome),
    }
    outcome
}

/// Call it from a probe.
#[inline(always)]
pub fn read_plaintext(direction: Directions, plaintext: &mut Plaintext) -> Outcome {
    let mut outcome = Outcome::NOTHING.with(Flags::LOST);
    // SAFETY: see the module's rule.
    let entry = unsafe { follow(plaintext.cookie, Joined::MIDWAY) };
    match (entry, direction) {
        (None, _) => {}
        (Some(entry), Directions::REQUEST) => read_plain_request(entry, plaintext, &mut outcome),
        (Some(entry), _) => read_plain_reply(entry, plaintext, &mut outcome),
    }
    outcome
}

/// For a packet that stands for a backend's read or write at `address`. These come in order.
#[inline(always)]
pub fn read_memory(
    direction: Directions,
    address: u64,
    joined: Joined,
    context: &PacketContext,
) -> Outcome {
    let segment = &Segment {
        seq: context.packet.seq,
        offset: 0,
        len: context.packet.payload,
        delivered: context.packet.seq,
    };
    // SAFETY: see the module's rule.
    let followed = unsafe { follow_in_table(context.cookie, joined) };
    match (followed, Maps::of(context.cookie)) {
        (Some(SessionEntry { session, .. }), Some(maps)) => {
            session.read_segment(direction, &UserMemory(address), segment, &maps)
        }
        _ => Outcome::NOTHING.with(Flags::LOST),
    }
}

/// For a session that has no packets, when its StartupMessage is about to be fed.
#[inline(always)]
pub fn start_afresh(key: u64) {
    forget(key);
    // SAFETY: see the module's rule.
    unsafe { follow_in_table(key, Joined::AT_HANDSHAKE) };
}

/// The start of the statement that has just tripped `rule`, and what committed it.
#[inline(always)]
pub fn matched_text(cookie: u64, rule: u32, committer: &mut Committer) -> Option<&'static Text> {
    // SAFETY: see the module's rule.
    let (tables, session) = (Maps::of(cookie)?.tables, &unsafe { find(cookie) }?.session);
    *committer = session.committer(rule, tables);
    store::text(session.text_id(rule, tables))
}

/// The start of the latest query that may have written.
#[inline(always)]
pub fn call_text(cookie: u64) -> Option<&'static Text> {
    // SAFETY: see the module's rule.
    store::text(unsafe { find(cookie) }?.session.call_text_id())
}

#[inline(always)]
pub fn take_trips(cookie: u64, rule: u32) -> Option<u32> {
    let tables = Maps::of(cookie)?.tables;
    // SAFETY: see the module's rule.
    Some(unsafe { find(cookie) }?.session.take_trips(rule, tables))
}

#[inline(always)]
pub fn is_idle(cookie: u64) -> bool {
    // SAFETY: see the module's rule.
    unsafe { find(cookie) }.is_some_and(|followed| followed.session.is_idle())
}

#[inline(always)]
pub fn has_answered(cookie: u64) -> bool {
    // SAFETY: see the module's rule.
    unsafe { find(cookie) }.is_some_and(|followed| followed.session.has_answered())
}

// These take the session as an argument. The verifier would otherwise check the parser once for
// each of the two maps that it can be in.
global! {
    fn read_request as pgchaos_read_request(
        [skb] entry: SessionEntry, payload: Payload, outcome: Outcome
    ) {
        *outcome = read_segment(skb, Directions::REQUEST, &mut entry.session, payload)?;
        Some(())
    }
}

global! {
    fn read_reply as pgchaos_read_reply(
        [skb] entry: SessionEntry, payload: Payload, outcome: Outcome
    ) {
        entry.await_turn(payload.seq);
        if rarely(!replace_if(&mut entry.reading_reply, 0, 1)) {
            outcome.flags = Flags::GAP;
            return None;
        }
        if let Some(read) = read_segment(skb, Directions::REPLY, &mut entry.session, payload) {
            (*outcome, entry.in_gap) = (read, read.flags.has(Flags::GAP).into());
        }
        replace_if(&mut entry.reading_reply, 1, 0);
        Some(())
    }
}

global! {
    fn read_plain_request as pgchaos_read_plain_request(
        entry: SessionEntry, plaintext: Plaintext, outcome: Outcome
    ) {
        *outcome = read_decrypted(Directions::REQUEST, &mut entry.session, plaintext)?;
        Some(())
    }
}

global! {
    fn read_plain_reply as pgchaos_read_plain_reply(
        entry: SessionEntry, plaintext: Plaintext, outcome: Outcome
    ) {
        *outcome = read_decrypted(Directions::REPLY, &mut entry.session, plaintext)?;
        Some(())
    }
}

#[inline(always)]
fn read_decrypted(direction: Directions, session: &mut Session, it: &Plaintext) -> Option<Outcome> {
    let (source, maps) = (UserMemory(it.address), Maps::of(it.cookie)?);
    Some(session.read_plaintext(direction, &source, it.len, it.site, &maps))
}

#[inline(always)]
fn read_segment(
    skb: *mut __sk_buff,
    direction: Directions,
    session: &mut Session,
    payload: &Payload,
) -> Option<Outcome> {
    let &Payload {
        cookie,
        seq,
        offset,
        len,
        ..
    } = payload;
    let maps = Maps::of(cookie)?;
    let delivered = if mostly(session.expects(direction, seq)) {
        seq
    } else {
        Socket::of(skb)?.delivered(direction)?
    };
    let segment = Segment {
        seq,
        offset,
        len,
        delivered,
    };
    Some(session.read_segment(direction, &Packet(skb), &segment, &maps))
}
