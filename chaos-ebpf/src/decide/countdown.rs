//! Lets so many bytes of a reply or of a request pass before a rule lands.

use super::{PacketContext, trips};
use crate::{Connection, Counted, Directions, Moment, Rule, ahead};

/// Once the allowance is used up, gives the bytes of this packet that are within it.
#[inline(always)]
pub fn count_down(
    index: usize,
    rule: &Rule,
    connection: &mut Connection,
    context: &PacketContext,
) -> Option<u32> {
    let packet = &context.packet;
    if packet.direction == Directions::REQUEST {
        begin_or_end(index, rule, connection, context);
    }
    let counts_replies = rule.counted == Counted::REPLY;
    if connection.countdown == 0
        || usize::from(connection.counting_rule) != index
        || counts_replies != (packet.direction == Directions::REPLY)
    {
        return None;
    }
    let allowed = connection.countdown - 1;
    let fresh = ahead(connection.counted_to, packet.end());
    if u64::from(fresh) <= allowed {
        connection.countdown -= u64::from(fresh);
        connection.counted_to = connection.counted_to.wrapping_add(fresh);
        return None;
    }
    connection.countdown = 0;
    Some(ahead(
        packet.seq,
        connection.counted_to.wrapping_add(allowed as u32),
    ))
}

#[inline(always)]
fn begin_or_end(index: usize, rule: &Rule, connection: &mut Connection, context: &PacketContext) {
    let packet = &context.packet;
    if trips(index, rule, context) {
        (connection.counting_rule, connection.counted) = (index as u8, rule.counted);
        (connection.countdown, connection.counted_to) = match rule.counted {
            Counted::REPLY => (rule.countdown, packet.ack),
            Counted::REQUEST => (rule.countdown, packet.seq),
            _ => (0, 0),
        };
    } else if usize::from(connection.counting_rule) == index && packet.payload != 0 {
        let follows_a_reply = context.moment == Moment::REQUEST;
        if connection.counted == Counted::COPY {
            connection.counted = Counted::EARLY_COPY;
            (connection.countdown, connection.counted_to) = (rule.countdown, packet.seq);
        }
        if follows_a_reply && connection.counted == Counted::EARLY_COPY {
            // That reply was the invitation.
            connection.counted = Counted::REQUEST;
        } else if follows_a_reply {
            // What was being counted was shorter than its allowance.
            connection.countdown = 0;
        }
    }
}
