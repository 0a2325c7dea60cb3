//! Writes events to user space. An event that finds its ring full is counted.

use aya_ebpf::bindings::__sk_buff;
use aya_ebpf::helpers::generated::{bpf_ktime_get_ns, bpf_skb_load_bytes};
use aya_ebpf::maps::ring_buf::RingBufEntry;
use chaos_ebpf::atomic::take_number;
use chaos_ebpf::{Connection, Event, EventKind, Packet};

use crate::maps::{EVENTS, SEGMENTS, TOTALS, slot};
use crate::socket::Socket;

/// A packet on one of the target's connections.
pub struct Flow {
    pub skb: *mut __sk_buff,
    pub socket: Socket,
    pub cookie: u64,
    pub connection: &'static mut Connection,
    pub packet: Packet,
}

#[inline(never)]
pub fn plain(kind: EventKind, cookie: u64, connection: &Connection) {
    if let Some(mut reserved) = reserve() {
        begin(reserved.as_mut_ptr(), kind, cookie, connection);
        reserved.submit(0);
    }
}

/// With the socket's addresses and sequence numbers, and whatever `complete` adds.
#[inline(always)]
pub fn with_numbers(kind: EventKind, flow: &Flow, complete: impl FnOnce(&mut Event)) {
    if let Some(mut reserved) = reserve() {
        let event = begin(reserved.as_mut_ptr(), kind, flow.cookie, flow.connection);
        describe(event, flow);
        complete(event);
        reserved.submit(0);
    }
}

/// Copies the payload out. What does not fit, TCP sends again.
#[inline(never)]
pub fn segment(flow: &Flow, rules: u32, due_now: u32) {
    // A reservation's size must be a constant.
    let copied = match flow.packet.payload {
        0..=512 => copy::<512>(flow, rules, due_now),
        513..=8192 => copy::<8192>(flow, rules, due_now),
        _ => copy::<65536>(flow, rules, due_now),
    };
    if !copied && let Some(totals) = slot(&TOTALS, 0) {
        take_number(&mut totals.lost_segments);
    }
}

#[repr(C)]
struct Segment<const ROOM: usize> {
    event: Event,
    payload: [u8; ROOM],
}

#[inline(always)]
fn copy<const ROOM: usize>(flow: &Flow, rules: u32, due_now: u32) -> bool {
    let Some(mut reserved) = SEGMENTS.reserve::<Segment<ROOM>>(0) else {
        return false;
    };
    let segment = reserved.as_mut_ptr();
    let event = begin(
        segment.cast(),
        EventKind::SEGMENT,
        flow.cookie,
        flow.connection,
    );
    describe(event, flow);
    (event.rules, event.due_now) = (rules, due_now);
    if flow.packet.payload != 0 {
        // The mask shows the verifier the bounds; it changes nothing.
        let last = flow.packet.payload.min(ROOM as u32) - 1;
        let length = (core::hint::black_box(last) & (ROOM as u32 - 1)) + 1;
        // SAFETY: `length` is within the reservation's payload.
        let failed = unsafe {
            let payload = (&raw mut (*segment).payload).cast();
            bpf_skb_load_bytes(flow.skb.cast(), flow.packet.offset, payload, length)
        };
        event.captured = if failed == 0 { length } else { 0 };
    }
    reserved.submit(0);
    true
}

#[inline(always)]
fn reserve() -> Option<RingBufEntry<Event>> {
    let reserved = EVENTS.reserve(0);
    if reserved.is_none()
        && let Some(totals) = slot(&TOTALS, 0)
    {
        take_number(&mut totals.lost_events);
    }
    reserved
}

#[inline(always)]
fn begin<'ring>(
    event: *mut Event,
    kind: EventKind,
    cookie: u64,
    connection: &Connection,
) -> &'ring mut Event {
    for word in 0..size_of::<Event>() / size_of::<u64>() {
        // SAFETY: the reservation is aligned, and has room for an event. Volatile keeps the
        // compiler from calling a byte-wise `memset`, which is slow to verify.
        unsafe { event.cast::<u64>().add(word).write_volatile(0) };
    }
    // SAFETY: all zeros are a valid event, and the clock's helper takes no arguments.
    let (event, now) = unsafe { (&mut *event, bpf_ktime_get_ns()) };
    event.kind = kind;
    event.at = now;
    event.cookie = cookie;
    event.netns_cookie = connection.netns_cookie;
    event.ordinal = connection.ordinal;
    event.last_request = connection.last_request;
    event.standing = connection.standing;
    event.awaits_reply = connection.awaits_reply;
    event.translated = connection.translated;
    event
}

#[inline(always)]
fn describe(event: &mut Event, flow: &Flow) {
    event.packet = flow.packet;
    flow.socket.read_ends(&mut event.ends);
    flow.socket.read_numbers(&mut event.numbers);
}
