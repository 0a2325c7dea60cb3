//! Passes or drops each packet of the target's connections.

use aya_ebpf::bindings::__sk_buff;
use aya_ebpf::helpers::generated::{
    bpf_get_socket_cookie, bpf_ktime_get_coarse_ns, bpf_ktime_get_ns,
};
use aya_ebpf::programs::SkBuffContext;
use chaos_ebpf::wire::clear;
use chaos_ebpf::{
    Connection, Directions, FIN, FORGED_MARK, MAX_SERVICES, Moment, Occasion, Standing,
};

use crate::activity::{is_database, note_delivery, note_request};
use crate::maps::{CONNECTIONS, DECIDED, SWITCH, entry, setting, slot};
use crate::rules::{self, Ruling};
use crate::socket::{field, is_to_service};
use crate::{boundaries, headers, orders, reading, report};

#[inline(always)]
pub fn passes(context: &SkBuffContext, direction: Directions) -> bool {
    // Whatever cannot be understood passes.
    judge(context.skb.skb, direction).unwrap_or(true)
}

#[inline(always)]
fn judge(skb: *mut __sk_buff, direction: Directions) -> Option<bool> {
    if !is_to_service(skb) {
        return None;
    }
    // SAFETY: the pointer is the program's context.
    let cookie = unsafe { bpf_get_socket_cookie(skb.cast()) };
    let connection =
        entry(&CONNECTIONS, &cookie).filter(|known| known.standing != Standing::STRANGER)?;
    let switch = slot(&SWITCH, 0)?;
    // The coarse clock costs a fraction of the fine one, and is at most a tick behind. But user
    // space ends a hold by the fine one, and a match in that tick would pass for part of the hold.
    // SAFETY: the helpers take no arguments.
    let now = unsafe {
        match connection.was_hit {
            0 => bpf_ktime_get_coarse_ns(),
            _ => bpf_ktime_get_ns(),
        }
    };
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
            // With a FIN it is the error itself, which is sent again until the socket takes it.
            if boundaries::are_followed(connection) && occasion.packet.flags & FIN == 0 {
                boundaries::note_delivery(skb, connection, occasion);
            }
        }
        return Some(!is_probe);
    }
    if leased && connection.is_cut(now) {
        let ends_message = boundaries::is_cut_by_error(connection)
            && boundaries::lets_message_end(
                skb,
                direction,
                connection,
                occasion,
                blank(&mut Ruling::default()),
            );
        report::numbers(skb, connection, occasion);
        return Some(ends_message || direction == Directions::REQUEST && connection.drains != 0);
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
            if !was_read && occasion.active & setting!(reply_rules) != 0 {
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
    let follows_boundaries = direction == Directions::REPLY && boundaries::are_followed(connection);
    if follows_boundaries
        && occasion.active != 0
        && occasion.packet.payload != 0
        && !boundaries::align(skb, connection, occasion)
    {
        return Some(false);
    }
    if connection.was_hit == 0 {
        occasion.active &= !switch.dormant | occasion.framed;
    }
    let passes = connection.standing != Standing::CHOSEN
        || occasion.active == 0
        || apply_rules(skb, direction, connection, occasion);
    if passes && direction == Directions::REPLY {
        note_delivery(skb, connection, occasion);
        if follows_boundaries {
            boundaries::note_delivery(skb, connection, occasion);
        }
    }
    Some(passes)
}

/// This leaves the assignment of the default dead, and so spares a call of `memset`.
#[inline(always)]
fn blank(ruling: &mut Ruling) -> &mut Ruling {
    clear(ruling);
    ruling
}

#[inline(always)]
fn apply_rules(
    skb: *mut __sk_buff,
    direction: Directions,
    connection: &mut Connection,
    occasion: &mut Occasion,
) -> bool {
    let ruling = &mut Ruling::default();
    rules::apply(connection, occasion, blank(ruling));
    if direction == Directions::REPLY
        && ruling.dropped != 0
        && boundaries::is_cut_by_error(connection)
    {
        boundaries::finish_message(skb, connection, occasion, ruling);
    }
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
