//! What is too large for a session: maps in the kernel, collections on the host.

use super::{Change, Requests, State, Statement, Tables, Text};

/// The hash of a prepared statement's or a portal's name, and of which of the two it is.
pub type Name = u64;

/// One connection's view of the maps. Any entry may be forgotten to make room for another.
pub trait Store: Sized {
    fn tables(&self) -> &Tables;
    fn state(&self, index: u16) -> Option<&State>;
    /// The rules that need to know how often they trip, and not only whether they do.
    fn counted(&self) -> u32;

    fn named(&self, name: Name) -> Option<Statement>;
    fn set_name(&self, name: Name, statement: &Statement);
    fn forget_name(&self, name: Name);

    /// The rules that a prepared transaction's commit trips. Any connection may commit it.
    fn prepared(&self, transaction: u32) -> Option<u32>;
    fn set_prepared(&self, transaction: u32, rules: u32);

    /// Holds a change for which the session's own queue has no room.
    fn spill(&self, change: &Change);
    fn spilled(&self, serial: u32) -> Option<Change>;
    fn forget_spilled(&self, serial: u32);

    /// The text of a `named` statement is sent once and may be wanted much later.
    fn keep_text(&self, id: u32, text: &Text, named: bool);

    /// The kernel makes this call through a global function. Its verifier then checks the lexer
    /// once, and not for each path that leads to it.
    fn read_sql(&self, requests: &mut Requests) {
        requests.read_sql(self);
    }
}
