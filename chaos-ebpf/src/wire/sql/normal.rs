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
    /// Comes after a list's opening parenthesis or bracket.
    fn begin_list(&mut self);
    /// In the collapsed form, replaces all since the list began with [`ELLIPSIS`] and `closing`.
    fn collapse_list(&mut self, closing: u8);
}

/// Of the normal form, and of the same with its lists collapsed.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Hashes {
    exact: u64,
    collapsed: u64,
}

impl Hashes {
    const EMPTY: Self = Self {
        exact: hash::EMPTY,
        collapsed: hash::EMPTY,
    };

    #[inline(always)]
    pub fn include(&self, hash: u64) -> bool {
        (self.exact == hash) | (self.collapsed == hash)
    }
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Hasher {
    /// In a PREPARE, they are of the statement after AS, and `prefix` is of what came before.
    pub hashes: Hashes,
    marked: Hashes,
    prefix: Hashes,
    /// The collapsed form's hash where the latest list began.
    list: u64,
}

impl Hasher {
    /// The other fields are written before they are read.
    #[inline(always)]
    pub fn begin(&mut self) {
        self.hashes = Hashes::EMPTY;
    }

    /// In a PREPARE, makes `hashes` those of all that was pushed.
    #[inline(always)]
    pub fn join_prefix(&mut self) {
        self.hashes.exact ^= self.prefix.exact;
        self.hashes.collapsed ^= self.prefix.collapsed;
    }
}

impl Sink for Hasher {
    #[inline(always)]
    fn push(&mut self, byte: u8) {
        self.hashes.exact = hash::extend(self.hashes.exact, byte);
        self.hashes.collapsed = hash::extend(self.hashes.collapsed, byte);
    }

    #[inline(always)]
    fn mark(&mut self) {
        self.marked = self.hashes;
    }

    #[inline(always)]
    fn rewind(&mut self) {
        self.hashes = self.marked;
    }

    #[inline(always)]
    fn begin_prepared(&mut self) {
        self.push(b' ');
        self.prefix = self.hashes;
        self.hashes = Hashes::EMPTY;
    }

    #[inline(always)]
    fn begin_list(&mut self) {
        self.list = self.hashes.collapsed;
    }

    #[inline(always)]
    fn collapse_list(&mut self, closing: u8) {
        let [first, second, third] = ELLIPSIS;
        let dots = hash::extend(hash::extend(hash::extend(self.list, first), second), third);
        self.hashes.collapsed = hash::extend(dots, closing);
    }
}

/// What a collapsed list holds. It is no SQL, so no statement has it in its normal form.
pub const ELLIPSIS: [u8; 3] = *b"...";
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
