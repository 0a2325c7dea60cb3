//! Notes each connection's requests and answers, and reports those that user space waits for.
//!
//! Most packets are no news. They are told inline, as a call costs more than the test.

use aya_ebpf::bindings::__sk_buff;
use aya_ebpf::helpers::generated::bpf_skb_cgroup_id;
use chaos_ebpf::atomic::take_number;
use chaos_ebpf::{
    Blindness, Connection, DATABASE, EventKind, Moment, Occasion, Standing, starts_record,
};

use crate::global::global;
use crate::maps::{SWITCH, TOTALS, setting, slot};
use crate::socket::Socket;
use crate::{headers, owner, reading, report};

/// A connection that is joined midway may start a request inside a TLS record, but not so many.
const REQUESTS_THAT_PROVE_PLAINTEXT: u8 = 64;

/// In a run with no other service, the verifier skips the code for them.
#[inline(always)]
pub fn is_database(connection: &Connection) -> bool {
    setting!(has_services) == 0 || connection.service == DATABASE
}

#[inline(always)]
pub fn note_request(skb: *mut __sk_buff, connection: &mut Connection, occasion: &mut Occasion) {
    occasion.moment = connection.note_request(&occasion.packet, occasion.now);
    let is_known = || match connection.is_encrypted() {
        true => setting!(framing) == 0 || connection.tls.is_fed != 0,
        false => connection.plain_requests >= REQUESTS_THAT_PROVE_PLAINTEXT,
    };
    if occasion.moment == Moment::ATTEMPT
        || occasion.packet.payload != 0
            && !(is_database(connection) && is_known() && connection.tried_at_hit == epoch())
    {
        examine_request(skb, connection, occasion);
    }
}

#[inline(always)]
pub fn note_delivery(skb: *mut __sk_buff, connection: &mut Connection, occasion: &mut Occasion) {
    if occasion.packet.payload != 0 && connection.cut_by == 0 {
        connection.note_delivery(&occasion.packet);
        if !is_database(connection) || connection.answered_at_hit != epoch() {
            examine_answer(skb, connection, occasion);
        }
    }
}

/// Changes at each hit, after which every connection reports one try and one answer. Never 0.
#[inline(always)]
fn epoch() -> u64 {
    let hits = slot(&TOTALS, 0).map_or(0, |totals| totals.hits);
    hits + slot(&SWITCH, 0).map_or(0, |switch| u64::from(switch.acts)) + 1
}

global! {
    fn examine_request as pgchaos_examine_request([skb] connection: Connection, occasion: Occasion) {
        if occasion.moment == Moment::ATTEMPT {
            introduce(skb, connection, occasion);
        } else if occasion.moment == Moment::REQUEST && !connection.is_encrypted() {
            let minds_tls = setting!(minds_tls) != 0 || !is_database(connection);
            if minds_tls && headers::load(skb, occasion.packet.offset).is_some_and(starts_record) {
                connection.tls.encrypted = 1;
                report::blind(Blindness::ENCRYPTED, connection, occasion);
            } else {
                connection.plain_requests = connection.plain_requests.saturating_add(1);
            }
        }
        if occasion.packet.payload != 0 {
            if !is_database(connection) {
                occasion.framed = if starts_call(skb, connection, occasion) { !0 } else { 0 };
            } else if setting!(framing) != 0 {
                reading::publish_tie(skb, connection, occasion.cookie);
            }
        }
        let epoch = epoch();
        if connection.tried_at_hit != epoch {
            connection.tried_at_hit = epoch;
            let mut translated = false;
            report::with_numbers(EventKind::TRIED, Socket::of(skb)?, connection, occasion, |event| {
                translated = headers::is_translated(skb, &event.ends) == Some(true);
            });
            connection.translated = translated.into();
        }
        Some(())
    }
}

#[inline(always)]
fn starts_call(skb: *mut __sk_buff, connection: &mut Connection, occasion: &Occasion) -> bool {
    let packet = &occasion.packet;
    let head = || headers::load(skb, packet.offset).unwrap_or_default();
    if connection.is_encrypted() {
        connection
            .exchange
            .note_encrypted_request(head(), packet.payload)
    } else {
        occasion.moment == Moment::REQUEST && connection.exchange.note_plain_request(head())
    }
}

global! {
    fn introduce as pgchaos_introduce([skb] connection: Connection, occasion: Occasion) {
        let totals = slot(&TOTALS, 0)?;
        // If the ring is full, user space could not follow up: so it stays a stranger.
        let (mut standing, mut ordinal) = (Standing::STRANGER, 0);
        report::with_numbers(EventKind::OPENED, Socket::of(skb)?, connection, occasion, |event| {
            owner::identify(skb, event);
            if event.standing == Standing::CHOSEN || event.standing == Standing::UNDECIDED {
                event.ordinal = take_number(&mut totals.connections);
            }
            // SAFETY: the packet is the program's context.
            event.cgroup = unsafe { bpf_skb_cgroup_id(skb) };
            (standing, ordinal) = (event.standing, event.ordinal);
        });
        (connection.standing, connection.ordinal) = (standing, ordinal);
        Some(())
    }
}

global! {
    fn examine_answer as pgchaos_examine_answer([skb] connection: Connection, occasion: Occasion) {
        let packet = &occasion.packet;
        let epoch = epoch();
        let is_news = connection.answered_at_hit != epoch;
        let is_earnest = if is_database(connection) {
            is_news && packet.payload >= 6 && {
                let head = headers::load(skb, packet.offset)?;
                let tail = headers::load(skb, packet.offset + packet.payload - 6)?;
                connection.is_earnest_answer(head, tail, packet.payload)
            }
        } else {
            connection.exchange.note_reply(|| headers::load(skb, packet.offset))
        };
        if is_news && is_earnest {
            connection.answered_at_hit = epoch;
            report::plain(EventKind::ANSWERED, occasion.cookie, connection);
        }
        Some(())
    }
}
