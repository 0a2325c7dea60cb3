//! Has an `error` arrive between two of the server's messages.

use aya_ebpf::bindings::__sk_buff;
use chaos_ebpf::{Connection, Directions, PacketContext, Place, ahead};

use crate::activity::is_database;
use crate::global::global;
use crate::headers::PayloadAt;
use crate::maps::{run_setting, setting};
use crate::report;
use crate::rules::CombinedDecision;
use crate::socket::Socket;

/// In a run with no `error`, the verifier skips the code for it.
#[inline(always)]
pub fn are_followed(connection: &Connection) -> bool {
    setting!(error_rules) != 0 && is_database(connection) && !connection.is_encrypted()
}

#[inline(always)]
pub fn is_cut_by_error(connection: &Connection) -> bool {
    are_followed(connection) && connection.is_cut_by_any(setting!(error_rules))
}

global! {
    pub fn note_delivery as pgchaos_follow_boundary(
        [skb] connection: Connection, context: PacketContext
    ) {
        let packet = &context.packet;
        if setting!(error_rules) != 0 && packet.payload != 0 {
            connection.boundary.deliver(packet, &PayloadAt(skb, packet.offset));
        }
        Some(())
    }
}

/// Lengthens what `after_bytes` allows to the end of a message. False if the segment has overtaken
/// another, and so cannot be told.
#[inline(always)]
pub fn align(
    skb: *mut __sk_buff,
    connection: &mut Connection,
    context: &mut PacketContext,
) -> bool {
    if connection.reply_count.left == 0
        || setting!(error_rules) >> (connection.reply_count.rule % 32) & 1 == 0
    {
        return true;
    }
    let delivered = || Socket::of(skb)?.delivered(Directions::REPLY);
    if connection.boundary.is_behind(&context.packet)
        && delivered().is_some_and(|seq| ahead(connection.boundary.seq(), seq) == 0)
    {
        return false;
    }
    lengthen(skb, connection, context);
    true
}

global! {
    fn lengthen as pgchaos_lengthen_countdown(
        [skb] connection: Connection, context: PacketContext
    ) {
        let (packet, allowed) = (&context.packet, connection.reply_count.left.checked_sub(1)?);
        if setting!(error_rules) != 0 && allowed < ahead(connection.reply_count.to, packet.end()).into() {
            let point = connection.reply_count.to.wrapping_add(allowed as u32);
            let boundary = connection.boundary.first_from(point, packet, &PayloadAt(skb, packet.offset));
            connection.reply_count.left += u64::from(ahead(point, boundary));
        }
        Some(())
    }
}

global! {
    /// Lengthens `due_now` of a reply that is withheld, to the end of the message that the agent is in.
    pub fn finish_message as pgchaos_finish_message(
        [skb] connection: Connection, context: PacketContext, combined: CombinedDecision
    ) {
        let packet = &context.packet;
        if setting!(error_rules) == 0 || packet.payload == 0 {
            return None;
        }
        if connection.is_cut_by_any(run_setting!(after_rules)) && connection.boundary.is_in_completion(packet) {
            // The agent must not learn the outcome, so it gets no error either.
            connection.boundary.place = Place::LOST;
        }
        combined.due_now = connection.boundary.finish(packet, combined.due_now, &PayloadAt(skb, packet.offset));
        Some(())
    }
}

/// Whether a packet of a connection that an `error` has cut passes, so that a message can end.
#[inline(always)]
pub fn lets_message_end(
    skb: *mut __sk_buff,
    direction: Directions,
    connection: &mut Connection,
    context: &mut PacketContext,
    combined: &mut CombinedDecision,
) -> bool {
    if direction == Directions::REQUEST {
        // The server sends no more without acknowledgments.
        return !context.packet.carries_stream()
            && connection.boundary.place == Place::KNOWN
            && ahead(context.packet.ack, connection.boundary.seq()) != 0;
    }
    finish_message(skb, connection, context, combined);
    if combined.due_now == 0 {
        return false;
    }
    let is_whole = combined.due_now == context.packet.payload;
    if !is_whole {
        report::segment(skb, connection, context, 0, combined.due_now);
    }
    is_whole
}
