//! Answers the control segments that user space sends to a connection's socket.

use chaos_ebpf::{
    Connection, Control, EventKind, MAX_RULES, Moment, PacketContext, TCP_ESTABLISHED, claim,
};

use crate::global::global;
use crate::maps::{RULES, TOTALS, setting};
use crate::rules::{self, CombinedDecision};
use crate::socket::Socket;
use crate::{framing, report};

global! {
    pub fn handle as pgchaos_handle_control([skb] connection: Connection, context: PacketContext) {
        if context.packet.ack != setting!(token) {
            return None;
        }
        let (socket, control) = (Socket::of(skb)?, Control::decode(context.packet.seq));
        let needs_open = matches!(control, Control::Cut { .. } | Control::TripIfIdle { .. });
        let mut has_cut = false;
        if !needs_open || socket.state() == TCP_ESTABLISHED {
            obey(control, connection, context, |rule, connection, context| {
                report::with_numbers(EventKind::CUT, socket, connection, context, |event| event.rule = rule);
                has_cut = true;
            })?;
        }
        if let Control::Resume { .. } = control {
            report::with_numbers(EventKind::RESUMED, socket, connection, context, |_| {});
        } else if !has_cut {
            report::numbers(skb, connection, context);
        }
        Some(())
    }
}

#[inline(always)]
pub fn obey(
    control: Control,
    connection: &mut Connection,
    context: &mut PacketContext,
    report_cut: impl FnOnce(u8, &Connection, &PacketContext),
) -> Option<()> {
    match control {
        Control::Cut { rule } if context.active >> rule & 1 != 0 => {
            let cutting = RULES.get(rule.into())?;
            let can_work = cutting.needs_plaintext == 0 || !connection.is_encrypted();
            if can_work && claim(rule.into(), cutting, connection) {
                connection.was_hit = 1;
                report_cut(rule, connection, context);
                TOTALS.get(0)?.hits.fetch_add(1);
            }
        }
        Control::TripIfIdle {
            rule,
            server_says_idle,
        } if setting!(framing) != 0 => {
            let session = connection.session(context.cookie);
            let idle_for = RULES.get(rule.into())?.idle_for;
            let is_idle =
                server_says_idle && connection.has_spoken == 0 || framing::is_idle(session);
            if is_idle && (idle_for == 0 || context.now >= connection.last_packet + idle_for) {
                if idle_for != 0 {
                    // One silence is one match, and not one for each look at it.
                    (context.moment, connection.last_packet) = (Moment::SILENT, context.now);
                }
                context.framed = 1 << rule;
                context.active &= context.framed;
                rules::apply(connection, context, &mut CombinedDecision::default());
            }
        }
        Control::Drain => connection.drains = 1,
        Control::Resume {
            rule,
            keeps_replies,
        } => {
            connection.resumed_requests |= 1 << rule;
            if !keeps_replies {
                connection.held_until[usize::from(rule) % MAX_RULES] = 0;
            }
        }
        _ => {}
    }
    Some(())
}
