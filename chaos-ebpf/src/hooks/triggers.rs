//! Finds the rules that a packet trips: by reading it, or under TLS from what the probes read.

use aya_ebpf::bindings::__sk_buff;
use chaos_ebpf::wire::{Flags, Outcome, repeat};
use chaos_ebpf::{
    Bytes, CIPHER_SESSION, Connection, Counted, Directions, Membership, Moment, PacketContext,
    Record, RecordStart, Unreadable, UprobeSite, rarely, token,
};

use crate::agent_uprobes;
use crate::framing::{self, Payload};
use crate::global::global;
use crate::headers::PayloadAt;
use crate::maps::{
    Access, ISN_KEYS, RECORDS, UPROBE_SITES, lookup, lookup_lru, run_setting, setting,
};
use crate::socket::Socket;
use crate::{misses, report, transcript};

/// More than a TLS handshake has, so that plaintext should have shown by then.
const UNFED_TURNS: u8 = 5;
/// The end of the handshake, a statement and the goodbye.
const SHORTEST_SESSION: u8 = 3;
/// More than a segment can hold.
const MOST_STEPS_A_SEGMENT: u32 = 1 << 16;

/// Sets `context.framed`. False if the segment lies beyond a gap, and so was not read.
#[inline(always)]
pub fn read(
    skb: *mut __sk_buff,
    direction: Directions,
    connection: &mut Connection,
    context: &mut PacketContext,
) -> bool {
    let packet = &context.packet;
    let payload = &mut Payload {
        cookie: context.cookie,
        seq: packet.seq,
        offset: packet.offset,
        len: packet.payload,
        joined: connection.joined,
    };
    let mut outcome = Outcome::NOTHING;
    if connection.is_opaque == 0 {
        outcome = framing::read_packet(skb, direction, payload);
    }
    context.framed = outcome.tripped;
    if connection.is_encrypted() {
        if outcome.flags.has(Flags::TLS) {
            connection.is_opaque = 1;
        }
        if direction == Directions::REPLY {
            context.framed |= connection.tls.due_on_reply(&context.packet);
            if connection.tls.session & CIPHER_SESSION != 0 {
                name_reply(skb, context);
            }
        } else if connection.tls.site != UprobeSite::SERVER || connection.tls.is_fed == 0 {
            follow_encrypted_request(skb, connection, context);
        }
        return true;
    }
    if transcript::is_on() {
        transcript::packet(skb, context, direction.0.into());
    }
    if rarely(outcome.flags.has(Flags::GSS | Flags::FOREIGN)) {
        let cause = match outcome.flags.has(Flags::GSS) {
            true => Unreadable::GSSAPI,
            false => Unreadable::NOT_POSTGRES,
        };
        report::unreadable(cause, connection, context);
    }
    if rarely(outcome.tripped != 0 && connection.membership == Membership::UNDECIDED) {
        outcome.flags |= Flags::UNDECIDED;
    }
    misses::report(outcome.flags, connection, context);
    !outcome.flags.has(Flags::GAP)
}

global! {
    /// Keeps what follows a short COPY from being counted as its data.
    pub fn end_count_if_answered as pgchaos_end_copy_count(
        connection: Connection, context: PacketContext
    ) {
        if setting!(framing) != 0 && framing::has_answered(connection.session(context.cookie)) {
            (connection.request_count.counted, connection.request_count.left) = (Counted::REPLY, 0);
        }
        Some(())
    }
}

/// Whether a TLS connection that is closing ran statements, of which no probe delivered any.
#[inline(always)]
pub fn went_unread(connection: &Connection) -> bool {
    connection.tls.is_fed == 0
        && connection.tls.unfed_turns >= SHORTEST_SESSION
        && connection.was_hit == 0
}

/// Whether user space has yet to say which uprobes read this TLS connection.
#[inline(always)]
pub fn awaits_uprobes(connection: &mut Connection, cookie: u64) -> bool {
    if connection.tls.site == UprobeSite::UNDECIDED
        && let Some(site) = lookup(&UPROBE_SITES, &cookie)
    {
        connection.tls.site = *site;
    }
    connection.tls.site == UprobeSite::UNDECIDED
}

