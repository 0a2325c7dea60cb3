//! A cursor over one run of bytes, and over the message that it is in.

use core::mem::offset_of;

use bytemuck::{Pod, Zeroable};

use super::messages::{HEADER_BYTES, Header, Short};
use super::repeat::repeat;
use super::{Source, WINDOW, Window};
use crate::{mostly, rarely};

const WORD: usize = size_of::<u64>();

/// A turn of [`repeat`] is a call, which costs more than a header or a short name does. So these
/// go in plain loops, which the verifier unrolls.
const MOST_UNROLLED: u32 = 12;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Frame {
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
    window: Window,
    /// Lets a word be read at any place of the window, without a test for its end.
    overhang: [u8; WORD],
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
        if rarely(to < self.window_start) {
            (self.window_start, self.window_end) = (to, to);
        }
    }

    #[inline(always)]
    pub fn run_left(&self) -> u32 {
        self.end - self.at
    }

    #[inline(always)]
    fn has(&self, wanted: u32) -> bool {
        self.at + wanted.min(self.run_left()) <= self.window_end
    }

    /// Brings the next `wanted` bytes into the window, or as many as the run has.
    #[inline(always)]
    pub fn fill(&mut self, source: &(impl Source + ?Sized), wanted: u32) -> bool {
        if self.has(wanted) {
            return true;
        }
        let len = self.run_left().min(WINDOW as u32);
        (self.window_start, self.window_end) = (self.at, self.at + len);
        source.read(self.at, len, &mut self.window)
    }

    /// The byte so far ahead of the cursor, which [`Self::fill`] must have brought in.
    #[inline(always)]
    pub fn peek(&self, ahead: u32) -> u8 {
        self.window[(self.at - self.window_start).wrapping_add(ahead) as usize % WINDOW]
    }

    /// The bytes from the cursor on. Those that [`Self::fill`] has not brought in are stale.
    #[inline(always)]
    pub fn peek_word(&self) -> [u8; WORD] {
        let at = offset_of!(Self, window) + (self.at - self.window_start) as usize % WINDOW;
        let bytes = bytemuck::bytes_of(self)[at..].first_chunk();
        load_word(bytes.unwrap_or(&[0; WORD]))
    }

    #[inline(always)]
    pub fn peek_header(&self) -> Header {
        Header(u64::from_be_bytes(self.peek_word()) >> (8 * (WORD as u32 - HEADER_BYTES)))
    }

    /// Between two messages: takes the next one whole, if it is that one and the window has it.
    #[inline(always)]
    pub fn take_short(&mut self, message: Short) -> bool {
        let is_next = self.at + message.len <= self.window_end
            && message.starts(u64::from_le_bytes(self.peek_word()));
        if is_next {
            self.at += message.len;
        }
        is_next
    }

    /// The last byte that was taken, which must still be in the window.
    #[inline(always)]
    pub fn last_byte(&self) -> u8 {
        self.peek(u32::MAX)
    }

    /// Up to eight bytes of what is left of the body, the first lowest, if the window has all of it.
    #[inline(always)]
    pub fn body_start(&self) -> Option<u64> {
        let surplus = 8 * (WORD as u32).saturating_sub(self.body_left) % u64::BITS;
        (self.body_left != 0 && self.body_left <= self.window_end.saturating_sub(self.at))
            .then(|| u64::from_le_bytes(self.peek_word()) << surplus >> surplus)
    }

    /// Between two messages, passes over those that `passes` accepts, short of the run's last.
    /// Says whether the window has the header after them.
    #[inline(always)]
    pub fn pass_over(&mut self, mut passes: impl FnMut(Header) -> bool) -> bool {
        for _ in 0..MOST_UNROLLED {
            if rarely(self.is_gathering() || self.at + HEADER_BYTES > self.window_end) {
                break;
            }
            let header = self.peek_header();
            if header.body_len() >= self.run_left() - HEADER_BYTES || !passes(header) {
                return true;
            }
            self.at += HEADER_BYTES + header.body_len();
        }
        self.has(HEADER_BYTES)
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
        if mostly(!self.is_gathering() && self.run_left() >= HEADER_BYTES) {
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
        repeat(len, move |_| take(self.take_byte()));
    }

    /// As [`Self::scan`], for a few bytes: it may stop short.
    #[inline(always)]
    pub fn scan_few(&mut self, mut take: impl FnMut(u8) -> bool) {
        for _ in 0..MOST_UNROLLED {
            if self.at >= self.window_end || self.body_left == 0 || !take(self.take_byte()) {
                break;
            }
        }
    }

    /// Takes the body's next byte if it is a zero, and the window has it.
    #[inline(always)]
    pub fn take_zero(&mut self) -> bool {
        let is_next = self.at < self.window_end && self.body_left != 0 && self.peek(0) == 0;
        if is_next {
            self.take_byte();
        }
        is_next
    }

    #[inline(always)]
    fn take_byte(&mut self) -> u8 {
        let byte = self.peek(0);
        self.at += 1;
        self.body_left -= 1;
        byte
    }

    /// Passes over as much of the body as the run holds, unread.
    #[inline(always)]
    pub fn skip_body(&mut self) {
        let len = self.body_left.min(self.run_left());
        self.at += len;
        self.body_left -= len;
    }
}

/// The compiler would load bytes that may be unaligned one by one.
#[inline(always)]
fn load_word(bytes: &[u8; WORD]) -> [u8; WORD] {
    #[cfg(target_arch = "bpf")]
    {
        let word: u64;
        // SAFETY: it reads only the eight bytes. The verifier allows that at any alignment in a
        // map's value, on x86-64 and arm64.
        unsafe {
            core::arch::asm!(
                "{word} = *(u64 *)({bytes} + 0)",
                word = lateout(reg) word,
                bytes = in(reg) bytes,
                options(pure, readonly, nostack),
            );
        }
        word.to_ne_bytes()
    }
    #[cfg(not(target_arch = "bpf"))]
    *bytes
}
