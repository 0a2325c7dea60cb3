//! Finds the rules that a packet trips: by reading it, or under TLS from what the probes read.

use aya_ebpf::bindings::__sk_buff;
use chaos_ebpf::wire::{Flags, Outcome, repeat};
use chaos_ebpf::{Blindness, Connection, Directions, Moment, Occasion, Standing, Tap, token};

use crate::agent_probes;
use crate::framing::{self, Payload};
use crate::global::global;
use crate::headers::PayloadAt;
use crate::maps::{RECORDS, TAPS, TIES, entry, recent, setting};
use crate::socket::Socket;
use crate::{misses, report, transcript};

/// More than a TLS handshake has, so that plaintext should have shown by then.
const UNFED_TURNS: u8 = 5;
/// The end of the handshake, a statement and the goodbye.
const SHORTEST_SESSION: u8 = 3;
/// More than a segment can hold.
const MOST_STEPS_A_SEGMENT: u32 = 1 << 16;

/// Sets `occasion.framed`. False if the segment lies beyond a gap, and so was not read.
#[inline(always)]
pub fn read(
    skb: *mut __sk_buff,
    direction: Directions,
    connection: &mut Connection,
    occasion: &mut Occasion,
) -> bool {
    let packet = &occasion.packet;
    let payload = &mut Payload {
        cookie: occasion.cookie,
        seq: packet.seq,
        offset: packet.offset,
        len: packet.payload,
        joined: connection.joined,
    };
    let mut outcome = Outcome::NOTHING;
    if connection.is_opaque == 0 {
        outcome = framing::read_packet(skb, direction, payload);
    }
    occasion.framed = outcome.tripped;
    if connection.is_encrypted() {
        if outcome.flags.has(Flags::TLS) {
            connection.is_opaque = 1;
        }
        if direction == Directions::REPLY {
            occasion.framed |= connection.tls.due_on_reply(&occasion.packet);
        } else if connection.tls.tap != Tap::SERVER || connection.tls.is_fed == 0 {
            follow_encrypted_request(skb, connection, occasion);
        }
        return true;
    }
    if setting!(transcribes) != 0 {
        transcript::packet(skb, occasion, direction.0.into());
    }
    if outcome.flags.has(Flags::GSS | Flags::FOREIGN) {
        let blindness = match outcome.flags.has(Flags::GSS) {
            true => Blindness::GSSAPI,
            false => Blindness::NOT_POSTGRES,
        };
        report::blind(blindness, connection, occasion);
    }
    if outcome.tripped != 0 && connection.standing == Standing::UNDECIDED {
        outcome.flags |= Flags::UNDECIDED;
    }
    misses::report(outcome.flags, connection, occasion);
    !outcome.flags.has(Flags::GAP)
}

/// Whether a TLS connection that is closing ran statements, of which no probe delivered any.
#[inline(always)]
pub fn went_unread(connection: &Connection) -> bool {
    connection.tls.is_fed == 0
        && connection.tls.unfed_turns >= SHORTEST_SESSION
        && connection.was_hit == 0
}

/// Whether user space has yet to say who reads this TLS connection.
#[inline(always)]
pub fn awaits_tap(connection: &mut Connection, cookie: u64) -> bool {
    if connection.tls.tap == Tap::UNDECIDED
        && let Some(tap) = entry(&TAPS, &cookie)
    {
        connection.tls.tap = *tap;
    }
    connection.tls.tap == Tap::UNDECIDED
}

global! {
    fn follow_encrypted_request as pgchaos_follow_tls([skb] connection: Connection, occasion: Occasion) {
        if setting!(framing) == 0 || awaits_tap(connection, occasion.cookie) {
            return None;
        }
        if connection.tls.tap == Tap::AGENT {
            find_records(skb, connection, occasion);
            occasion.framed |= connection.tls.due_on_request(&occasion.packet, setting!(after_rules));
        }
        if connection.tls.is_fed == 0 && occasion.moment == Moment::REQUEST {
            connection.tls.unfed_turns = connection.tls.unfed_turns.saturating_add(1);
            if connection.tls.unfed_turns > UNFED_TURNS || connection.tls.tap == Tap::NOBODY {
                report::blind(Blindness::UNTAPPED, connection, occasion);
            }
        }
        Some(())
    }
}

/// Lets a server's probes find a connection that is TLS, or may be about to ask for it.
///
/// Once the server has used the tie, it is known to be right. Until then it may have been read
/// while another CPU was between two of its fields.
#[inline(always)]
pub fn publish_tie(skb: *mut __sk_buff, connection: &mut Connection, cookie: u64) {
    if connection.tls.is_fed == 0
        && (connection.is_encrypted() || connection.turns == 1)
        && let Some(tie) = Socket::of(skb).and_then(Socket::tie)
        && tie != connection.tls.tie
        && TIES.insert(tie, cookie, 0).is_ok()
    {
        let _ = TIES.remove(connection.tls.tie);
        connection.tls.tie = tie;
    }
}

#[inline(always)]
fn find_records(skb: *mut __sk_buff, connection: &mut Connection, occasion: &mut Occasion) {
    let packet = &occasion.packet;
    if !(connection.tls.records).begin(packet, &PayloadAt(skb, packet.offset)) {
        misses::report(Flags::LOST, connection, occasion);
    }
    repeat(MOST_STEPS_A_SEGMENT, |_| {
        next_record(skb, connection, occasion).is_some()
    });
}

#[inline(always)]
fn next_record(
    skb: *mut __sk_buff,
    connection: &mut Connection,
    occasion: &mut Occasion,
) -> Option<()> {
    let (packet, tls) = (&occasion.packet, &mut connection.tls);
    let Some(end) = tls.records.step(packet, &PayloadAt(skb, packet.offset))? else {
        return Some(());
    };
    let token = token(tls.records.start());
    if let Some(&mut record) = recent(&RECORDS, &token) {
        let _ = RECORDS.remove(token);
        let mut flags = Flags(record.flags as u16);
        if record.session == tls.session && record.serial != tls.serial.wrapping_add(1) {
            flags |= Flags::LOST;
        }
        tls.request.add(record.tripped, end);
        (tls.session, tls.serial, tls.is_fed) = (record.session, record.serial, 1);
        agent_probes::bind(record.session, occasion.cookie);
        misses::report(flags, connection, occasion);
    }
    Some(())
}
