//! What one rule does to one packet.

mod countdown;

use self::countdown::count_down;
use crate::atomic::{Counter, replace_if};
use crate::wire::repeat;
use crate::{
    Connection, Directions, Effect, FOLLOW_UP_GRACE, MAX_RULES, Moment, Packet, Rule, RuleCounts,
    mix,
};

/// A packet, with what it means for its connection.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PacketContext {
    pub cookie: u64,
    pub now: u64,
    /// A probe on a function has none, and gives only a direction.
    pub packet: Packet,
    /// The rules that are switched on.
    pub active: u32,
    /// [`Moment::NOW`] when it marks no moment of TCP's.
    pub moment: Moment,
    /// The rules that the Postgres framing names.
    pub framed: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Pass,
    Drop,
    Divert,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decision {
    pub action: Action,
    /// Which firing of the rule this packet is, or 0.
    pub firing: u64,
    /// The bytes of this packet that lie before the point where the fault lands.
    pub due_now: u32,
    /// Matches before the one that fired share its packet, and so its fate.
    pub is_shared: bool,
}

const PASS: Decision = Decision {
    action: Action::Pass,
    firing: 0,
    due_now: 0,
    is_shared: false,
};

/// `rule` is rule number `index`, and is switched on; `connection` is chosen, and not cut. If the
/// packet trips the rule, it does so with so many `matches`.
#[inline(always)]
pub fn decide(
    index: usize,
    rule: &Rule,
    counts: &RuleCounts<Counter>,
    connection: &mut Connection,
    context: &PacketContext,
    matches: u32,
) -> Decision {
    let (index, now, packet) = (index % MAX_RULES, context.now, &context.packet);
    if now >= rule.until || connection.born < rule.born_from || connection.born >= rule.born_before
    {
        return PASS;
    }
    if rule.needs_plaintext != 0 && connection.is_encrypted() {
        return PASS;
    }
    if rule.effect == Effect::REFUSE && context.moment == Moment::ATTEMPT {
        return refuse_if_fired(index, rule, counts, connection, now);
    }
    if now < connection.held_until[index] {
        let action = effect_on(index, rule, connection, packet);
        return Decision { action, ..PASS };
    }

    let mut decision = PASS;
    if rule.countdown != 0 {
        match count_down(index, rule, connection, context) {
            Some(due_now) => decision.due_now = due_now,
            None => return PASS,
        }
    } else if rule.moment == Moment::NOW {
        return take_hold_now(index, rule, counts, connection, packet);
    } else if !trips(index, rule, context) {
        return PASS;
    }

    let last_fired = counts.last_fired.get();
    if counts.firings.get() >= rule.times || last_fired != 0 && now < last_fired + rule.gap {
        return PASS;
    }
    let Some(passed) = draw(rule, counts, matches) else {
        return PASS;
    };
    if rule.gap != 0 && !counts.last_fired.replace_if(last_fired, now) {
        return PASS;
    }
    if rule.effect == Effect::REFUSE {
        if counts.firings.fetch_add(1) < rule.times {
            counts.last_fired.replace_if(last_fired, now);
        }
        return PASS;
    }
    decision.is_shared = passed != 0;
    decision.firing = fire(index, rule, counts, connection, now);
    if decision.firing == 0 {
        return PASS;
    }
    if rule.spares_trigger == 0 {
        decision.action = effect_on(index, rule, connection, packet);
    }
    decision
}

/// Holds a connection for user space to end. False if another rule got there first.
#[inline(always)]
pub fn claim(index: usize, rule: &Rule, connection: &mut Connection) -> bool {
    replace_if(&mut connection.cut_by, 0, index as u64 + 1) && {
        connection.cut_until = rule.until.saturating_add(FOLLOW_UP_GRACE);
        true
    }
}

