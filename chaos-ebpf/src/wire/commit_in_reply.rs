//! Recognises a commit after it has happened: reads from the server's replies what has been run
//! and what has been committed.

use bytemuck::{Pod, Zeroable};

use super::shared::Shared;
use super::sql::Verb;
use super::transaction::TransactionRules;
use super::{Tables, When};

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
pub struct CommitProof {
    pub progress: Shared<Progress>,
    pub work: TransactionRules,
    /// The rules matched since the connection was last idle.
    since_idle: u32,
    padding: u32,
}

impl CommitProof {
    /// `verb` is what the server says it did, and `rules` those that the statement matches.
    /// Returns the rules that trip.
    #[inline(always)]
    pub fn completed(&mut self, verb: Verb, rules: u32, tables: &Tables) -> u32 {
        let mut trips = rules & tables.waiting_for(When::AfterStatement);
        self.work.add(rules, verb == Verb::WRITE, tables);
        self.since_idle |= rules;
        if matches!(verb, Verb::COMMIT | Verb::COMMIT_PREPARED) {
            trips |= self.work.explicit & tables.waiting_for(When::AfterCommit);
            self.work = TransactionRules::NONE;
        } else if matches!(verb, Verb::PREPARE_TRANSACTION | Verb::ROLLBACK) {
            self.work = TransactionRules::NONE;
        }
        trips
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

    /// Returns the rules that trip.
    #[inline(always)]
    pub fn ready(&mut self, status: u8, next_batch: u32, at_rest: bool, tables: &Tables) -> u32 {
        let mut trips = 0;
        let unconditional = tables.unselective & !tables.with_min_rows;
        if status == b'I' {
            trips = self.work.implicit & tables.waiting_for(When::AfterCommit);
            self.work = TransactionRules::NONE;
            if at_rest {
                trips |= (self.since_idle | unconditional) & tables.waiting_for(When::Idle);
                self.since_idle = 0;
            }
        } else if status == b'T' {
            trips = (self.work.explicit | unconditional) & tables.waiting_for(When::InTransaction);
        }
        self.work.implicit = 0;
        self.progress
            .set(Progress(u64::from(next_batch) << 32 | u64::from(status)));
        trips
    }
}
