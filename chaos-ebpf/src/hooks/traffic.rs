//! Passes or drops each packet of the target's connections.

use aya_ebpf::bindings::__sk_buff;
use aya_ebpf::helpers::generated::{
    bpf_get_socket_cookie, bpf_ktime_get_coarse_ns, bpf_ktime_get_ns,
};
use aya_ebpf::programs::SkBuffContext;
use chaos_ebpf::wire::clear;
use chaos_ebpf::{
    Connection, Counted, Directions, FIN, FORGED_MARK, Login, MAX_SERVICES, Membership, Moment,
    PacketContext, mostly, rarely,
};

use crate::activity::{is_database, note_delivery, note_request};
use crate::maps::{DECIDED, Exclusive, SWITCH, lookup, setting};
use crate::rules::{self, CombinedDecision};
use crate::socket::{field, is_to_service};
use crate::{boundaries, control, headers, logins, report, triggers};

#[inline(always)]
pub fn passes(
    context: &SkBuffContext,
    direction: Directions,
    connections: &mut Exclusive<Connection>,
) -> bool {
    // Whatever cannot be understood passes.
    filter(context.skb.skb, direction, connections).unwrap_or(true)
}

#[inline(always)]
fn filter(
    skb: *mut __sk_buff,
    direction: Directions,
    connections: &mut Exclusive<Connection>,
) -> Option<bool> {
    if !is_to_service(skb) {
        return None;
    }
    // SAFETY: the pointer is the program's context.
    let cookie = unsafe { bpf_get_socket_cookie(skb.cast()) };
    let connection = connections
        .get(&cookie)
        .filter(|known| known.membership != Membership::NOT_TARGET)?;
    let switch = SWITCH.get(0)?;
    // The coarse clock costs a fraction of the fine one, and is at most a tick behind. But user
    // space ends a hold by the fine one, and a match in that tick would pass for part of the hold.
    // SAFETY: the helpers take no arguments.
    let now = unsafe {
        match rarely(connection.was_hit != 0) {
            false => bpf_ktime_get_coarse_ns(),
            true => bpf_ktime_get_ns(),
        }
    };
    let leased = now < switch.lease_until;
    let rules = switch.run.rules_of[usize::from(connection.service) % MAX_SERVICES];
    let active = if leased { switch.active & rules } else { 0 };
    let context = &mut PacketContext {
        cookie,
        now,
        packet: headers::parse(skb, direction)?,
        active,
        moment: Moment::NOW,
        framed: 0,
    };

    if direction == Directions::REQUEST {
        note_request(skb, connection, context);
    }
    if rarely(connection.membership == Membership::UNDECIDED)
        && let Some(decided) = lookup(&DECIDED, &cookie)
    {
        connection.membership = *decided;
    }
    if rarely(direction == Directions::REPLY && field!(skb, mark) == FORGED_MARK) {
        let is_control = context.packet.flags == 0;
        if is_control {
            control::handle(skb, connection, context);
        } else {
            note_delivery(skb, connection, context);
            // With a FIN it is the error itself, which is sent again until the socket takes it.
            if boundaries::are_followed(connection) && context.packet.flags & FIN == 0 {
                boundaries::note_delivery(skb, connection, context);
            }
        }
        return Some(!is_control);
    }
    if setting!(silence_rules) != 0 {
        connection.last_packet = now;
    }
    if rarely(leased && connection.is_cut(now)) {
        if setting!(startup_rules) != 0 && direction == Directions::REQUEST {
            logins::copy_request(skb, connection, context);
        }
        let ends_message = boundaries::is_cut_by_error(connection)
            && boundaries::lets_message_end(
                skb,
                direction,
                connection,
                context,
                blank(&mut CombinedDecision::default()),
            );
        report::numbers(skb, connection, context);
        return Some(ends_message || direction == Directions::REQUEST && connection.drains != 0);
    }

    let may_be_hit = connection.membership == Membership::CHOSEN
        || connection.membership == Membership::UNDECIDED;
    if setting!(framing) != 0
        && may_be_hit
        && is_database(connection)
        && context.packet.payload != 0
    {
        let was_read = triggers::read(skb, direction, connection, context);
        if direction == Directions::REPLY {
            if setting!(upload_rules) != 0 && connection.request_count.counted != Counted::REPLY {
                triggers::end_count_if_answered(connection, context);
            }
            // It could be the one to withhold. TCP sends it again, after the bytes before it.
            if rarely(!was_read && context.active & switch.run.reply_rules != 0) {
                return Some(false);
            }
            // The handshake waits for user space to attach probes, so that they miss nothing.
            if rarely(
                connection.is_encrypted()
                    && now < switch.attended_until
                    && triggers::awaits_uprobes(connection, cookie),
            ) {
                report::segment(skb, connection, context, 0, context.packet.payload);
                return Some(false);
            }
        }
    }
    if setting!(startup_rules) | setting!(authentication_rules) != 0
        && connection.login != Login::OVER
    {
        logins::follow(skb, connection, context);
    }
    let follows_boundaries = direction == Directions::REPLY && boundaries::are_followed(connection);
    if follows_boundaries
        && context.active != 0
        && context.packet.payload != 0
        && !boundaries::align(skb, connection, context)
    {
        return Some(false);
    }
    if connection.was_hit == 0 {
        context.active &= !switch.dormant | context.framed;
    }
    let passes = connection.membership != Membership::CHOSEN
        || mostly(context.active == 0)
        || apply_rules(skb, direction, connection, context);
    if passes && direction == Directions::REPLY {
        note_delivery(skb, connection, context);
        if follows_boundaries {
            boundaries::note_delivery(skb, connection, context);
        }
    }
    Some(passes)
}

/// This leaves the assignment of the default dead, and so spares a call of `memset`.
#[inline(always)]
fn blank(combined: &mut CombinedDecision) -> &mut CombinedDecision {
    clear(combined);
    combined
}

#[inline(always)]
fn apply_rules(
    skb: *mut __sk_buff,
    direction: Directions,
    connection: &mut Connection,
    context: &mut PacketContext,
) -> bool {
    let combined = &mut CombinedDecision::default();
    rules::apply(connection, context, blank(combined));
    if direction == Directions::REPLY
        && combined.dropped != 0
        && boundaries::is_cut_by_error(connection)
    {
        boundaries::finish_message(skb, connection, context, combined);
    }
    let diverting = if combined.dropped == 0 {
        combined.diverting
    } else {
        0
    };
    let may_copy = direction == Directions::REPLY || setting!(upload_rules) != 0;
    if may_copy && diverting | combined.due_now != 0 {
        report::segment(skb, connection, context, diverting, combined.due_now);
    }
    if connection.is_cut(context.now) {
        report::numbers(skb, connection, context);
    }
    combined.dropped | diverting == 0
}