/// The attempts that one firing turns away share its number.
#[inline(always)]
fn refuse_if_fired(
    index: usize,
    rule: &Rule,
    counts: &RuleCounts<Counter>,
    connection: &mut Connection,
    now: u64,
) -> Decision {
    let since = counts.last_fired.get();
    if since == 0 || now >= since.saturating_add(rule.hold) || !claim(index, rule, connection) {
        return PASS;
    }
    Decision {
        action: Action::Drop,
        firing: counts.firings.get().clamp(1, rule.times.max(1)),
        ..PASS
    }
}

#[inline(always)]
fn trips(index: usize, rule: &Rule, context: &PacketContext) -> bool {
    if rule.moment == Moment::FRAMED {
        context.framed >> index & 1 != 0
    } else {
        rule.moment == context.moment
    }
}

#[inline(always)]
fn effect_on(index: usize, rule: &Rule, connection: &mut Connection, packet: &Packet) -> Action {
    if rule.effect == Effect::CUT {
        return Action::Drop;
    }
    if rule.effect == Effect::DIVERT {
        // Bare ACKs pass, so that the agent's TCP sees a live peer.
        let is_reply = packet.direction == Directions::REPLY && packet.carries_stream();
        return if is_reply {
            Action::Divert
        } else {
            Action::Pass
        };
    }
    if !rule.directions.include(packet.direction) {
        return Action::Pass;
    }
    if rule.effect == Effect::PAUSE {
        let is_resumed = packet.direction == Directions::REQUEST
            && connection.resumed_requests >> index & 1 != 0;
        return if packet.carries_stream() && !is_resumed {
            Action::Drop
        } else {
            Action::Pass
        };
    }
    let draw = Counter::from_mut(&mut connection.packets_at_risk).fetch_add(1);
    if rule
        .loss
        .comes_up(mix(!rule.seed, connection.ordinal), draw)
    {
        Action::Drop
    } else {
        Action::Pass
    }
}

/// A rule with no trigger reports a connection when it first makes a difference to it.
/// User space sweeps for the rules that cut, as idle connections have no packet to decide on.
#[inline(always)]
fn take_hold_now(
    index: usize,
    rule: &Rule,
    counts: &RuleCounts<Counter>,
    connection: &mut Connection,
    packet: &Packet,
) -> Decision {
    if rule.effect == Effect::CUT || !rule.probability.comes_up(rule.seed, connection.ordinal) {
        return PASS;
    }
    let action = effect_on(index, rule, connection, packet);
    if action == Action::Pass {
        return PASS;
    }
    let before = connection.held_until[index];
    let is_first =
        before != rule.until && replace_if(&mut connection.held_until[index], before, rule.until);
    Decision {
        action,
        firing: if is_first {
            counts.firings.fetch_add(1) + 1
        } else {
            0
        },
        ..PASS
    }
}

/// Counts a packet's matches. If one of them is to fire, gives how many come before it.
#[inline(always)]
fn draw(rule: &Rule, counts: &RuleCounts<Counter>, matches: u32) -> Option<u64> {
    let first = counts.matches.fetch_add(matches.into());
    let (mut number, end) = (first.max(rule.skip), first + u64::from(matches));
    if number >= end {
        return None;
    }
    if !rule.probability.comes_up(rule.seed, number) {
        repeat(matches, |_| {
            number += 1;
            !rule.probability.comes_up(rule.seed, number)
        });
    }
    (number < end).then(|| number - first)
}

/// Gives the firing's number, or 0 if another packet got there first.
#[inline(always)]
fn fire(
    index: usize,
    rule: &Rule,
    counts: &RuleCounts<Counter>,
    connection: &mut Connection,
    now: u64,
) -> u64 {
    // The claim comes before the count, so that a connection that trips on two CPUs at once
    // uses up one firing.
    let cuts = rule.effect == Effect::CUT;
    if cuts && !claim(index, rule, connection) {
        return 0;
    }
    let firing = counts.firings.fetch_add(1) + 1;
    if firing > rule.times {
        if cuts {
            connection.cut_by = 0;
        }
        return 0;
    }
    if !cuts {
        connection.resumed_requests &= !(1 << index);
        connection.held_until[index] = now.saturating_add(rule.hold);
    }
    firing
}

#[cfg(test)]
mod tests;
