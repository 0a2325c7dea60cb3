//! Where the next message starts in the replies that the agent has been given.
//!
//! An `error` must arrive there: anywhere else, the agent would take it for the rest of a row. This
//! reads only headers, so that an `error` without a trigger does not pay for the Postgres framing.

use bytemuck::{Pod, Zeroable};

use crate::code::codes;
use crate::wire::{Header, repeat};
use crate::{Packet, ahead};

const HEADER_BYTES: u8 = 5;
/// More than a segment can hold.
const MOST_MESSAGES: u32 = 1 << 17;
/// Keeps a false start in a row's text from passing for a header.
const LONGEST_FIRST_MESSAGE: u32 = 1 << 24;

codes! {
    Place {
        /// No reply has been seen, so the agent is assumed to be between two messages.
        UNSEEN = 0,
        KNOWN = 1,
        /// Not known until a segment ends with a ReadyForQuery.
        LOST = 2,
    }
}

/// The payload of a packet, or a place in a process.
pub trait Bytes {
    fn load<const N: usize>(&self, from: u32) -> Option<[u8; N]>;
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Boundary {
    /// The latest header, or as much of it as has come, the last byte lowest.
    header: u64,
    /// The sequence number of the next byte of a header.
    seq: u32,
    gathered: u8,
    /// The type of the latest message.
    kind: u8,
    pub place: Place,
    padding: u8,
}

impl Boundary {
    /// The sequence number of the boundary. While a header is split it is too low, but still ahead
    /// of all that has been seen.
    #[inline(always)]
    pub fn seq(&self) -> u32 {
        self.seq.wrapping_add(self.gathered.into())
    }

    /// Whether a header that has not been seen lies before this packet.
    #[inline(always)]
    pub fn is_behind(&self, packet: &Packet) -> bool {
        self.place == Place::KNOWN && ahead(self.seq, packet.seq) != 0
    }

    /// Whether the message under way would tell the agent that a statement or a commit succeeded.
    #[inline(always)]
    pub fn is_in_completion(&self, packet: &Packet) -> bool {
        matches!(self.kind, b'C' | b'Z' | b's') && ahead(packet.seq, self.seq()) != 0
    }

    /// Takes a reply that the agent is given whole.
    #[inline(always)]
    pub fn deliver(&mut self, packet: &Packet, bytes: &impl Bytes) {
        // The answer to an SSLRequest is one byte, and no message.
        if self.place == Place::UNSEEN && packet.payload != 1 {
            let header = bytes.load(0).map(Header::from_bytes);
            let is_start = header.is_some_and(|it| it.body_len() < LONGEST_FIRST_MESSAGE);
            self.seq = packet.seq;
            self.place = if is_start { Place::KNOWN } else { Place::LOST };
        }
        self.advance(packet, packet.end(), bytes);
        if self.place == Place::LOST
            && packet.payload >= 6
            && let Some([b'Z', 0, 0, 0, 5, b'I' | b'T' | b'E']) = bytes.load(packet.payload - 6)
        {
            (self.seq, self.gathered, self.place) = (packet.end(), 0, Place::KNOWN);
        }
    }

    /// Moves past each message that starts before `until`, as far as the packet has its header.
    #[inline(always)]
    pub fn advance(&mut self, packet: &Packet, until: u32, bytes: &impl Bytes) {
        if self.is_behind(packet) {
            self.place = Place::LOST;
        }
        if self.place == Place::KNOWN {
            repeat(MOST_MESSAGES, move |_| {
                (self.gathered != 0 || ahead(self.seq, until) != 0)
                    && self.step(packet, bytes).is_some()
            });
        }
    }

    /// Takes a header, or one byte of a header that is split between segments.
    #[inline(always)]
    fn step(&mut self, packet: &Packet, bytes: &impl Bytes) -> Option<()> {
        let (into, left) = (ahead(packet.seq, self.seq), ahead(self.seq, packet.end()));
        if left == 0 {
            return None;
        }
        if self.gathered == 0 && left >= HEADER_BYTES.into() {
            self.header = Header::from_bytes(bytes.load(into)?).0;
            self.seq = self.seq.wrapping_add(HEADER_BYTES.into());
        } else {
            let [byte] = bytes.load(into)?;
            if self.gathered == 0 {
                self.kind = byte;
            }
            self.header = self.header << 8 | u64::from(byte);
            self.seq = self.seq.wrapping_add(1);
            self.gathered = (self.gathered + 1) % HEADER_BYTES;
            if self.gathered != 0 {
                return Some(());
            }
        }
        let header = Header(self.header);
        if !header.is_reply() {
            self.place = Place::LOST;
            return None;
        }
        (self.kind, self.seq) = (header.kind(), self.seq.wrapping_add(header.body_len()));
        Some(())
    }

    /// The first boundary from `point` on, or the packet's end if that comes first.
    #[inline(always)]
    pub fn first_from(mut self, point: u32, packet: &Packet, bytes: &impl Bytes) -> u32 {
        if self.place == Place::UNSEEN {
            (self.seq, self.place) = (packet.seq, Place::KNOWN);
        }
        self.advance(packet, point, bytes);
        match self.place {
            Place::KNOWN if ahead(self.seq(), packet.end()) != 0 => self.seq,
            Place::KNOWN => packet.end(),
            _ => point,
        }
    }

    /// Takes the first bytes of a reply on which the connection is cut, and says how many of its
    /// bytes the agent must be given to end the message that it is then in.
    #[inline(always)]
    pub fn finish(&mut self, packet: &Packet, given: u32, bytes: &impl Bytes) -> u32 {
        if self.place == Place::UNSEEN && given != 0 {
            (self.seq, self.place) = (packet.seq, Place::KNOWN);
        }
        // Later segments say nothing about a message that ended before them.
        if self.gathered != 0 || given != 0 {
            self.advance(packet, packet.seq.wrapping_add(given), bytes);
        }
        match self.place {
            Place::KNOWN => ahead(packet.seq, self.seq()).min(packet.payload),
            _ => given,
        }
    }
}

#[cfg(test)]
mod tests;
