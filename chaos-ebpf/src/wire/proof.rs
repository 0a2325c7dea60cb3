//! Reads from the server's answers what has been run and what has been committed.

use bytemuck::{Pod, Zeroable};

use super::shared::Shared;
use super::sql::Verb;
use super::work::Work;
use super::{Outcome, Tables, When};

/// How far the server has got, in one word, so that the request half reads it whole.
#[repr(transparent)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Progress(u64);

impl Progress {
    const FAILED: u64 = 1 << 8;

    /// The batch that it is answering.
    #[inline(always)]
    pub fn batch(self) -> u32 {
        (self.0 >> 32) as u32
    }

    /// What the ReadyForQuery before that batch said.
    #[inline(always)]
    pub fn status(self) -> u8 {
        self.0 as u8
    }

    /// Whether that batch has had an ErrorResponse.
    #[inline(always)]
    pub fn failed(self) -> bool {
        self.0 & Self::FAILED != 0
    }
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Proof {
    pub progress: Shared<Progress>,
    work: Work,
    /// The rules matched since the connection was last idle.
    since_idle: u32,
    padding: u32,
}

impl Proof {
    /// `verb` is what the server says it did, and `rules` those that the statement matches.
    #[inline(always)]
    pub fn completed(&mut self, verb: Verb, rules: u32, tables: &Tables, outcome: &mut Outcome) {
        outcome.trip(tables, When::AfterStatement, rules);
        self.work.add(rules, verb == Verb::WRITE, tables);
        self.since_idle |= rules;
        if verb == Verb::COMMIT {
            outcome.trip(tables, When::AfterCommit, self.work.explicit);
        }
        if matches!(verb, Verb::COMMIT | Verb::ROLLBACK) {
            self.work = Work::NONE;
        }
    }

    /// An explicit transaction's work stays, since ROLLBACK TO may yet save it.
    #[inline(always)]
    pub fn failed(&mut self) {
        self.work.implicit = 0;
        self.progress
            .set(Progress(self.progress.get().0 | Progress::FAILED));
    }

    /// What is known of the transaction does not hold across bytes that went unread.
    #[inline(always)]
    pub fn forget(&mut self) {
        self.work.implicit = 0;
        self.progress.set(Progress(0));
    }

    #[inline(always)]
    pub fn ready(
        &mut self,
        status: u8,
        next_batch: u32,
        at_rest: bool,
        tables: &Tables,
        outcome: &mut Outcome,
    ) {
        let unconditional = tables.unselective & !tables.with_min_rows;
        if status == b'I' {
            outcome.trip(tables, When::AfterCommit, self.work.implicit);
            self.work = Work::NONE;
            if at_rest {
                outcome.trip(tables, When::Idle, self.since_idle | unconditional);
                self.since_idle = 0;
            }
        } else if status == b'T' {
            outcome.trip(
                tables,
                When::InTransaction,
                self.work.explicit | unconditional,
            );
        }
        self.work.implicit = 0;
        self.progress
            .set(Progress(u64::from(next_batch) << 32 | u64::from(status)));
    }
}
