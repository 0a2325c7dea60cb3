//! An entry of the journal that pgchaos means to undo itself, before the run ends.

use anyhow::Result;

use super::undo::Undo;
use super::undo_journal::{Journal, Ticket};

/// Dropping it leaves the entry in the journal.
pub struct UndoGuard(Journal, Ticket, Undo);

impl UndoGuard {
    /// Call this before making the change that `undo` takes back.
    pub(super) fn record(journal: &Journal, undo: Undo) -> Result<Self> {
        Ok(Self(journal.clone(), journal.record(undo.clone())?, undo))
    }

    /// The change has been taken back by other means.
    pub fn done(self) {
        self.0.done(self.1);
    }

    pub async fn undo(self) -> Result<()> {
        let Self(journal, ticket, undo) = self;
        tokio::task::spawn_blocking(move || journal.settle(ticket, &undo, undo.perform())).await?
    }
}
