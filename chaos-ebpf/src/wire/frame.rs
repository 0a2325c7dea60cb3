//! A cursor over one run of bytes, and over the message that it is in.

use bytemuck::{Pod, Zeroable};

use super::messages::{HEADER_BYTES, Header};
use super::repeat::repeat;
use super::{Source, WINDOW, Window};

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Frame {
    window: Window,
    /// The latest bytes gathered, the last one lowest.
    pub gathered: u64,
    gathered_len: u32,
    /// Offsets in the source: of the run, of the cursor and of what the window holds.
    pub start: u32,
    pub at: u32,
    pub end: u32,
    window_start: u32,
    window_end: u32,
    /// How much of the message's body is yet to come, in this run or later ones.
    pub body_left: u32,
    pub kind: u8,
    padding: [u8; 3],
}

impl Frame {
    #[inline(always)]
    pub fn begin_run(&mut self, offset: u32, len: u32) {
        (self.start, self.end) = (offset, offset.saturating_add(len));
        self.jump(offset);
        (self.window_start, self.window_end) = (offset, offset);
    }

    /// Moves the cursor either way.
    #[inline(always)]
    pub fn jump(&mut self, to: u32) {
        self.at = to;
        if to < self.window_start {
            (self.window_start, self.window_end) = (to, to);
        }
    }

    #[inline(always)]
    pub fn run_left(&self) -> u32 {
        self.end - self.at
    }

    /// Brings the next `wanted` bytes into the window, or as many as the run has.
    #[inline(always)]
    pub fn fill(&mut self, source: &(impl Source + ?Sized), wanted: u32) -> bool {
        if self.at + wanted.min(self.run_left()) <= self.window_end {
            return true;
        }
        let len = self.run_left().min(WINDOW as u32);
        (self.window_start, self.window_end) = (self.at, self.at + len);
        source.read(self.at, len, &mut self.window)
    }

    /// The byte so far ahead of the cursor, which [`Self::fill`] must have brought in.
    #[inline(always)]
    pub fn peek(&self, ahead: u32) -> u8 {
        self.window[(self.at - self.window_start + ahead) as usize % WINDOW]
    }

    #[inline(always)]
    pub fn peek_header(&self) -> Header {
        let byte = |ahead| u64::from(self.peek(ahead));
        Header(byte(0) << 32 | byte(1) << 24 | byte(2) << 16 | byte(3) << 8 | byte(4))
    }

    #[inline(always)]
    pub fn is_gathering(&self) -> bool {
        self.gathered_len != 0
    }

    #[inline(always)]
    pub fn forget_message(&mut self) {
        (self.gathered_len, self.body_left) = (0, 0);
    }

    /// Takes one byte, and says whether that makes `len` of them in `gathered`.
    #[inline(always)]
    pub fn gather(&mut self, len: u32) -> bool {
        self.gathered = self.gathered << 8 | u64::from(self.peek(0));
        self.at += 1;
        self.gathered_len += 1;
        let complete = self.gathered_len >= len;
        if complete {
            self.gathered_len = 0;
        }
        complete
    }

    /// Takes a header, or one byte of a header that is split between runs.
    #[inline(always)]
    pub fn take_header(&mut self) -> Option<Header> {
        if !self.is_gathering() && self.run_left() >= HEADER_BYTES {
            self.gathered = self.peek_header().0;
            self.at += HEADER_BYTES;
        } else if !self.gather(HEADER_BYTES) {
            return None;
        }
        let header = Header(self.gathered);
        (self.kind, self.body_left) = (header.kind(), header.body_len());
        Some(header)
    }

    /// Gives `take` the bytes of the body that are in the window, until it returns false.
    #[inline(always)]
    pub fn scan(&mut self, mut take: impl FnMut(u8) -> bool) {
        let len = self.window_end.saturating_sub(self.at).min(self.body_left);
        repeat(len, move |_| {
            let byte = self.peek(0);
            self.at += 1;
            self.body_left -= 1;
            take(byte)
        });
    }

    /// Passes over as much of the body as the run holds, unread.
    #[inline(always)]
    pub fn skip_body(&mut self) {
        let len = self.body_left.min(self.run_left());
        self.at += len;
        self.body_left -= len;
    }
}
