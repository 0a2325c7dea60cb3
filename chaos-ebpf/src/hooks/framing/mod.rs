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
use chaos_ebpf::{Directions, Joined, PacketContext};

pub use sessions::forget;
use sessions::{SessionEntry, find, follow};
use sources::{Packet, UserMemory};
use store::Maps;

use crate::global::global;
use crate::maps::setting;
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
    match direction {
        Directions::REQUEST => read_request(skb, payload, &mut outcome),
        _ => read_reply(skb, payload, &mut outcome),
    }
    outcome
}

/// Call it from a probe.
#[inline(always)]
pub fn read_plaintext(direction: Directions, plaintext: &Plaintext) -> Outcome {
    let &Plaintext {
        cookie,
        address,
        len,
        site,
    } = plaintext;
    // SAFETY: see the module's rule.
    let followed = unsafe { follow(cookie, Joined::MIDWAY) };
    match (followed, Maps::of(cookie)) {
        (Some(SessionEntry { session, .. }), Some(maps)) => {
            session.read_plaintext(direction, &UserMemory(address), len, site, &maps)
        }
        _ => Outcome::NOTHING.with(Flags::LOST),
    }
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
    let followed = unsafe { follow(context.cookie, joined) };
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
    unsafe { follow(key, Joined::AT_HANDSHAKE) };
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

global! {
    fn read_request as pgchaos_read_request([skb] payload: Payload, outcome: Outcome) {
        // SAFETY: see the module's rule.
        let followed = unsafe { followed(payload) }?;
        *outcome = read_segment(skb, Directions::REQUEST, &mut followed.session, payload)?;
        Some(())
    }
}

global! {
    fn read_reply as pgchaos_read_reply([skb] payload: Payload, outcome: Outcome) {
        // SAFETY: see the module's rule.
        let followed = unsafe { followed(payload) }?;
        followed.await_turn(payload.seq);
        if !replace_if(&mut followed.reading_reply, 0, 1) {
            outcome.flags = Flags::GAP;
            return None;
        }
        if let Some(read) = read_segment(skb, Directions::REPLY, &mut followed.session, payload) {
            (*outcome, followed.in_gap) = (read, read.flags.has(Flags::GAP).into());
        }
        replace_if(&mut followed.reading_reply, 1, 0);
        Some(())
    }
}

/// # Safety
///
/// As for [`find`].
#[inline(always)]
unsafe fn followed<'a>(payload: &Payload) -> Option<&'a mut SessionEntry> {
    // Linux 6.1 checks a global function even if nothing calls it.
    // SAFETY: the caller's promise.
    (setting!(framing) != 0).then(|| unsafe { follow(payload.cookie, payload.joined) })?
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
    let delivered = if session.expects(direction, seq) {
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
    Some(session.read_segment(direction, &Packet(skb), &segment, &Maps::of(cookie)?))
}
