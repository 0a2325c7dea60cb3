//! Lets so many bytes of a reply or of a request pass before a rule lands.

use super::{PacketContext, trips};
use crate::{Connection, Countdown, Counted, Directions, Moment, Rule, ahead};

/// Once the allowance is used up, gives the bytes of this packet that are within it.
#[inline(always)]
pub fn count_down(
    index: usize,
    rule: &Rule,
    connection: &mut Connection,
    context: &PacketContext,
) -> Option<u32> {
    let (packet, counts_replies) = (&context.packet, rule.counted == Counted::REPLY);
    let count = match counts_replies {
        true => &mut connection.reply_count,
        false => &mut connection.request_count,
    };
    if packet.direction == Directions::REQUEST {
        begin_or_end(index, rule, count, context);
    }
    if count.left == 0
        || usize::from(count.rule) != index
        || counts_replies != (packet.direction == Directions::REPLY)
    {
        return None;
    }
    let allowed = count.left - 1;
    let fresh = ahead(count.to, packet.end());
    if u64::from(fresh) <= allowed {
        count.left -= u64::from(fresh);
        count.to = count.to.wrapping_add(fresh);
        return None;
    }
    count.left = 0;
    Some(ahead(packet.seq, count.to.wrapping_add(allowed as u32)))
}

#[inline(always)]
fn begin_or_end(index: usize, rule: &Rule, count: &mut Countdown, context: &PacketContext) {
    let packet = &context.packet;
    if trips(index, rule, context) {
        (count.rule, count.counted) = (index as u8, rule.counted);
        (count.left, count.to) = match rule.counted {
            Counted::REPLY => (rule.countdown, packet.ack),
            Counted::REQUEST => (rule.countdown, packet.seq),
            _ => (0, 0),
        };
    } else if usize::from(count.rule) == index && packet.payload != 0 {
        let follows_a_reply = context.moment == Moment::REQUEST;
        if count.counted == Counted::COPY {
            count.counted = Counted::EARLY_COPY;
            (count.left, count.to) = (rule.countdown, packet.seq);
        }
        if follows_a_reply && count.counted == Counted::EARLY_COPY {
            // That reply was the invitation.
            count.counted = Counted::REQUEST;
        } else if follows_a_reply {
            // What was being counted was shorter than its allowance.
            count.left = 0;
        }
    }
}
