//! Counts what all of the connections ran.

use std::collections::{HashMap, HashSet};

use super::StatementLog;
use crate::history::{MOST_STATEMENTS, Sighting, StatementStats, Transaction};

/// The history has them all on one line.
const MOST_BYTES: usize = 32 << 20;

/// The statements that a transaction has run, in order, and whether each ever counted a row in it.
pub type Work = Vec<(String, bool)>;

#[derive(Default)]
pub struct Recorder {
    pub heard: StatementStats,
    pub log: StatementLog,
    pub now: f64,
    pub has_hit: bool,
    /// Statements that differ only in the length of their lists are one.
    pub collapses_lists: bool,
    /// The statements of the transactions that await COMMIT PREPARED, on any connection.
    pub prepared: Vec<Work>,
    /// The same, as the requests tell it.
    pub sent_to_prepare: Vec<HashSet<String>>,
    /// The statements that were sent and have yet to succeed.
    unanswered: HashMap<String, Sighting>,
    places: HashMap<String, usize>,
    transactions: HashSet<Transaction>,
    bytes: usize,
}

impl Recorder {
    pub fn new(collapses_lists: bool) -> Self {
        Self {
            collapses_lists,
            ..Self::default()
        }
    }

    /// False if there is no room for it.
    pub fn sent(&mut self, text: &str) -> bool {
        if self.sighting(text).is_none() && self.make_room(self.unanswered.len(), text.len()) {
            self.unanswered.insert(text.into(), Sighting::default());
        }
        self.sighting(text).map(|it| it.sent += 1).is_some()
    }

    pub fn sent_commit(&mut self, statements: &HashSet<String>) {
        for text in statements {
            if let Some(sighting) = self.sighting(text) {
                sighting.commits_sent += 1;
            }
        }
    }

    fn sighting(&mut self, text: &str) -> Option<&mut Sighting> {
        match self.places.get(text) {
            Some(&place) => self.heard.statements.get_mut(place),
            None => self.unanswered.get_mut(text),
        }
    }

    /// False if there is no room for it.
    pub fn ran(&mut self, text: &str, is_empty: bool) -> bool {
        let is_new = self.unanswered.contains_key(text) && self.make_room(self.places.len(), 0);
        let statements = &mut self.heard.statements;
        if is_new {
            self.places.insert(text.into(), statements.len());
            statements.push(Sighting {
                text: text.into(),
                first_at: self.now,
                follows_a_hit: self.has_hit,
                ..self.unanswered.remove(text).unwrap_or_default()
            });
        }
        let Some(&place) = self.places.get(text) else {
            return false;
        };
        statements[place].runs += 1;
        statements[place].empty_runs += u64::from(is_empty);
        true
    }

    pub fn knows(&self, text: &str) -> bool {
        self.places.contains_key(text)
    }

    pub fn place_of(&self, text: &str) -> Option<usize> {
        self.places.get(text).copied()
    }

    pub fn left_open(&mut self, text: &str) {
        if let Some(&place) = self.places.get(text) {
            self.heard.statements[place].leaves_open = true;
        }
    }

    pub fn committed(&mut self, work: Work, is_interactive: bool) {
        for (text, has_rows) in &work {
            if let Some(sighting) = self.sighting(text) {
                sighting.commits += 1;
                sighting.empty_commits += u64::from(!has_rows);
            }
        }
        let transaction = Transaction {
            statements: work.into_iter().map(|(text, _)| text).collect(),
            is_interactive,
        };
        let bytes = transaction.statements.iter().map(String::len).sum();
        if !self.transactions.contains(&transaction)
            && self.make_room(self.transactions.len(), bytes)
        {
            self.transactions.insert(transaction.clone());
            self.heard.transactions.push(transaction);
        }
    }

    /// For one more beside the `kept` of its kind. False if there is none.
    fn make_room(&mut self, kept: usize, bytes: usize) -> bool {
        let fits = kept < MOST_STATEMENTS && self.bytes + bytes <= MOST_BYTES;
        self.bytes += if fits { bytes } else { 0 };
        self.heard.is_full |= !fits;
        fits
    }
}
