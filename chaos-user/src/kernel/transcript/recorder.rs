//! Counts what all of the connections ran.

use std::collections::{HashMap, HashSet};

use crate::history::{MOST_STATEMENTS, Sighting, StatementStats, Transaction};

/// The history has them all on one line.
const MOST_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct Recorder {
    pub heard: StatementStats,
    pub now: f64,
    pub has_hit: bool,
    /// The statements of the transactions that await COMMIT PREPARED, on any connection.
    pub prepared: Vec<Vec<String>>,
    places: HashMap<String, usize>,
    transactions: HashSet<Transaction>,
    bytes: usize,
}

impl Recorder {
    /// False if there is no room for it.
    pub fn ran(&mut self, text: &str, is_empty: bool) -> bool {
        let is_new =
            !self.places.contains_key(text) && self.make_room(self.places.len(), text.len());
        let statements = &mut self.heard.statements;
        if is_new {
            self.places.insert(text.into(), statements.len());
            statements.push(Sighting {
                text: text.into(),
                first_at: self.now,
                follows_a_hit: self.has_hit,
                ..Sighting::default()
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

    pub fn left_open(&mut self, text: &str) {
        if let Some(&place) = self.places.get(text) {
            self.heard.statements[place].leaves_open = true;
        }
    }

    pub fn committed(&mut self, statements: Vec<String>, is_interactive: bool) {
        let transaction = Transaction {
            statements,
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
