//! Answers the control segments that user space sends to a connection's socket.

use chaos_ebpf::{Connection, Control, EventKind, PacketContext, TCP_ESTABLISHED, claim};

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
        let socket = Socket::of(skb)?;
        let is_open = socket.state() == TCP_ESTABLISHED;
        match Control::decode(context.packet.seq) {
            Control::Cut { rule } if is_open && context.active >> rule & 1 != 0 => {
                let cutting = RULES.get(rule.into())?;
                let can_work = cutting.needs_plaintext == 0 || !connection.is_encrypted();
                if can_work && claim(rule.into(), cutting, connection) {
                    connection.was_hit = 1;
                    report::with_numbers(EventKind::CUT, socket, connection, context, |event| event.rule = rule);
                    TOTALS.get(0)?.hits.fetch_add(1);
                    return Some(());
                }
            }
            Control::TripIfIdle { rule, server_says_idle } if is_open && setting!(framing) != 0 => {
                let session = connection.session(context.cookie);
                if server_says_idle && connection.has_spoken == 0 || framing::is_idle(session) {
                    context.framed = 1 << rule;
                    context.active &= context.framed;
                    rules::apply(connection, context, &mut CombinedDecision::default());
                }
            }
            Control::Drain => connection.drains = 1,
            _ => {}
        }
        report::numbers(skb, connection, context);
        Some(())
    }
}
