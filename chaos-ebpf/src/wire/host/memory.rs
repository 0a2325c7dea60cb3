//! A [`Store`] for one connection that is read on the host.

use super::alloc::collections::BTreeMap;
use core::cell::RefCell;

use super::Compiled;
use crate::wire::{Change, Name, State, Statement, Store, Tables, Text};

pub struct MemoryStore {
    compiled: Compiled,
    names: RefCell<BTreeMap<Name, Statement>>,
    prepared: RefCell<BTreeMap<u32, u32>>,
    spilled: RefCell<BTreeMap<u32, Change>>,
    texts: RefCell<BTreeMap<u32, Text>>,
}

impl MemoryStore {
    pub fn new(compiled: Compiled) -> Self {
        Self {
            compiled,
            names: RefCell::default(),
            prepared: RefCell::default(),
            spilled: RefCell::default(),
            texts: RefCell::default(),
        }
    }

    pub fn text(&self, id: u32) -> Option<Text> {
        self.texts.borrow().get(&id).copied()
    }

    /// Forgets everything, as the kernel's maps may when they are full.
    pub fn evict(&self) {
        self.names.take();
        self.prepared.take();
        self.spilled.take();
        self.texts.take();
    }
}

impl Store for MemoryStore {
    fn tables(&self) -> &Tables {
        &self.compiled.tables
    }

    fn state(&self, index: u16) -> Option<&State> {
        self.compiled.states.get(usize::from(index))
    }

    fn counted(&self) -> u32 {
        !0
    }

    fn named(&self, name: Name) -> Option<Statement> {
        self.names.borrow().get(&name).copied()
    }

    fn set_name(&self, name: Name, statement: &Statement) {
        self.names.borrow_mut().insert(name, *statement);
    }

    fn forget_name(&self, name: Name) {
        self.names.borrow_mut().remove(&name);
    }

    fn prepared(&self, transaction: u32) -> Option<u32> {
        self.prepared.borrow().get(&transaction).copied()
    }

    fn set_prepared(&self, transaction: u32, rules: u32) {
        self.prepared.borrow_mut().insert(transaction, rules);
    }

    fn spill(&self, change: &Change) {
        self.spilled.borrow_mut().insert(change.serial, *change);
    }

    fn spilled(&self, serial: u32) -> Option<Change> {
        self.spilled.borrow().get(&serial).copied()
    }

    fn forget_spilled(&self, serial: u32) {
        self.spilled.borrow_mut().remove(&serial);
    }

    fn keep_text(&self, id: u32, text: &Text, _named: bool) {
        self.texts.borrow_mut().insert(id, *text);
    }
}
