//! Each statement with its time and its connection, for finding out later who sent it.

use std::time::Duration;

use crate::history::Source;

/// About 30 MB.
const MOST_STATEMENTS: usize = 400_000;

#[derive(Default)]
pub struct StatementLog {
    pub transactions: Vec<LoggedTransaction>,
    pub is_full: bool,
    statements: usize,
}

#[derive(Clone, Debug, Default)]
pub struct LoggedTransaction {
    /// The socket's cookie, unless probes in the agent read it.
    pub connection: u64,
    pub statements: Vec<LoggedStatement>,
    pub is_interactive: bool,
    pub is_committed: bool,
    /// When the request that ended it was sent.
    pub ended: Option<Duration>,
}

#[derive(Clone, Debug, Default)]
pub struct LoggedStatement {
    /// Its place among the statements that were heard. `None` for a SAVEPOINT.
    pub statement: Option<usize>,
    /// On the monotonic clock.
    pub sent: Duration,
    /// It writes rows or changes the schema.
    pub changes: bool,
    /// `None` if it failed.
    pub rows: Option<u64>,
    pub tag: Option<Box<Source>>,
}

impl StatementLog {
    pub fn has_room(&mut self) -> bool {
        self.statements += 1;
        self.is_full |= self.statements > MOST_STATEMENTS;
        !self.is_full
    }

    pub fn push(&mut self, transaction: LoggedTransaction) {
        if !transaction.statements.is_empty() {
            self.transactions.push(transaction);
        }
    }
}
