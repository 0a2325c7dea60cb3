//! Passes or drops each packet of the target's connections.

use aya_ebpf::helpers::generated::{
    bpf_get_socket_cookie, bpf_ktime_get_coarse_ns, bpf_skb_cgroup_id,
};
use aya_ebpf::programs::SkBuffContext;
use chaos_ebpf::atomic::take_number;
use chaos_ebpf::{
    Action, Directions, Effect, EventKind, FORGED_MARK, Moment, Occasion, Order, Standing,
    TCP_ESTABLISHED, Totals, claim, decide,
};

use crate::maps::{CONNECTIONS, DECIDED, RULES, SWITCH, TALLIES, TOTALS, entry, setting, slot};
use crate::report::{self, Flow};
use crate::socket::{Socket, field};
use crate::{headers, owner};

#[inline(always)]
pub fn passes(context: &SkBuffContext, direction: Directions) -> bool {
    // Whatever cannot be understood passes.
    judge(context, direction).unwrap_or(true)
}

#[inline(always)]
fn judge(context: &SkBuffContext, direction: Directions) -> Option<bool> {
    let skb = context.skb.skb;
    let socket = Socket::of(skb, setting!(port))?;
    // SAFETY: the pointer is the program's context.
    let cookie = unsafe { bpf_get_socket_cookie(skb.cast()) };
    let connection = entry(&CONNECTIONS, &cookie)?;
    if connection.standing == Standing::STRANGER {
        return None;
    }
    let packet = headers::parse(skb, direction)?;
    let flow = &mut Flow {
        skb,
        socket,
        cookie,
        connection,
        packet,
    };
    let (switch, totals) = (slot(&SWITCH, 0)?, slot(&TOTALS, 0)?);
    // The coarse clock costs a fraction of the fine one, and is at most a tick behind.
    // SAFETY: the helper takes no arguments.
    let now = unsafe { bpf_ktime_get_coarse_ns() };
    let leased = now < switch.lease_until;
    let active = if leased { switch.active } else { 0 };

    let mut moment = Moment::NOW;
    if direction == Directions::REQUEST {
        moment = flow.connection.note_request(&packet, now);
        if moment == Moment::ATTEMPT {
            introduce(flow, totals);
        }
    }
    if flow.connection.standing == Standing::UNDECIDED
        && let Some(decided) = entry(&DECIDED, &cookie)
    {
        flow.connection.standing = *decided;
    }
    if direction == Directions::REQUEST {
        note_try(flow, totals, moment);
    } else if field!(skb, mark) == FORGED_MARK {
        if packet.flags == 0 {
            obey(flow, totals, active);
            return Some(false);
        }
        if flow.connection.cut_by == 0 {
            note_delivery(flow, totals);
        }
        return Some(true);
    }
    if leased && flow.connection.is_cut(now) {
        report::with_numbers(EventKind::NUMBERS, flow, |_| {});
        return Some(false);
    }

    let occasion = Occasion {
        packet,
        now,
        moment,
        framed: 0,
    };
    let passes = flow.connection.standing != Standing::CHOSEN
        || active == 0
        || apply_rules(flow, totals, active, &occasion);
    if passes && direction == Directions::REPLY && flow.connection.cut_by == 0 {
        note_delivery(flow, totals);
    }
    Some(passes)
}

#[inline(always)]
fn apply_rules(flow: &mut Flow, totals: &mut Totals, active: u32, occasion: &Occasion) -> bool {
    let (mut dropped, mut diverting, mut due_now) = (false, 0, 0);
    for index in 0..setting!(rule_count) {
        if active >> index & 1 == 0 {
            continue;
        }
        let (Some(rule), Some(tally)) = (slot(&RULES, index), slot(&TALLIES, index)) else {
            break;
        };
        let decision = decide(index as usize, rule, tally, flow.connection, occasion);
        dropped |= decision.action == Action::Drop;
        diverting |= u32::from(decision.action == Action::Divert) << index;
        if decision.firing == 0 {
            continue;
        }
        flow.connection.was_hit = 1;
        due_now = decision.due_now;
        let cuts = rule.effect == Effect::CUT;
        let kind = if cuts {
            EventKind::CUT
        } else {
            EventKind::TOUCHED
        };
        report::with_numbers(kind, flow, |event| {
            event.rule = index as u8;
            event.firing = decision.firing;
            event.due_now = decision.due_now;
            event.passed = (decision.action == Action::Pass).into();
        });
        // After the event, so that the answers that this count invites come later than it.
        take_number(&mut totals.hits);
        if cuts {
            break;
        }
    }
    if dropped {
        diverting = 0;
    }
    if occasion.packet.direction == Directions::REPLY && (diverting != 0 || due_now != 0) {
        report::segment(flow, diverting, due_now);
    }
    !dropped && diverting == 0
}

#[inline(always)]
fn introduce(flow: &mut Flow, totals: &mut Totals) {
    let (mut standing, mut ordinal) = (Standing::STRANGER, 0);
    report::with_numbers(EventKind::OPENED, flow, |event| {
        owner::identify(flow.skb, event);
        if event.standing == Standing::CHOSEN || event.standing == Standing::UNDECIDED {
            event.ordinal = take_number(&mut totals.connections);
        }
        // SAFETY: the packet is the program's context.
        event.cgroup = unsafe { bpf_skb_cgroup_id(flow.skb) };
        (standing, ordinal) = (event.standing, event.ordinal);
    });
    // If the ring was full, user space could not follow up: so it stays a stranger.
    flow.connection.standing = standing;
    flow.connection.ordinal = ordinal;
}

/// Answers a probe.
#[inline(always)]
fn obey(flow: &mut Flow, totals: &mut Totals, active: u32) {
    if flow.packet.ack != setting!(token) {
        return;
    }
    if let Order::Cut { rule: index } = Order::decode(flow.packet.seq)
        && let Some(rule) = slot(&RULES, index.into())
        && active >> (index % 32) & 1 != 0
        && flow.socket.state() == TCP_ESTABLISHED
        && claim(index.into(), rule, flow.connection)
    {
        flow.connection.was_hit = 1;
        report::with_numbers(EventKind::CUT, flow, |event| event.rule = index);
        take_number(&mut totals.hits);
    } else {
        report::with_numbers(EventKind::NUMBERS, flow, |_| {});
    }
}

#[inline(always)]
fn note_try(flow: &mut Flow, totals: &Totals, moment: Moment) {
    let epoch = totals.hits + 1;
    if flow.connection.tried_at_hit != epoch
        && (flow.packet.payload != 0 || moment == Moment::ATTEMPT)
    {
        flow.connection.tried_at_hit = epoch;
        let mut translated = false;
        report::with_numbers(EventKind::TRIED, flow, |event| {
            translated =
                headers::is_translated(flow.skb, &event.ends, setting!(port)) == Some(true);
        });
        flow.connection.translated = translated.into();
    }
}

#[inline(always)]
fn note_delivery(flow: &mut Flow, totals: &Totals) {
    let (packet, epoch) = (flow.packet, totals.hits + 1);
    flow.connection.note_delivery(&packet);
    if flow.connection.answered_at_hit != epoch
        && packet.payload >= 6
        && let Some(head) = headers::load(flow.skb, packet.offset)
        && let Some(tail) = headers::load(flow.skb, packet.offset + packet.payload - 6)
        && flow
            .connection
            .is_earnest_answer(head, tail, packet.payload)
    {
        flow.connection.answered_at_hit = epoch;
        report::plain(EventKind::ANSWERED, flow.cookie, flow.connection);
    }
}
