//! What a transaction has run, as the rules that its commit would trip.

use bytemuck::{Pod, Zeroable};

use super::tables::each_rule;
use super::{MAX_MATCHERS, Statement, Tables};

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Work {
    /// Tripped by a COMMIT.
    pub explicit: u32,
    /// Tripped by the end of an implicit transaction.
    pub implicit: u32,
}

impl Work {
    pub const NONE: Self = Self {
        explicit: 0,
        implicit: 0,
    };

    #[inline(always)]
    pub fn add(&mut self, rules: u32, writes: bool, tables: &Tables) {
        self.explicit |= rules;
        // Or every SELECT would be a commit to a rule that names no statement.
        self.implicit |= if writes {
            rules
        } else {
            rules & !tables.unselective
        };
    }
}

/// For each rule, the id of the text of the latest statement that it matched.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Culprits([u32; MAX_MATCHERS]);

impl Culprits {
    /// A rule that has tripped in this run keeps the statement that tripped it.
    #[inline(always)]
    pub fn note(&mut self, statement: &Statement, rules: u32, tripped: u32) {
        let text = statement.text;
        each_rule(rules & !tripped, move |rule| self.0[rule] = text);
    }

    #[inline(always)]
    pub fn of(&self, rule: u32) -> u32 {
        self.0[rule as usize % MAX_MATCHERS]
    }
}
