//! Answers the probes that user space sends to a connection's socket.

use chaos_ebpf::atomic::take_number;
use chaos_ebpf::{Connection, EventKind, Occasion, Order, TCP_ESTABLISHED, claim};

use crate::global::global;
use crate::maps::{RULES, TOTALS, setting, slot};
use crate::rules::{self, Ruling};
use crate::socket::Socket;
use crate::{framing, report};

global! {
    pub fn obey as pgchaos_obey([skb] connection: Connection, occasion: Occasion) {
        if occasion.packet.ack != setting!(token) {
            return None;
        }
        let socket = Socket::of(skb)?;
        let is_open = socket.state() == TCP_ESTABLISHED;
        match Order::decode(occasion.packet.seq) {
            Order::Cut { rule } if is_open && occasion.active >> rule & 1 != 0 => {
                let cutting = slot(&RULES, rule.into())?;
                let can_work = cutting.needs_plaintext == 0 || !connection.is_encrypted();
                if can_work && claim(rule.into(), cutting, connection) {
                    connection.was_hit = 1;
                    report::with_numbers(EventKind::CUT, socket, connection, occasion, |event| event.rule = rule);
                    take_number(&mut slot(&TOTALS, 0)?.hits);
                    return Some(());
                }
            }
            Order::TripIfIdle { rule, vouched } if is_open && setting!(framing) != 0 => {
                let session = connection.session(occasion.cookie);
                if vouched && connection.has_spoken == 0 || framing::is_idle(session) {
                    occasion.framed = 1 << rule;
                    occasion.active &= occasion.framed;
                    rules::apply(connection, occasion, &mut Ruling::default());
                }
            }
            Order::Drain => connection.drains = 1,
            _ => {}
        }
        report::numbers(skb, connection, occasion);
        Some(())
    }
}
