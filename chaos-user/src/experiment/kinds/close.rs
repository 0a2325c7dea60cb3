//! `close`: the agent reads end of file.

use chaos_ebpf::{ACK, Directions, FIN, TCP_CLOSE_WAIT, TCP_ESTABLISHED};

use super::*;
use crate::experiment::Side;

impl Definition for Close {
    fn properties(&self) -> (Subject, Lifetime, Symptom) {
        (Subject::Connections, Instant, Failure)
    }

    fn behaviour(&self, _: &Fault) -> Behaviour {
        Behaviour::End(Box::new(Self {}))
    }
}

impl Ending for Close {
    fn end(&self, cut: &Cut) -> Vec<ForgedSegment> {
        close_with(cut, &[])
    }
}

/// Ends the connection as a server does that writes `last_words` and exits.
pub fn close_with(cut: &Cut, last_words: &[u8]) -> Vec<ForgedSegment> {
    let mut segments = cut.resets_for_server();
    let numbers = cut.numbers;
    let is_sending = cut.packet.direction == Directions::REQUEST && cut.packet.carries_stream();
    if numbers.state == TCP_ESTABLISHED {
        let fin = ForgedSegment::bare(Side::Agent, FIN | ACK, numbers.rcv_nxt, numbers.snd_una);
        segments.push(ForgedSegment {
            payload: last_words.to_vec(),
            window: u16::MAX,
            ..fin
        });
    } else if is_sending || numbers.state != TCP_CLOSE_WAIT {
        // A closed socket answers whatever else it is sent with a reset. What the agent has
        // not read yet stays readable.
        segments.push(cut.reset_for_agent());
    }
    segments
}
