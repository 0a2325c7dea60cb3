//! One direction of TCP: turns segments into bytes in order, each once.

use bytemuck::{Pod, Zeroable};

use super::clear::clear;
use super::shared::Shared;
use super::{Flags, Outcome};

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
    /// Apart from the parser's, which under TLS a probe may be writing at the same time.
    pub outcome: Outcome,
    pub total: Shared<u64>,
    turn: u64,
    /// The other direction's total when this turn began.
    heard: u64,
    next_seq: Shared<u32>,
    anchored: u32,
}

impl Stream {
    #[inline(always)]
    pub fn is_early(&self, seq: u32) -> bool {
        self.anchored != 0 && is_after(seq, self.next_seq.get())
    }

    /// Finds where the stream stands, and returns whether bytes were delivered unseen.
    #[inline(always)]
    pub fn catch_up(&mut self, segment: &Segment, from_handshake: bool) -> bool {
        if self.anchored == 0 {
            self.anchored = 1;
            // Even the first segment can be overtaken.
            self.next_seq.set(if from_handshake {
                segment.delivered
            } else {
                segment.seq
            });
        }
        let missed = self.is_early(segment.seq) && self.is_early(segment.delivered);
        if missed {
            self.next_seq.set(segment.delivered);
        }
        missed
    }

    /// Returns how many bytes at the segment's end are new.
    #[inline(always)]
    pub fn accept(&mut self, segment: &Segment, other_total: u64) -> u32 {
        let (early, outcome) = (self.is_early(segment.seq), &mut self.outcome);
        clear(outcome);
        let mut new = 0;
        if early {
            outcome.flags |= Flags::GAP;
        } else {
            new = segment
                .len
                .saturating_sub(self.next_seq.get().wrapping_sub(segment.seq));
        }
        if new != 0 && self.heard != other_total {
            (self.heard, self.turn) = (other_total, 0);
        }
        self.next_seq.set(self.next_seq.get().wrapping_add(new));
        self.turn += u64::from(new);
        self.total.set(self.total.get() + u64::from(new));
        outcome.new_bytes = new.into();
        outcome.turn_bytes = self.turn;
        outcome.total_bytes = self.total.get();
        new
    }
}

/// Sequence numbers wrap (RFC 9293, section 3.4).
#[inline(always)]
fn is_after(seq: u32, other: u32) -> bool {
    seq.wrapping_sub(other) as i32 > 0
}
