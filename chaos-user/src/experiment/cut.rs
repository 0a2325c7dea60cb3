//! A connection that the kernel holds, and the segments that end it.

use std::collections::BTreeSet;

use chaos_ebpf::{ACK, Directions, Event, Numbers, Packet, Place, RST, TCP_SYN_SENT};
use serde::{Deserialize, Serialize};

pub trait Ending {
    /// The segments to send, the server's first: a withheld message must not outlive the hold.
    /// It is asked again for each further packet of the connection.
    fn end(&self, cut: &Cut) -> Vec<ForgedSegment>;

    fn remains(&self) -> Remains {
        Remains::Nothing
    }

    /// What ends the agent's side, if that remains, when the fault lifts.
    fn last_for_agent(&self, cut: &Cut) -> Vec<ForgedSegment> {
        vec![cut.reset_for_agent()]
    }

    /// A message of the server's that it sends. It must wait for the end of the one under way.
    fn message(&self) -> Option<&[u8]> {
        None
    }

    /// Whether what the agent still sends may leave, once the server's end is reset.
    fn drains(&self, _: &Cut) -> bool {
        false
    }
}

/// The end of a half-open connection, which gets no reset until the fault lifts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remains {
    Nothing,
    Server,
    Agent,
}

#[derive(Clone, Copy, Debug)]
pub struct Cut {
    /// Of the agent's socket.
    pub numbers: Numbers,
    /// The packet that showed them. A control segment has no flags.
    pub packet: Packet,
    pub is_encrypted: bool,
    /// The agent has, or may have, only a part of one of the server's messages.
    pub is_mid_message: bool,
    /// The end of the part of a withheld request that was sent on to the server.
    pub forwarded: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Side {
    Agent,
    Server,
}

/// A segment for one side that seems to come from the other.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ForgedSegment {
    pub to: Side,
    pub seq: u32,
    pub ack: u32,
    pub flags: u8,
    pub window: u16,
    pub payload: Vec<u8>,
}

impl ForgedSegment {
    pub fn bare(to: Side, flags: u8, seq: u32, ack: u32) -> Self {
        Self {
            to,
            seq,
            ack,
            flags,
            window: 0,
            payload: Vec::new(),
        }
    }
}

impl Cut {
    /// From an event that has the socket's numbers.
    pub fn of(event: &Event) -> Self {
        Self {
            numbers: event.numbers,
            packet: event.packet,
            is_encrypted: event.encrypted != 0,
            is_mid_message: event.place == Place::LOST
                || event.place == Place::KNOWN && event.boundary != event.numbers.rcv_nxt,
            forwarded: None,
        }
    }

    /// TCP takes a reset only at the exact number that it expects next (RFC 5961, section 3).
    /// With data in flight the server's is not known, so there is one for each candidate.
    pub fn resets_for_server(&self) -> Vec<ForgedSegment> {
        if self.numbers.state == TCP_SYN_SENT {
            return Vec::new();
        }
        let mut candidates = BTreeSet::from([self.numbers.snd_nxt, self.numbers.snd_una]);
        candidates.extend(self.forwarded);
        if self.packet.flags & ACK != 0 {
            let Packet { ack, seq, .. } = self.packet;
            let is_reply = self.packet.direction == Directions::REPLY;
            candidates.insert(if is_reply { ack } else { seq });
        }
        let reset = |seq| ForgedSegment::bare(Side::Server, RST, seq, 0);
        candidates.into_iter().map(reset).collect()
    }

    /// Has TCP send at once what a hold has kept in the agent's queue.
    pub fn nudge(numbers: Numbers) -> ForgedSegment {
        ForgedSegment {
            window: u16::MAX,
            ..ForgedSegment::bare(Side::Agent, ACK, numbers.rcv_nxt, numbers.snd_una)
        }
    }

    /// To a SYN, this is the answer of a closed port.
    pub fn reset_for_agent(&self) -> ForgedSegment {
        let after_syn = self.numbers.snd_una.wrapping_add(1);
        match self.numbers.state {
            TCP_SYN_SENT => ForgedSegment::bare(Side::Agent, RST | ACK, 0, after_syn),
            _ => ForgedSegment::bare(Side::Agent, RST, self.numbers.rcv_nxt, 0),
        }
    }
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;
    use chaos_ebpf::TCP_ESTABLISHED;

    use super::*;

    fn cut(state: u32, packet: Packet) -> Cut {
        Cut {
            numbers: Numbers {
                rcv_nxt: 900,
                snd_una: 100,
                snd_nxt: 300,
                state,
                ..Numbers::zeroed()
            },
            packet,
            is_encrypted: false,
            is_mid_message: false,
            forwarded: None,
        }
    }

    #[test]
    fn the_server_gets_a_reset_at_each_number_that_it_may_expect() {
        for (flags, numbers) in [(ACK, &[100, 200, 300][..]), (0, &[100, 300])] {
            let mut reply = Packet::zeroed();
            (reply.ack, reply.flags, reply.direction) = (200, flags, Directions::REPLY);
            let resets = cut(TCP_ESTABLISHED, reply).resets_for_server();
            assert_eq!(Vec::from_iter(resets.iter().map(|it| it.seq)), numbers);
        }
    }

    #[test]
    fn a_refusal_acknowledges_the_syn_and_tells_the_server_nothing() {
        let cut = cut(TCP_SYN_SENT, Packet::zeroed());
        assert_eq!(cut.resets_for_server(), []);
        let refusal = ForgedSegment::bare(Side::Agent, RST | ACK, 0, 101);
        assert_eq!(cut.reset_for_agent(), refusal);
    }
}
