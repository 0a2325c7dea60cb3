//! Passes or drops each packet of the target's connections.

use aya_ebpf::bindings::__sk_buff;
use aya_ebpf::helpers::generated::{
    bpf_get_socket_cookie, bpf_ktime_get_coarse_ns, bpf_skb_cgroup_id,
};
use aya_ebpf::programs::SkBuffContext;
use chaos_ebpf::atomic::take_number;
use chaos_ebpf::{
    Blindness, Connection, DATABASE, Directions, EventKind, FORGED_MARK, MAX_SERVICES, Moment,
    Occasion, Standing, starts_record,
};

use crate::global::global;
use crate::maps::{CONNECTIONS, DECIDED, SWITCH, TOTALS, entry, setting, slot};
use crate::rules::{self, Ruling};
use crate::socket::{Socket, field};
use crate::{headers, orders, owner, reading, report};

#[inline(always)]
pub fn passes(context: &SkBuffContext, direction: Directions) -> bool {
    // Whatever cannot be understood passes.
    judge(context.skb.skb, direction).unwrap_or(true)
}

#[inline(always)]
fn judge(skb: *mut __sk_buff, direction: Directions) -> Option<bool> {
    Socket::watched(skb)?;
    // SAFETY: the pointer is the program's context.
    let cookie = unsafe { bpf_get_socket_cookie(skb.cast()) };
    let connection =
        entry(&CONNECTIONS, &cookie).filter(|known| known.standing != Standing::STRANGER)?;
    let switch = slot(&SWITCH, 0)?;
    // The coarse clock costs a fraction of the fine one, and is at most a tick behind.
    // SAFETY: the helper takes no arguments.
    let now = unsafe { bpf_ktime_get_coarse_ns() };
    let leased = now < switch.lease_until;
    let rules = setting!(rules_of[usize::from(connection.service) % MAX_SERVICES]);
    let active = if leased { switch.active & rules } else { 0 };
    let occasion = &mut Occasion {
        cookie,
        now,
        packet: headers::parse(skb, direction)?,
        active,
        moment: Moment::NOW,
        framed: 0,
    };

    if direction == Directions::REQUEST {
        note_request(skb, connection, occasion);
    }
    if connection.standing == Standing::UNDECIDED
        && let Some(decided) = entry(&DECIDED, &cookie)
    {
        connection.standing = *decided;
    }
    if direction == Directions::REPLY && field!(skb, mark) == FORGED_MARK {
        let is_probe = occasion.packet.flags == 0;
        if is_probe {
            orders::obey(skb, connection, occasion);
        } else {
            note_delivery(skb, connection, occasion);
        }
        return Some(!is_probe);
    }
    if leased && connection.is_cut(now) {
        report::numbers(skb, connection, occasion);
        return Some(direction == Directions::REQUEST && connection.drains != 0);
    }

    let may_be_hit =
        connection.standing == Standing::CHOSEN || connection.standing == Standing::UNDECIDED;
    if setting!(framing) != 0
        && may_be_hit
        && is_database(connection)
        && occasion.packet.payload != 0
    {
        let was_read = reading::read(skb, direction, connection, occasion);
        if direction == Directions::REPLY {
            // It could be the one to withhold. TCP sends it again, after the bytes before it.
            if !was_read && occasion.active & setting!(after_rules) != 0 {
                return Some(false);
            }
            // The handshake waits for user space to attach probes, so that they miss nothing.
            if connection.is_encrypted()
                && now < switch.attended_until
                && reading::awaits_tap(connection, cookie)
            {
                report::segment(skb, connection, occasion, 0, occasion.packet.payload);
                return Some(false);
            }
        }
    }
    let passes = connection.standing != Standing::CHOSEN
        || occasion.active == 0
        || apply_rules(skb, direction, connection, occasion);
    if passes && direction == Directions::REPLY {
        note_delivery(skb, connection, occasion);
    }
    Some(passes)
}

/// In a run with no other service, the verifier skips the code for them.
#[inline(always)]
fn is_database(connection: &Connection) -> bool {
    setting!(has_services) == 0 || connection.service == DATABASE
}

#[inline(always)]
fn apply_rules(
    skb: *mut __sk_buff,
    direction: Directions,
    connection: &mut Connection,
    occasion: &mut Occasion,
) -> bool {
    let ruling = &mut Ruling::default();
    rules::apply(connection, occasion, ruling);
    let diverting = if ruling.dropped == 0 {
        ruling.diverting
    } else {
        0
    };
    if direction == Directions::REPLY && diverting | ruling.due_now != 0 {
        report::segment(skb, connection, occasion, diverting, ruling.due_now);
    }
    if connection.is_cut(occasion.now) {
        report::numbers(skb, connection, occasion);
    }
    ruling.dropped | diverting == 0
}

global! {
    fn note_request as pgchaos_note_request([skb] connection: Connection, occasion: Occasion) {
        occasion.moment = connection.note_request(&occasion.packet, occasion.now);
        if occasion.moment == Moment::ATTEMPT {
            introduce(skb, connection, occasion);
        } else if occasion.packet.payload == 0 {
            return None;
        }
        if (setting!(minds_tls) != 0 || !is_database(connection))
            && !connection.is_encrypted()
            && occasion.moment == Moment::REQUEST
            && headers::load(skb, occasion.packet.offset).is_some_and(starts_record)
        {
            connection.tls.encrypted = 1;
            report::blind(Blindness::ENCRYPTED, connection, occasion);
        }
        if occasion.packet.payload != 0 {
            if !is_database(connection) {
                occasion.framed = if starts_call(skb, connection, occasion) { !0 } else { 0 };
            } else if setting!(framing) != 0 {
                reading::publish_tie(skb, connection, occasion.cookie);
            }
        }
        let epoch = epoch()?;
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
    fn note_delivery as pgchaos_note_delivery([skb] connection: Connection, occasion: Occasion) {
        let packet = &occasion.packet;
        if packet.payload == 0 || connection.cut_by != 0 {
            return None;
        }
        connection.note_delivery(packet);
        let epoch = epoch()?;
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

/// Changes at each hit, and is never 0.
#[inline(always)]
fn epoch() -> Option<u64> {
    Some(slot(&TOTALS, 0)?.hits + u64::from(slot(&SWITCH, 0)?.acts) + 1)
}
