//! Notes each connection's requests and answers, and reports those that user space waits for.
//!
//! Most packets need no event. They are recognised inline, as a call costs more than the test.

use aya_ebpf::bindings::__sk_buff;
use aya_ebpf::helpers::generated::bpf_skb_cgroup_id;
use chaos_ebpf::{
    Connection, DATABASE, EventKind, Membership, Moment, PacketContext, Unreadable, rarely,
    starts_record,
};

use crate::global::global;
use crate::maps::{SWITCH, TOTALS, setting};
use crate::socket::Socket;
use crate::{headers, owner, report, request_lines, triggers};

/// A connection that is joined midway may start a request inside a TLS record, but not so many.
const REQUESTS_THAT_PROVE_PLAINTEXT: u8 = 64;

/// In a run with no other service, the verifier skips the code for them.
#[inline(always)]
pub fn is_database(connection: &Connection) -> bool {
    setting!(has_services) == 0 || connection.service == DATABASE
}

#[inline(always)]
pub fn note_request(skb: *mut __sk_buff, connection: &mut Connection, context: &mut PacketContext) {
    context.moment = connection.note_request(&context.packet, context.now);
    let is_known = || match connection.is_encrypted() {
        true => setting!(framing) == 0 || connection.tls.is_fed != 0,
        false => connection.plain_requests >= REQUESTS_THAT_PROVE_PLAINTEXT,
    };
    if rarely(
        context.moment == Moment::ATTEMPT
            || context.packet.payload != 0
                && !(is_database(connection) && is_known() && connection.tried_at_hit == epoch()),
    ) {
        examine_request(skb, connection, context);
    }
}

#[inline(always)]
pub fn note_delivery(
    skb: *mut __sk_buff,
    connection: &mut Connection,
    context: &mut PacketContext,
) {
    if context.packet.payload != 0 && connection.cut_by == 0 {
        connection.note_delivery(&context.packet);
        if rarely(!is_database(connection) || connection.answered_at_hit != epoch()) {
            examine_answer(skb, connection, context);
        }
    }
}

/// Changes at each hit, after which every connection reports one try and one answer. Never 0.
#[inline(always)]
pub fn epoch() -> u64 {
    let hits = TOTALS.get(0).map_or(0, |totals| totals.hits.get());
    hits + SWITCH.get(0).map_or(0, |switch| u64::from(switch.acts)) + 1
}

global! {
    fn examine_request as pgchaos_examine_request(
        [skb] connection: Connection, context: PacketContext
    ) {
        if context.moment == Moment::ATTEMPT {
            report_opened(skb, connection, context);
        } else if context.moment == Moment::REQUEST && !connection.is_encrypted() {
            let minds_tls = setting!(minds_tls) != 0 || !is_database(connection);
            if minds_tls && headers::load(skb, context.packet.offset).is_some_and(starts_record) {
                connection.tls.encrypted = 1;
                report::unreadable(Unreadable::ENCRYPTED, connection, context);
            } else {
                connection.plain_requests = connection.plain_requests.saturating_add(1);
            }
        }
        if context.packet.payload != 0 {
            if !is_database(connection) {
                context.framed = if starts_call(skb, connection, context) { !0 } else { 0 };
                if setting!(pattern_rules) != 0 && context.framed != 0 {
                    request_lines::keep_matching(skb, context);
                }
            } else if setting!(framing) != 0 {
                triggers::publish_isn_key(skb, connection, context.cookie);
            }
        }
        let epoch = epoch();
        if connection.tried_at_hit != epoch {
            connection.tried_at_hit = epoch;
            let mut translated = false;
            report::with_numbers(EventKind::TRIED, Socket::of(skb)?, connection, context, |event| {
                translated = headers::is_translated(skb, &event.ends) == Some(true);
            });
            connection.translated = translated.into();
        }
        Some(())
    }
}

#[inline(always)]
fn starts_call(skb: *mut __sk_buff, connection: &mut Connection, context: &PacketContext) -> bool {
    let packet = &context.packet;
    let head = || headers::load(skb, packet.offset).unwrap_or_default();
    if connection.is_encrypted() {
        connection
            .exchange
            .note_encrypted_request(head(), packet.payload)
    } else {
        context.moment == Moment::REQUEST && connection.exchange.note_plain_request(head())
    }
}

global! {
    fn report_opened as pgchaos_report_opened(
        [skb] connection: Connection, context: PacketContext
    ) {
        let totals = TOTALS.get(0)?;
        // If the ring is full, user space could not follow up: so it is left alone.
        let (mut membership, mut ordinal) = (Membership::NOT_TARGET, 0);
        report::with_numbers(EventKind::OPENED, Socket::of(skb)?, connection, context, |event| {
            owner::identify(skb, event);
            if event.membership == Membership::CHOSEN || event.membership == Membership::UNDECIDED {
                event.ordinal = totals.connections.fetch_add(1);
            }
            // SAFETY: the packet is the program's context.
            event.cgroup = unsafe { bpf_skb_cgroup_id(skb) };
            (membership, ordinal) = (event.membership, event.ordinal);
        });
        (connection.membership, connection.ordinal) = (membership, ordinal);
        Some(())
    }
}

global! {
    fn examine_answer as pgchaos_examine_answer(
        [skb] connection: Connection, context: PacketContext
    ) {
        let packet = &context.packet;
        let epoch = epoch();
        let is_news = connection.answered_at_hit != epoch;
        let is_successful = if is_database(connection) {
            is_news && packet.payload >= 6 && {
                let head = headers::load(skb, packet.offset)?;
                let tail = headers::load(skb, packet.offset + packet.payload - 6)?;
                connection.is_successful_reply(head, tail, packet.payload)
            }
        } else {
            connection.exchange.note_reply(|| headers::load(skb, packet.offset))
        };
        if is_news && is_successful {
            connection.answered_at_hit = epoch;
            report::plain(EventKind::ANSWERED, context.cookie, connection);
        }
        Some(())
    }
}
