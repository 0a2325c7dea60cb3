//! Recognises a commit before it happens: predicts from the requests alone which of them would
//! commit. Whenever the replies have caught up, the server's status replaces the forecast.

use bytemuck::{Pod, Zeroable};

use super::commit_in_reply::Progress;
use super::pending::Position;
use super::sql::Verb;
use super::transaction::TransactionRules;
use super::{Flags, Statement, Tables, When};
use crate::rarely;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct CommitForecast {
    pub work: TransactionRules,
    /// The batch that the server will be in when it gets here. It lags during a COPY.
    pub batch: u32,
    /// As ReadyForQuery would give it; 0 if not known.
    pub status: u8,
    /// The batch has failed, and the server skips the rest of it ("Extended Query").
    pub batch_failed: u8,
    /// The server reads a COPY's data, and ignores Sync.
    pub copying: u8,
    wrote: u8,
    /// The id of the text of a query in this transaction that called a function, or 0.
    pub call: u32,
    padding: u32,
}

impl CommitForecast {
    #[inline(always)]
    pub fn correct(&mut self, sending: Position, server: Progress) {
        if rarely(server.failed() && server.batch() == self.batch) {
            self.batch_failed = 1;
        } else if sending == Position::start_of(server.batch()) && server.status() != 0 {
            (self.status, self.batch) = (server.status(), server.batch());
            (self.batch_failed, self.copying) = (0, 0);
            if self.status == b'I' {
                self.end_transaction(b'I');
            }
        }
    }

    /// Returns the rules that it trips, if the statement commits.
    #[inline(always)]
    pub fn execute(&mut self, statement: &Statement, rules: u32, tables: &Tables) -> Option<u32> {
        let verb = statement.verb;
        self.work.add(rules, verb.writes(), tables);
        self.wrote |= u8::from(verb.writes());
        self.copying = (verb == Verb::COPY_IN).into();
        let commit = (self.status != b'E' && self.batch_failed == 0).then_some(self.work.explicit);
        match verb {
            Verb::BEGIN if self.status != b'E' => self.status = b'T',
            Verb::ROLLBACK_TO => self.status = b'T',
            Verb::CALLS_FUNCTION => self.call = statement.text,
            Verb::COMMIT | Verb::ROLLBACK | Verb::PREPARE_TRANSACTION | Verb::COMMIT_PREPARED => {
                self.end_transaction(b'I')
            }
            Verb::COMMIT_AND_CHAIN | Verb::ROLLBACK_AND_CHAIN => self.end_transaction(b'T'),
            _ => {}
        }
        commit.filter(|_| {
            matches!(
                verb,
                Verb::COMMIT | Verb::COMMIT_AND_CHAIN | Verb::COMMIT_PREPARED
            )
        })
    }

    /// Why the batch's end may be a commit that trips no rule, although one waits for it.
    #[inline(always)]
    pub fn misses(&self, tables: &Tables) -> Flags {
        let before = tables.waiting_for(When::BeforeCommit);
        if rarely(self.status == 0 && self.work.implicit & before != 0) {
            Flags::STATUS_UNKNOWN
        } else if self.call != 0
            && self.wrote == 0
            && matches!(self.status, 0 | b'I')
            && tables.unselective & (before | tables.waiting_for(When::AfterCommit)) != 0
        {
            Flags::MAY_WRITE
        } else {
            Flags(0)
        }
    }

    /// Returns the rules that it trips, if the batch's end commits an implicit transaction.
    #[inline(always)]
    pub fn end_batch(&mut self, next: Position) -> Option<u32> {
        let (rules, batch_failed) = (self.work.implicit, self.batch_failed != 0);
        let commits = self.status == b'I' && !batch_failed && (rules != 0 || self.wrote != 0);
        (self.batch, self.batch_failed, self.copying) = (next.batch(), 0, 0);
        if self.status == b'I' {
            self.end_transaction(b'I');
        } else if self.status == b'T' && batch_failed {
            self.status = b'E';
        }
        commits.then_some(rules)
    }

    #[inline(always)]
    fn end_transaction(&mut self, status: u8) {
        (self.work, self.wrote, self.call, self.status) = (TransactionRules::NONE, 0, 0, status);
    }
}
