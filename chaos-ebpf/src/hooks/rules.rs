//! Puts a packet, or a moment that a probe saw, to each rule that is switched on.

use aya_ebpf::helpers::generated::{bpf_ktime_get_ns, bpf_send_signal};
use bytemuck::{Pod, Zeroable};
use chaos_ebpf::{
    Action, Connection, Directions, Effect, EventKind, Firing, MAX_RULES, Membership, Moment,
    Packet, PacketContext, decide,
};

use crate::global::global;
use crate::maps::{RULE_COUNTS, RULES, SWITCH, TOTALS, run_setting, setting};
use crate::{framing, report};

/// The decisions of all the rules on one packet.
#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct CombinedDecision {
    /// The rules that drop the packet, and those that divert it.
    pub dropped: u32,
    pub diverting: u32,
    pub due_now: u32,
    /// One match is paused for one fault at most.
    pub has_paused: u32,
    /// The backend whose probe asks, and the signal that it must be sent.
    pub backend: u32,
    pub signal: u32,
}

#[inline(always)]
pub fn apply(
    connection: &mut Connection,
    context: &mut PacketContext,
    combined: &mut CombinedDecision,
) {
    for index in 0..setting!(rule_count) {
        if context.active >> index & 1 != 0 {
            apply_one(connection, context, combined, index);
        }
    }
}

global! {
    fn apply_one as pgchaos_apply_rule(
        connection: Connection, context: PacketContext, combined: CombinedDecision; index
    ) {
        if connection.is_cut(context.now) {
            return None;
        }
        let (rule, counts) = (RULES.get(index)?, RULE_COUNTS.get(index)?);
        let pauses = u32::from(rule.effect == Effect::PAUSE);
        if pauses & combined.has_paused != 0 {
            return None;
        }
        let session = connection.session(context.cookie);
        let matches = match (run_setting!(counted_rules) & context.framed) >> (index % 32) & 1 {
            0 => 1,
            _ => framing::take_trips(session, index).unwrap_or(1),
        };
        let decision = decide(index as usize, rule, counts, connection, context, matches);
        combined.dropped |= u32::from(decision.action == Action::Drop) << (index % 32);
        combined.diverting |= u32::from(decision.action == Action::Divert) << (index % 32);
        if decision.firing == 0 {
            return None;
        }
        connection.was_hit = 1;
        combined.has_paused |= pauses;
        combined.due_now = decision.due_now;

        if let Some(mut reserved) = report::reserve::<Firing>() {
            let cuts = rule.effect == Effect::CUT || rule.effect == Effect::REFUSE;
            let kind = if cuts { EventKind::CUT } else { EventKind::TOUCHED };
            let firing = reserved.as_mut_ptr();
            let event = report::begin(firing.cast(), kind, context.cookie, connection);
            event.packet = context.packet;
            event.rule = index as u8;
            event.firing = decision.firing;
            event.due_now = decision.due_now;
            event.passed = (decision.action == Action::Pass).into();
            event.is_shared = decision.is_shared.into();
            // Only with its event, or nobody would resume a stopped backend.
            if rule.backend_signal != 0 && combined.backend != 0 {
                (event.pid, combined.signal) = (combined.backend, rule.backend_signal.into());
            }
            let mut text = None;
            if setting!(framing) != 0 && rule.moment == Moment::FRAMED {
                text = framing::matched_text(session, index, &mut event.committer);
            }
            report::copy_text(text, firing);
            reserved.submit(0);
        } else if pauses != 0 {
            // Nobody would resume it.
            connection.held_until[index as usize % MAX_RULES] = 0;
        }
        // After the event, so that the answers that this count invites come later than it.
        TOTALS.get(0)?.hits.fetch_add(1);
        Some(())
    }
}

/// For a moment that a uprobe saw, with no packet. `reply_seq` is where the reply will start.
#[inline(always)]
pub fn context_in_uprobe(
    cookie: u64,
    direction: Directions,
    framed: u32,
    reply_seq: u32,
) -> PacketContext {
    // SAFETY: the helper takes no arguments.
    let now = unsafe { bpf_ktime_get_ns() };
    let active = SWITCH
        .get(0)
        .filter(|switch| now < switch.lease_until)
        .map_or(0, |switch| switch.active);
    let packet = Packet {
        direction,
        ack: reply_seq,
        ..Packet::zeroed()
    };
    PacketContext {
        cookie,
        now,
        packet,
        active: active & framed,
        moment: Moment::NOW,
        framed,
    }
}

/// The signal reaches a backend before it runs another instruction of its own.
#[inline(always)]
pub fn apply_in_uprobe(connection: &mut Connection, context: &mut PacketContext, backend: u32) {
    if context.active == 0 || connection.membership != Membership::CHOSEN {
        return;
    }
    let combined = &mut CombinedDecision {
        backend,
        ..CombinedDecision::default()
    };
    apply(connection, context, combined);
    if combined.signal != 0 {
        // SAFETY: the helper takes only a number.
        unsafe { bpf_send_signal(combined.signal) };
    }
}
