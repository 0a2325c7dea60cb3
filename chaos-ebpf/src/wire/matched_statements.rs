//! For each rule, which statement tripped it, and how often it has tripped.

use bytemuck::{Pod, Zeroable};

use super::shared::Shared;
use super::tables::each_rule;
use super::{MAX_MATCHERS, Statement, Store};
use crate::code::codes;
use crate::rarely;

codes! {
    /// What committed the statement that a rule matched.
    Committer {
        /// The statement itself: it was a COMMIT, or ran in autocommit. Or no commit tripped the rule.
        ITSELF = 0,
        /// A later COMMIT.
        EXPLICIT = 1,
        /// The end of its implicit transaction, in later bytes than the statement's own.
        IMPLICIT = 2,
    }
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct MatchedStatements {
    /// The id of the text of the latest statement that each rule matched.
    texts: [u32; MAX_MATCHERS],
    /// How often each has tripped while it was [counted](Store::counted).
    trips: [Shared<u32>; MAX_MATCHERS],
    /// The rules whose statement ended in this run of bytes.
    in_this_run: u32,
    explicit: u32,
    implicit: u32,
    padding: u32,
}

/// A rule that has `tripped` in this run keeps the statement that tripped it.
impl MatchedStatements {
    #[inline(always)]
    pub fn begin_run(&mut self) {
        self.in_this_run = 0;
    }

    #[inline(always)]
    pub fn note(&mut self, statement: &Statement, rules: u32, tripped: u32) {
        let (text, rules) = (statement.text, rules & !tripped);
        if rarely(rules != 0) {
            self.in_this_run |= rules;
            self.explicit &= !rules;
            self.implicit &= !rules;
            each_rule(rules, move |rule| self.texts[rule] = text);
        }
    }

    /// A COMMIT trips these rules, which it does not match itself.
    #[inline(always)]
    pub fn note_explicit_commit(&mut self, rules: u32, tripped: u32) {
        self.explicit |= rules & !tripped;
    }

    #[inline(always)]
    pub fn note_implicit_commit(&mut self, rules: u32, tripped: u32) {
        self.implicit |= rules & !tripped & !self.in_this_run;
    }

    #[inline(always)]
    pub fn count(&mut self, rules: u32, store: &impl Store) {
        if rarely(rules != 0) {
            each_rule(rules & store.counted(), move |rule| {
                let trips = &mut self.trips[rule];
                trips.set(trips.get().wrapping_add(1));
            });
        }
    }

    #[inline(always)]
    pub fn text(&self, rule: u32) -> u32 {
        self.texts[rule as usize % MAX_MATCHERS]
    }

    #[inline(always)]
    pub fn trips(&self, rule: u32) -> u32 {
        self.trips[rule as usize % MAX_MATCHERS].get()
    }

    #[inline(always)]
    pub fn committer(&self, rule: u32) -> Committer {
        match 1 << (rule % u32::BITS) {
            bit if self.explicit & bit != 0 => Committer::EXPLICIT,
            bit if self.implicit & bit != 0 => Committer::IMPLICIT,
            _ => Committer::ITSELF,
        }
    }
}
