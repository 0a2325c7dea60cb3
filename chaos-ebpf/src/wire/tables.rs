//! The rules, compiled. They must not change while sessions exist: a prepared statement is
//! matched once, when its text goes by.

use bytemuck::{Pod, Zeroable};

use super::When;
use super::repeat::repeat;
use super::sql::Hashes;
use crate::rarely;

/// A set of rules is a `u32`.
pub const MAX_MATCHERS: usize = 32;

/// The automaton has a state for each byte of each `sql`, and one to start from.
pub const MAX_STATES: usize = 2048;

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Tables {
    pub(super) hashes: [u64; MAX_MATCHERS],
    pub(super) min_rows: [u64; MAX_MATCHERS],
    /// The rules that wait for each [`When`].
    pub(super) waiting: [u32; When::COUNT],
    pub(super) with_sql: u32,
    pub(super) with_statement: u32,
    pub(super) with_min_rows: u32,
    /// The rules with neither `sql` nor `statement`.
    pub(super) unselective: u32,
    /// Those of them that a statement trips, and that may therefore want any statement's text.
    pub(super) want_every_text: u32,
    /// The rules that trip on a request only in order to land on its reply.
    pub(super) on_next_reply: u32,
    padding: u32,
}

impl Tables {
    /// Has these rules, which wait for a request, land on the first reply after it. That must not
    /// be the server's call for the data of a COPY, so they then wait for the data's end.
    pub fn land_on_next_reply(&mut self, rules: u32) {
        self.on_next_reply = rules;
    }

    /// The rules whose `statement` has one of these hashes.
    #[inline(always)]
    pub(super) fn add_whole_matches(&self, hashes: &Hashes, rules: &mut u32) {
        each_rule(self.with_statement, |rule| {
            *rules |= u32::from(hashes.include(self.hashes[rule])) << rule;
        });
    }

    #[inline(always)]
    pub(super) fn remove_short_of_rows(&self, rows: &u64, rules: &mut u32) {
        each_rule(self.with_min_rows & *rules, |rule| {
            *rules &= !(u32::from(*rows < self.min_rows[rule]) << rule);
        });
    }
}

#[inline(always)]
pub(super) fn each_rule(rules: u32, mut visit: impl FnMut(usize)) {
    if rarely(rules != 0) {
        repeat(MAX_MATCHERS as u32, move |index| {
            let rule = index as usize % MAX_MATCHERS;
            if rules >> rule & 1 != 0 {
                visit(rule);
            }
            rules >> rule > 1
        });
    }
}

/// A state of the automaton that finds every rule's `sql` in one pass. State 0 is the start.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct State {
    pub(super) next: [u16; 256],
    /// The rules whose `sql` ends here.
    pub(super) found: u32,
}
