//! The normal form of a statement: lower case, no comments, `?` for each literal and parameter,
//! and spaces that depend on the tokens alone. It is its own normal form.

use bytemuck::{Pod, Zeroable};

use crate::wire::hash;

/// Takes the normal form: as text on the host, and only as a hash in the kernel.
pub trait Sink {
    fn push(&mut self, byte: u8);
    fn mark(&mut self);
    /// Takes back what came after the mark: `true` and the `e` of `e'…'` start out as words.
    fn rewind(&mut self);
    /// Ends `prepare NAME as` with a space. What follows is a statement too, with a hash of its own.
    fn begin_prepared(&mut self);
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Hasher {
    /// In a PREPARE, it is of the statement after AS, and `prefix` is of what came before.
    pub hash: u64,
    marked: u64,
    prefix: u64,
}

impl Hasher {
    pub const EMPTY: Self = Self {
        hash: hash::EMPTY,
        marked: hash::EMPTY,
        prefix: 0,
    };

    /// Makes `hash` that of all that was pushed.
    #[inline(always)]
    pub fn join_prefix(&mut self) {
        self.hash ^= core::mem::take(&mut self.prefix);
    }
}

impl Sink for Hasher {
    #[inline(always)]
    fn push(&mut self, byte: u8) {
        self.hash = hash::extend(self.hash, byte);
    }

    #[inline(always)]
    fn mark(&mut self) {
        self.marked = self.hash;
    }

    #[inline(always)]
    fn rewind(&mut self) {
        self.hash = self.marked;
    }

    #[inline(always)]
    fn begin_prepared(&mut self) {
        self.push(b' ');
        self.prefix = core::mem::replace(&mut self.hash, hash::EMPTY);
    }
}

pub const LITERAL: u8 = b'?';
/// Stands for any word or quoted name, where a token is given by its first byte.
pub const WORD: u8 = b'a';

/// Whether a space goes between two tokens, the first being 0 at the start.
#[inline(always)]
pub fn is_spaced(before: u8, after: u8) -> bool {
    let compares = |token| {
        matches!(
            token,
            b'<' | b'=' | b'>' | b'!' | b'|' | b'&' | b'@' | b'#' | b'~'
        )
    };
    !(matches!(before, 0 | b'(' | b'[' | b'.' | b':')
        || matches!(after, b')' | b'[' | b']' | b',' | b'.' | b':' | b';')
        || (compares(before) || before == b'-') && compares(after))
}
