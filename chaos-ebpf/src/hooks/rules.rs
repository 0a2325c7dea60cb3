//! Puts a packet, or a moment that a probe saw, to each rule that is switched on.

use aya_ebpf::helpers::generated::{bpf_ktime_get_ns, bpf_send_signal};
use bytemuck::{Pod, Zeroable};
use chaos_ebpf::atomic::take_number;
use chaos_ebpf::{
    Action, Connection, Directions, Effect, EventKind, Firing, Moment, Occasion, Packet, Standing,
    decide,
};

use crate::global::global;
use crate::maps::{RULES, SWITCH, TALLIES, TOTALS, setting, slot};
use crate::{framing, report};

/// What the rules make of an occasion, all together.
#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct Ruling {
    pub dropped: u32,
    /// The rules that divert the packet.
    pub diverting: u32,
    pub due_now: u32,
    /// The backend whose probe asks, and the signal that it must be sent.
    pub backend: u32,
    pub signal: u32,
}

#[inline(always)]
pub fn apply(connection: &mut Connection, occasion: &mut Occasion, ruling: &mut Ruling) {
    for index in 0..setting!(rule_count) {
        if occasion.active >> index & 1 != 0 {
            apply_one(connection, occasion, ruling, index);
        }
    }
}

global! {
    fn apply_one as pgchaos_apply_rule(connection: Connection, occasion: Occasion, ruling: Ruling; index) {
        if connection.is_cut(occasion.now) {
            return None;
        }
        let (rule, tally) = (slot(&RULES, index)?, slot(&TALLIES, index)?);
        let session = connection.session(occasion.cookie);
        let matches = match (setting!(counted_rules) & occasion.framed) >> (index % 32) & 1 {
            0 => 1,
            _ => framing::take_trips(session, index).unwrap_or(1),
        };
        let decision = decide(index as usize, rule, tally, connection, occasion, matches);
        ruling.dropped |= u32::from(decision.action == Action::Drop);
        ruling.diverting |= u32::from(decision.action == Action::Divert) << (index % 32);
        if decision.firing == 0 {
            return None;
        }
        connection.was_hit = 1;
        ruling.due_now = decision.due_now;

        if let Some(mut reserved) = report::reserve::<Firing>() {
            let kind = if rule.effect == Effect::CUT { EventKind::CUT } else { EventKind::TOUCHED };
            let firing = reserved.as_mut_ptr();
            let event = report::begin(firing.cast(), kind, occasion.cookie, connection);
            event.packet = occasion.packet;
            event.rule = index as u8;
            event.firing = decision.firing;
            event.due_now = decision.due_now;
            event.passed = (decision.action == Action::Pass).into();
            event.is_shared = decision.is_shared.into();
            // Only with its event, or nobody would resume a stopped backend.
            if rule.backend_signal != 0 && ruling.backend != 0 {
                (event.pid, ruling.signal) = (ruling.backend, rule.backend_signal.into());
            }
            let mut text = None;
            if setting!(framing) != 0 && rule.moment == Moment::FRAMED {
                text = framing::culprit(session, index, &mut event.committer);
            }
            report::copy_text(text, firing);
            reserved.submit(0);
        }
        // After the event, so that the answers that this count invites come later than it.
        take_number(&mut slot(&TOTALS, 0)?.hits);
        Some(())
    }
}

/// An occasion that a probe on a function saw. `reply_seq` is where the reply will start.
#[inline(always)]
pub fn occasion_in_probe(
    cookie: u64,
    direction: Directions,
    framed: u32,
    reply_seq: u32,
) -> Occasion {
    // SAFETY: the helper takes no arguments.
    let now = unsafe { bpf_ktime_get_ns() };
    let active = slot(&SWITCH, 0)
        .filter(|switch| now < switch.lease_until)
        .map_or(0, |switch| switch.active);
    let packet = Packet {
        direction,
        ack: reply_seq,
        ..Packet::zeroed()
    };
    Occasion {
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
pub fn apply_in_probe(connection: &mut Connection, occasion: &mut Occasion, backend: u32) {
    if occasion.active == 0 || connection.standing != Standing::CHOSEN {
        return;
    }
    let ruling = &mut Ruling {
        backend,
        ..Ruling::default()
    };
    apply(connection, occasion, ruling);
    if ruling.signal != 0 {
        // SAFETY: the helper takes only a number.
        unsafe { bpf_send_signal(ruling.signal) };
    }
}
