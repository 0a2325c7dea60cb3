//! Finds the lists whose length varies with a program's data: `in (…)`, `array[…]` and the rows
//! of `values`. The collapsed form of a statement has `...` in place of what they hold.

use bytemuck::{Pod, Zeroable};

use super::normal::Sink;
use crate::wire::hash::of_word;

const ARRAY: u64 = of_word("array");
const IN: u64 = of_word("in");
const SELECT: u64 = of_word("select");
const TABLE: u64 = of_word("table");
const VALUES: u64 = of_word("values");

/// Where the latest token stands.
mod place {
    pub const OUTSIDE: u32 = 0;
    pub const AFTER_ROW: u32 = 1;
    /// After a row and a comma.
    pub const BETWEEN_ROWS: u32 = 2;
    pub const IN_ROW: u32 = 3;
    /// In an `in` or an `array`, which may yet turn out to hold a subquery.
    pub const IN_ITEMS: u32 = 4;
}

/// All zeros at the start of a statement.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Lists {
    place: u32,
    /// How many parentheses and brackets are open in the list, its own aside.
    depth: u32,
}

impl Lists {
    /// Takes a token that `sink` has just been given, and the hash of the word just before it,
    /// or 0.
    #[inline(always)]
    pub fn push_token(&mut self, token: u8, word_before: u64, sink: &mut impl Sink) {
        if self.place < place::IN_ROW {
            self.place = match (self.place, word_before, token) {
                (place::AFTER_ROW, _, b',') => place::BETWEEN_ROWS,
                // The list's start stays where it was, so this row's end takes the earlier ones too.
                (place::BETWEEN_ROWS, _, b'(') => place::IN_ROW,
                (_, VALUES, b'(') => begin(place::IN_ROW, sink),
                (_, IN, b'(') | (_, ARRAY, b'[') => begin(place::IN_ITEMS, sink),
                _ => place::OUTSIDE,
            };
        } else if matches!(token, b'(' | b'[') {
            self.depth += 1;
        } else if matches!(token, b')' | b']') {
            if self.depth != 0 {
                self.depth -= 1;
                return;
            }
            sink.collapse_list(token);
            self.place = match self.place {
                place::IN_ROW => place::AFTER_ROW,
                _ => place::OUTSIDE,
            };
        }
    }

    /// Takes the hash of each word. A subquery is no list, though it may hold some.
    #[inline(always)]
    pub fn push_word(&mut self, word: u64) {
        if self.place == place::IN_ITEMS && matches!(word, SELECT | TABLE | VALUES) {
            self.leave();
        }
    }

    /// Leaves the list under way as it is written.
    #[inline(always)]
    pub fn leave(&mut self) {
        (self.place, self.depth) = (place::OUTSIDE, 0);
    }
}

#[inline(always)]
fn begin(place: u32, sink: &mut impl Sink) -> u32 {
    sink.begin_list();
    place
}
