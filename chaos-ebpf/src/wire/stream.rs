//! One direction of TCP: turns segments into bytes in order, each once.

use bytemuck::{Pod, Zeroable};

use super::shared::Shared;
use crate::rarely;

#[derive(Clone, Copy, Debug)]
pub struct Segment {
    pub seq: u32,
    /// Where the payload starts in the [`Source`](super::Source).
    pub offset: u32,
    pub len: u32,
    /// The receiver is known to have every byte before this one: the agent's `snd_una` for a
    /// request, its `rcv_nxt` for a reply. A gap behind it will never be filled.
    pub delivered: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Stream {
    next_seq: Shared<u32>,
    anchored: u32,
}

impl Stream {
    #[inline(always)]
    pub fn is_early(&self, seq: u32) -> bool {
        self.anchored != 0 && is_after(seq, self.next_seq.get())
    }

    #[inline(always)]
    pub fn expects(&self, seq: u32) -> bool {
        self.anchored != 0 && seq == self.next_seq.get()
    }

    /// Finds where the stream stands, and returns whether bytes were delivered unseen.
    #[inline(always)]
    pub fn catch_up(&mut self, segment: &Segment, from_handshake: bool) -> bool {
        if rarely(self.anchored == 0) {
            self.anchored = 1;
            // Even the first segment can be overtaken.
            self.next_seq.set(if from_handshake {
                segment.delivered
            } else {
                segment.seq
            });
        }
        let missed = rarely(self.is_early(segment.seq)) && self.is_early(segment.delivered);
        if rarely(missed) {
            self.next_seq.set(segment.delivered);
        }
        missed
    }

    /// Returns how many bytes at the segment's end are new, unless it lies beyond a gap.
    #[inline(always)]
    pub fn accept(&mut self, segment: &Segment) -> Option<u32> {
        if rarely(self.is_early(segment.seq)) {
            return None;
        }
        let next = self.next_seq.get();
        let new = segment.len.saturating_sub(next.wrapping_sub(segment.seq));
        self.next_seq.set(next.wrapping_add(new));
        Some(new)
    }
}

/// Sequence numbers wrap (RFC 9293, section 3.4).
#[inline(always)]
fn is_after(seq: u32, other: u32) -> bool {
    seq.wrapping_sub(other) as i32 > 0
}
