//! An entry of the journal that pgchaos means to undo itself, before the run ends.

use anyhow::Result;

use super::Sandbox;
use super::journal::{Journal, Ticket};
use super::undo::Undo;

/// Dropping it leaves the entry in the journal.
pub struct Promise {
    journal: Journal,
    ticket: Ticket,
    undo: Undo,
}

impl Sandbox {
    /// Call this before the deed.
    pub(super) fn promise(&self, undo: Undo) -> Result<Promise> {
        let journal = self.journal().clone();
        Ok(Promise {
            ticket: journal.record(undo.clone())?,
            journal,
            undo,
        })
    }
}

impl Promise {
    /// Blocks.
    pub(super) fn keep(self) -> Result<()> {
        let outcome = self.undo.perform();
        if outcome.is_ok() || !self.undo.can_be_retried() {
            self.journal.done(self.ticket);
        }
        outcome
    }

    /// Off the run loop's thread.
    pub async fn keep_aside(self) -> Result<()> {
        tokio::task::spawn_blocking(move || self.keep()).await?
    }
}
