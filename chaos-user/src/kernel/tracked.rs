//! A connection of one of the agents.

use std::io;
use std::ops::Deref;
use std::rc::Rc;
use std::time::Duration;

use chaos_ebpf::{ACK, Control, Packet};

use super::network::Network;
use super::notice::Activity;
use crate::experiment::ServiceId;
use crate::faults::{ForgedSegment, Side};
use crate::history::Ends;
use crate::target::{AgentId, Route};

/// What is known of a connection from its opening, over TCP or a Unix socket.
#[derive(Clone)]
pub struct Opening {
    pub cookie: u64,
    pub agent: AgentId,
    /// The process that opened it, or was found to hold it.
    pub pid: u32,
    pub chosen: bool,
    pub service: ServiceId,
    pub ends: Ends,
    /// Zero for one that was open before the run.
    pub born: Duration,
    pub ordinal: u64,
    /// The programs saw it open, and so will report its end.
    pub reports_close: bool,
}

impl Opening {
    pub fn activity(&self) -> Activity {
        Activity::Opened {
            existing: !self.reports_close,
            ends: self.ends.clone(),
        }
    }
}

/// A connection over TCP.
#[derive(Clone)]
pub struct Tracked {
    pub opening: Opening,
    pub route: Route,
    pub network: Rc<Network>,
}

impl Deref for Tracked {
    type Target = Opening;

    fn deref(&self) -> &Opening {
        &self.opening
    }
}

impl Tracked {
    pub fn send(&self, segments: &[ForgedSegment]) -> io::Result<()> {
        self.network.send(&self.route, segments)
    }

    /// Sends the server these first bytes of a withheld packet. Gives the sequence number after them.
    pub fn forward(&self, packet: &Packet, bytes: &[u8]) -> io::Result<u32> {
        self.send_bytes(Side::Server, packet.seq, packet.ack, packet.window, bytes)
    }

    /// Sends `bytes` from `seq` on, in as many segments as it takes. Gives the sequence number after them.
    pub fn send_bytes(
        &self,
        to: Side,
        mut seq: u32,
        ack: u32,
        window: u16,
        bytes: &[u8],
    ) -> io::Result<u32> {
        // It fits any path's MTU.
        const SEGMENT: usize = 1200;
        for piece in bytes.chunks(SEGMENT) {
            let mut segment = ForgedSegment::bare(to, ACK, seq, ack);
            (segment.payload, segment.window) = (piece.to_vec(), window);
            self.send(&[segment])?;
            seq = seq.wrapping_add(piece.len() as u32);
        }
        Ok(seq)
    }

    /// The ingress hook swallows a control segment, and answers with the socket's sequence numbers.
    pub fn send_control(&self, control: Control, token: u32) -> io::Result<()> {
        self.send(&[control_segment(control, token)])
    }

    /// The TCP state of the agent's socket, or `None` once it is closed.
    pub fn state(&self) -> io::Result<Option<u32>> {
        (self.network.table.borrow_mut()).state(self.cookie, self.route)
    }

    pub fn is_closed(&self) -> bool {
        matches!(self.state(), Ok(None))
    }

    pub fn destroy(&self) -> io::Result<()> {
        (self.network.table.borrow_mut()).destroy(self.cookie, self.route)
    }
}

pub fn control_segment(control: Control, token: u32) -> ForgedSegment {
    ForgedSegment::bare(Side::Agent, 0, control.encode(), token)
}