global! {
    fn follow_encrypted_request as pgchaos_follow_tls(
        [skb] connection: Connection, context: PacketContext
    ) {
        if setting!(framing) == 0 || awaits_uprobes(connection, context.cookie) {
            return None;
        }
        if connection.tls.site == UprobeSite::AGENT {
            find_records(skb, connection, context);
            context.framed |= connection.tls.due_on_request(&context.packet, run_setting!(after_rules));
        }
        if connection.tls.is_fed == 0 && context.moment == Moment::REQUEST {
            connection.tls.unfed_turns = connection.tls.unfed_turns.saturating_add(1);
            if connection.tls.unfed_turns > UNFED_TURNS || connection.tls.site == UprobeSite::NONE {
                report::unreadable(Unreadable::NO_UPROBES, connection, context);
            }
        }
        Some(())
    }
}

global! {
    /// Lets the probe that sees this record being decrypted find the connection. One record is
    /// enough for that, so only those that start a segment are named.
    fn name_reply as pgchaos_name_reply([skb] context: PacketContext) {
        let start: RecordStart = PayloadAt(skb, context.packet.offset).load(0)?;
        let record = Record { session: context.cookie, tripped: 0, flags: 0, serial: 0, padding: 0 };
        matches!(start, [0x17, 3, 3, ..]).then(|| RECORDS.insert(token(&start), record, 0).ok())?
    }
}

/// Lets a server's probes find a connection that is TLS, or may be about to ask for it.
///
/// Once the server has used the key, it is known to be right. Until then it may have been read
/// while another CPU was between two of its fields.
#[inline(always)]
pub fn publish_isn_key(skb: *mut __sk_buff, connection: &mut Connection, cookie: u64) {
    if connection.tls.is_fed == 0
        && (connection.is_encrypted() || connection.turns == 1)
        && let Some(isn_key) = Socket::of(skb).and_then(Socket::isn_key)
        && isn_key != connection.tls.isn_key
        && ISN_KEYS.insert(isn_key, cookie, 0).is_ok()
    {
        let _ = ISN_KEYS.remove(connection.tls.isn_key);
        connection.tls.isn_key = isn_key;
    }
}

#[inline(always)]
fn find_records(skb: *mut __sk_buff, connection: &mut Connection, context: &mut PacketContext) {
    let packet = &context.packet;
    if !(connection.tls.records).begin(packet, &PayloadAt(skb, packet.offset)) {
        misses::report(Flags::LOST, connection, context);
    }
    repeat(MOST_STEPS_A_SEGMENT, |_| {
        next_record(skb, connection, context).is_some()
    });
}

#[inline(always)]
fn next_record(
    skb: *mut __sk_buff,
    connection: &mut Connection,
    context: &mut PacketContext,
) -> Option<()> {
    let (packet, tls) = (&context.packet, &mut connection.tls);
    let Some(end) = tls.records.step(packet, &PayloadAt(skb, packet.offset))? else {
        return Some(());
    };
    let token = token(tls.records.start());
    if let Some(&record) = lookup_lru(&RECORDS, &token) {
        let _ = RECORDS.remove(token);
        let mut flags = Flags(record.flags as u16);
        // rustls makes a new cipher at a key update, whose session knows nothing of the old one's.
        let follows = record.session == tls.session && record.serial == tls.serial.wrapping_add(1);
        if tls.session != 0 && !follows {
            flags |= Flags::LOST;
        }
        tls.request.add(record.tripped, end);
        (tls.session, tls.serial, tls.is_fed) = (record.session, record.serial, 1);
        // SAFETY: this runs only in the packet programs, which borrow no channel elsewhere.
        let access = &mut unsafe { Access::new() };
        agent_uprobes::bind(record.session, context.cookie, access);
        misses::report(flags, connection, context);
    }
    Some(())
}
