//! What a transaction has run, as the rules that its commit would trip.

use bytemuck::{Pod, Zeroable};

use super::sql::Verb;
use super::{Flags, Statement, Store, Tables, When};

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct TransactionRules {
    /// Tripped by a COMMIT.
    pub explicit: u32,
    /// Tripped by the end of an implicit transaction.
    pub implicit: u32,
}

impl TransactionRules {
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

    /// For the rules that wait for `when`, carries the work of a PREPARE TRANSACTION over to its
    /// COMMIT PREPARED, which then counts as a match for them.
    #[inline(always)]
    pub fn carry_over(
        &self,
        statement: &mut Statement,
        when: When,
        store: &impl Store,
        flags: &mut Flags,
    ) {
        let wanted = store.tables().waiting_for(when) & !store.tables().unselective;
        if wanted == 0 {
            return;
        }
        let transaction = statement.transaction(when);
        if statement.verb == Verb::PREPARE_TRANSACTION {
            store.set_prepared(transaction, (self.explicit | statement.rules) & wanted);
        } else if let Some(rules) = store.prepared(transaction) {
            statement.rules |= rules;
        } else {
            *flags |= Flags::UNSEEN_TRANSACTION;
        }
    }
}
