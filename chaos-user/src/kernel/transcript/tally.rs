//! Counts what all of the connections ran.

use std::collections::HashMap;

use crate::history::{Heard, Sighting, Transaction};

/// An agent that makes up a name for each statement would otherwise have no end of them.
const MOST_KEPT: usize = 1000;

#[derive(Default)]
pub struct Tally {
    pub heard: Heard,
    pub now: f64,
    pub has_hit: bool,
    /// The statements of the transactions that await COMMIT PREPARED, on any connection.
    pub prepared: Vec<Vec<String>>,
    places: HashMap<String, usize>,
}

impl Tally {
    /// False if there is no room for it.
    pub fn ran(&mut self, text: &str, is_empty: bool) -> bool {
        let statements = &mut self.heard.statements;
        if !self.places.contains_key(text) && statements.len() < MOST_KEPT {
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
        let known = &mut self.heard.transactions;
        if known.len() < MOST_KEPT && !known.contains(&transaction) {
            known.push(transaction);
        }
    }
}
