//! Finds the place in a stream that was joined midway. Nothing marks where a message starts, but
//! both ends nearly always start a write with one, and end it with the end of one.

use super::Source;
use super::frame::Frame;
use super::messages::{HEADER_BYTES, OPENING_BYTES, Opening};
use super::repeat::{MAX_TURNS, repeat};

/// A run that ends inside a message was cut by a buffer or by TCP's segment size, so is not short.
const SHORTEST_CUT_RUN: u32 = 500;
/// Keeps a false start in binary data from hiding much of what follows.
const LONGEST_CUT_MESSAGE: u32 = 1 << 24;

const READY_FOR_QUERY: u64 = (b'Z' as u64) << 32 | 5;
pub const READY_BYTES: u32 = HEADER_BYTES + 1;

/// Each of these wants the cursor at the start of the run, and the window filled.
impl Frame {
    #[inline(always)]
    pub fn starts_with_tls(&self) -> bool {
        self.run_left() >= HEADER_BYTES && self.peek_header().is_tls_record()
    }

    #[inline(always)]
    pub fn is_one_opening(&self) -> bool {
        let opening = Opening(u64::from_be_bytes(self.peek_word()));
        self.run_left().checked_sub(OPENING_BYTES) == Some(opening.body_len()) && opening.is_valid()
    }

    /// Whether each header leads to another, to the end of the run.
    #[inline(always)]
    pub fn is_chain_of_messages<const OF_REQUESTS: bool>(
        &mut self,
        source: &(impl Source + ?Sized),
    ) -> bool {
        // Moved in, the closure is as small as can be; it lives on the stack.
        let frame = &mut *self;
        repeat(MAX_TURNS, move |_| {
            if frame.run_left() < HEADER_BYTES || !frame.fill(source, HEADER_BYTES) {
                return false;
            }
            let header = frame.peek_header();
            let valid = if OF_REQUESTS {
                header.is_request()
            } else {
                header.is_reply()
            };
            if !valid || header.body_len() > LONGEST_CUT_MESSAGE {
                return false;
            }
            frame.at += HEADER_BYTES;
            frame.body_left = header.body_len();
            frame.skip_body();
            true
        });
        let (left, long) = (self.run_left(), self.end - self.start >= SHORTEST_CUT_RUN);
        let chained = left == 0 && self.body_left == 0 || long && left < HEADER_BYTES;
        self.forget_message();
        self.jump(self.start);
        chained
    }

    /// Moves to the ReadyForQuery that ends the run, if one does.
    #[inline(always)]
    pub fn jump_to_final_ready(&mut self, source: &(impl Source + ?Sized)) -> bool {
        if self.run_left() < READY_BYTES {
            return false;
        }
        self.jump(self.end - READY_BYTES);
        self.fill(source, READY_BYTES)
            && self.peek_header().0 == READY_FOR_QUERY
            && matches!(self.peek(HEADER_BYTES), b'I' | b'T' | b'E')
    }
}
