//! Writes events to user space. An event that finds its ring full is counted.

use aya_ebpf::bindings::__sk_buff;
use aya_ebpf::helpers::generated::{bpf_ktime_get_ns, bpf_skb_load_bytes};
use aya_ebpf::maps::ring_buf::RingBufEntry;
use chaos_ebpf::wire::Text;
use chaos_ebpf::{Connection, Event, EventKind, Firing, PacketContext, Unreadable};

use crate::global::global;
use crate::maps::{EVENTS, SEGMENTS, TOTALS};
use crate::socket::Socket;

#[inline(always)]
pub fn plain(kind: EventKind, cookie: u64, connection: &Connection) {
    if let Some(mut reserved) = reserve::<Event>() {
        begin(reserved.as_mut_ptr(), kind, cookie, connection);
        reserved.submit(0);
    }
}

/// With the socket's addresses and sequence numbers, and whatever `complete` adds.
#[inline(always)]
pub fn with_numbers(
    kind: EventKind,
    socket: Socket,
    connection: &Connection,
    context: &PacketContext,
    complete: impl FnOnce(&mut Event),
) {
    if let Some(mut reserved) = reserve::<Event>() {
        let event = begin(reserved.as_mut_ptr(), kind, context.cookie, connection);
        describe(event, socket, context);
        complete(event);
        reserved.submit(0);
    }
}

global! {
    pub fn numbers as pgchaos_report_numbers([skb] connection: Connection, context: PacketContext) {
        with_numbers(EventKind::NUMBERS, Socket::of(skb)?, connection, context, |_| {});
        Some(())
    }
}

/// Once for each connection.
#[inline(always)]
pub fn unreadable(cause: Unreadable, connection: &mut Connection, context: &mut PacketContext) {
    if connection.reported & cause.0 == 0 {
        report_unreadable(connection, context, cause.0.into());
    }
}

global! {
    fn report_unreadable as pgchaos_report_unreadable(
        connection: Connection, context: PacketContext; cause
    ) {
        connection.reported |= cause as u8;
        unreadable_now(Unreadable(cause as u8), context.cookie, connection);
        Some(())
    }
}

#[inline(always)]
pub fn unreadable_now(cause: Unreadable, cookie: u64, connection: &Connection) {
    if let Some(mut reserved) = reserve::<Event>() {
        begin(
            reserved.as_mut_ptr(),
            EventKind::UNREADABLE,
            cookie,
            connection,
        )
        .cause = cause;
        reserved.submit(0);
    }
}

global! {
    /// Copies the payload out. What does not fit, TCP sends again.
    pub fn segment as pgchaos_report_segment(
        [skb] connection: Connection, context: PacketContext; rules, due_now
    ) {
        // A reservation's size must be a constant.
        let copied = match context.packet.payload {
            0..=512 => copy::<512>(skb, connection, context, rules, due_now),
            513..=8192 => copy::<8192>(skb, connection, context, rules, due_now),
            _ => copy::<65536>(skb, connection, context, rules, due_now),
        };
        if copied.is_none() {
            TOTALS.get(0)?.lost_segments.fetch_add(1);
        }
        copied
    }
}

#[repr(C)]
struct Segment<const ROOM: usize> {
    event: Event,
    payload: [u8; ROOM],
}

#[inline(always)]
fn copy<const ROOM: usize>(
    skb: *mut __sk_buff,
    connection: &Connection,
    context: &PacketContext,
    rules: u32,
    due_now: u32,
) -> Option<()> {
    let (socket, packet) = (Socket::of(skb)?, &context.packet);
    let mut reserved = SEGMENTS.reserve::<Segment<ROOM>>(0)?;
    let segment = reserved.as_mut_ptr();
    let event = begin(
        segment.cast(),
        EventKind::SEGMENT,
        context.cookie,
        connection,
    );
    describe(event, socket, context);
    (event.rules, event.due_now) = (rules, due_now);
    if packet.payload != 0 {
        // The mask shows the verifier the bounds; it changes nothing.
        let last = packet.payload.min(ROOM as u32) - 1;
        let length = (core::hint::black_box(last) & (ROOM as u32 - 1)) + 1;
        // SAFETY: `length` is within the reservation's payload.
        let failed = unsafe {
            let payload = (&raw mut (*segment).payload).cast();
            bpf_skb_load_bytes(skb.cast(), packet.offset, payload, length)
        };
        event.captured = if failed == 0 { length } else { 0 };
    }
    reserved.submit(0);
    Some(())
}

#[inline(always)]
pub fn reserve<T: 'static>() -> Option<RingBufEntry<T>> {
    let reserved = EVENTS.reserve(0);
    if reserved.is_none()
        && let Some(totals) = TOTALS.get(0)
    {
        totals.lost_events.fetch_add(1);
    }
    reserved
}

/// `event` is the start of a reservation.
#[inline(always)]
pub fn begin<'ring>(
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
    event.membership = connection.membership;
    event.awaits_reply = connection.awaits_reply;
    event.translated = connection.translated;
    event.encrypted = connection.tls.encrypted;
    event.site = connection.tls.site;
    event.service = connection.service;
    event.boundary = connection.boundary.seq();
    event.place = connection.boundary.place;
    event
}

/// `firing` is a reservation.
#[inline(always)]
pub fn copy_text(from: Option<&Text>, firing: *mut Firing) {
    // SAFETY: the text is within the reservation, which no map's value overlaps.
    unsafe {
        let to = &raw mut (*firing).statement;
        match from {
            Some(from) => core::ptr::copy_nonoverlapping(from, to, 1),
            None => (*to).len = 0,
        }
    }
}

#[inline(always)]
fn describe(event: &mut Event, socket: Socket, context: &PacketContext) {
    event.packet = context.packet;
    socket.read_ends(&mut event.ends);
    socket.read_numbers(&mut event.numbers);
}
