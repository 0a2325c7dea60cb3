//! Feeds packets, and the plaintext that probes see, to the Postgres framing.
//!
//! User space fills `WIRE_TABLES` and `WIRE_STATES` from `wire::compile` before it attaches.

mod sessions;
mod sources;
mod store;

use aya_ebpf::bindings::__sk_buff;
use aya_ebpf::helpers::generated::{bpf_sk_fullsock, bpf_tcp_sock};
use chaos_ebpf::Joined;
use chaos_ebpf::atomic::replace_if;
use chaos_ebpf::wire::{Flags, Outcome, Segment, Tap, Text};

pub use sessions::forget;
use sessions::{find, follow};
use sources::{Packet, UserMemory};
use store::Maps;

use crate::maps::setting;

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
    pub tap: Tap,
}

/// Call it for each egress segment with a payload.
#[inline(always)]
pub fn request(skb: *mut __sk_buff, payload: &Payload) -> Outcome {
    let mut outcome = Outcome::default();
    // SAFETY: the last two are references.
    unsafe { pgchaos_read_request(skb, payload, &raw mut outcome) };
    outcome
}

/// Call it for each ingress segment with a payload.
#[inline(always)]
pub fn reply(skb: *mut __sk_buff, payload: &Payload) -> Outcome {
    let mut outcome = Outcome::default();
    // SAFETY: the last two are references.
    unsafe { pgchaos_read_reply(skb, payload, &raw mut outcome) };
    outcome
}

/// Call it from a probe, with what the agent sent.
#[inline(always)]
pub fn request_plaintext(plaintext: &Plaintext) -> Outcome {
    let (Some(followed), Some(maps)) = (
        follow(plaintext.cookie, Joined::MIDWAY),
        Maps::of(plaintext.cookie),
    ) else {
        return unread(Flags::LOST);
    };
    let source = UserMemory(plaintext.address);
    *followed
        .session
        .request_plaintext(&source, plaintext.len, plaintext.tap, &maps)
}

/// Call it from a probe, with what the server answered.
#[inline(always)]
pub fn reply_plaintext(plaintext: &Plaintext) -> Outcome {
    let (Some(followed), Some(maps)) = (
        follow(plaintext.cookie, Joined::MIDWAY),
        Maps::of(plaintext.cookie),
    ) else {
        return unread(Flags::LOST);
    };
    let source = UserMemory(plaintext.address);
    *followed
        .session
        .reply_plaintext(&source, plaintext.len, plaintext.tap, &maps)
}

/// For a session that has no packets, when its StartupMessage is about to be fed.
#[inline(always)]
pub fn start_afresh(key: u64) {
    forget(key);
    follow(key, Joined::AT_HANDSHAKE);
}

/// The start of the statement that has just tripped `rule`.
#[inline(always)]
pub fn text(cookie: u64, rule: u32) -> Option<&'static Text> {
    let maps = Maps::of(cookie)?;
    store::text(find(cookie)?.session.text_id(rule, maps.tables))
}

#[inline(always)]
pub fn is_idle(cookie: u64) -> bool {
    find(cookie).is_some_and(|followed| followed.session.is_idle())
}

// These two are global functions, which the verifier checks once, however many paths lead to the
// call. It takes their pointers to be nullable, and wants them to return a number.

// SAFETY: no other symbol has this name.
#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn pgchaos_read_request(
    skb: *mut __sk_buff,
    payload: *const Payload,
    outcome: *mut Outcome,
) -> i32 {
    // Linux 6.1 checks a global function even if nothing calls it.
    if setting!(framing) == 0 {
        return 0;
    }
    // SAFETY: the caller made both from references.
    let (Some(payload), Some(outcome)) = (unsafe { (payload.as_ref(), outcome.as_mut()) }) else {
        return 0;
    };
    *outcome =
        match (
            follow(payload.cookie, payload.joined),
            delivered(skb),
            Maps::of(payload.cookie),
        ) {
            (Some(followed), Some((delivered, _)), Some(maps)) => *followed
                .session
                .request_segment(&Packet(skb), &payload.segment(delivered), &maps),
            _ => unread(Flags::LOST),
        };
    0
}

// SAFETY: no other symbol has this name.
#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn pgchaos_read_reply(
    skb: *mut __sk_buff,
    payload: *const Payload,
    outcome: *mut Outcome,
) -> i32 {
    // Linux 6.1 checks a global function even if nothing calls it.
    if setting!(framing) == 0 {
        return 0;
    }
    // SAFETY: the caller made both from references.
    let (Some(payload), Some(outcome)) = (unsafe { (payload.as_ref(), outcome.as_mut()) }) else {
        return 0;
    };
    let Some(followed) = follow(payload.cookie, payload.joined) else {
        *outcome = unread(Flags::LOST);
        return 0;
    };
    followed.await_turn(payload.seq);
    if !replace_if(&mut followed.reading_reply, 0, 1) {
        *outcome = unread(Flags::GAP);
        return 0;
    }
    if let (Some((_, delivered)), Some(maps)) = (delivered(skb), Maps::of(payload.cookie)) {
        let read = followed
            .session
            .reply_segment(&Packet(skb), &payload.segment(delivered), &maps);
        // SAFETY: one is in a map and the other on the stack. Not knowing that, the compiler
        // would call `memmove`, which here goes byte by byte.
        unsafe { core::ptr::copy_nonoverlapping(read, outcome, 1) };
        followed.in_gap = outcome.flags.has(Flags::GAP).into();
    } else {
        *outcome = unread(Flags::LOST);
    }
    replace_if(&mut followed.reading_reply, 1, 0);
    0
}

impl Payload {
    #[inline(always)]
    fn segment(&self, delivered: u32) -> Segment {
        Segment {
            seq: self.seq,
            offset: self.offset,
            len: self.len,
            delivered,
        }
    }
}

#[inline(always)]
fn unread(why: Flags) -> Outcome {
    let mut outcome = Outcome::default();
    outcome.flags = why;
    outcome
}

/// How far the requests and the replies are known to have been delivered.
#[inline(always)]
fn delivered(skb: *mut __sk_buff) -> Option<(u32, u32)> {
    // SAFETY: `skb` is the program's context, and each pointer that follows from it is checked.
    // The loads are volatile because the verifier refuses wider ones.
    unsafe {
        let socket = (&raw const (*skb).__bindgen_anon_2.sk).read_volatile();
        let socket = core::ptr::NonNull::new(socket)?;
        let socket = core::ptr::NonNull::new(bpf_sk_fullsock(socket.as_ptr()))?;
        let tcp = core::ptr::NonNull::new(bpf_tcp_sock(socket.as_ptr()))?.as_ptr();
        Some((
            (&raw const (*tcp).snd_una).read_volatile(),
            (&raw const (*tcp).rcv_nxt).read_volatile(),
        ))
    }
}
