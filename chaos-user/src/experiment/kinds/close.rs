//! `close`: the agent reads end of file.

use chaos_ebpf::{ACK, Directions, FIN, TCP_CLOSE_WAIT, TCP_ESTABLISHED};

use super::*;
use crate::experiment::Side;

impl Definition for Close {
    fn properties(self: Box<Self>) -> (Behaviour, Lifetime, Symptom) {
        (Behaviour::End(self), Instant, Failure)
    }
}

impl Ending for Close {
    fn end(&self, cut: &Cut) -> Vec<ForgedSegment> {
        close_with(cut, &[])
    }
}

/// Ends the connection as a server does that writes `message` and exits.
pub fn close_with(cut: &Cut, message: &[u8]) -> Vec<ForgedSegment> {
    let mut segments = cut.resets_for_server();
    let numbers = cut.numbers;
    let is_sending = cut.packet.direction == Directions::REQUEST && cut.packet.carries_stream();
    if numbers.state == TCP_ESTABLISHED {
        let mut fin = ForgedSegment::bare(Side::Agent, FIN | ACK, numbers.rcv_nxt, numbers.snd_una);
        (fin.payload, fin.window) = (message.to_vec(), u16::MAX);
        segments.push(fin);
    } else if is_sending || numbers.state != TCP_CLOSE_WAIT {
        // A closed socket answers whatever else it is sent with a reset. What the agent has
        // not read yet stays readable.
        segments.push(cut.reset_for_agent());
    }
    segments
}
