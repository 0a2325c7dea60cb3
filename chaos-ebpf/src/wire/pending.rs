//! Tells the reply half which statement each of the server's answers belongs to.
//!
//! Both halves number the executions alike, by [`Position`]. The request half queues only the
//! *changes*: "from here on, this statement". So a thousand Executes of one statement take one
//! entry, and no entry is written twice. What the ring cannot hold goes to the [`Store`].

use bytemuck::{Pod, Zeroable};

use super::clear::clear;
use super::repeat::{MAX_TURNS, repeat};
use super::shared::Shared;
use super::sql::Verb;
use super::{Flags, Statement, Store};
use crate::rarely;

const RING: usize = 16;

/// A batch is all that one ReadyForQuery answers. This is a batch's number, in the high half,
/// and a count of its executions.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Position(u64);

impl Position {
    #[inline(always)]
    pub fn start_of(batch: u32) -> Self {
        Self(u64::from(batch) << 32)
    }

    #[inline(always)]
    pub fn end_of(batch: u32) -> Self {
        Self(Self::start_of(batch).0 | u64::from(u32::MAX))
    }

    #[inline(always)]
    pub fn batch(self) -> u32 {
        (self.0 >> 32) as u32
    }

    #[inline(always)]
    pub fn next_execution(self) -> Self {
        Self(self.0.wrapping_add(1))
    }

    #[inline(always)]
    pub fn next_batch(self) -> Self {
        Self::start_of(self.batch().wrapping_add(1))
    }

    #[inline(always)]
    pub fn is_before(self, other: Self) -> bool {
        (self.0.wrapping_sub(other.0) as i64) < 0
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Change {
    from: Position,
    statement: Statement,
    /// Its place in the queue, from 1.
    pub serial: u32,
}

/// The request half's end.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Outbox {
    ring: [Shared<Change>; RING],
    /// The position of the next execution to be sent.
    pub position: Shared<Position>,
    latest: Statement,
    pushed: Shared<u32>,
}

impl Outbox {
    #[inline(always)]
    pub fn note_execution(&mut self, statement: &Statement, inbox: &Inbox, store: &impl Store) {
        let position = self.position.get();
        if rarely(*statement != self.latest) {
            self.latest = *statement;
            self.push(position, *statement, inbox, store);
        }
        self.position.set(position.next_execution());
    }

    /// The server ignores a Sync while it reads the data of a COPY ("COPY Operations"), and libpq
    /// sends one with every Execute. Only the reply half knows whether the COPY began, though.
    #[inline(always)]
    pub fn note_syncs_in_copy(
        &mut self,
        batch: u32,
        syncs: u32,
        inbox: &Inbox,
        store: &impl Store,
    ) {
        let note = Statement {
            rules: syncs,
            text: 0,
            verb: Verb::SYNCS_IN_COPY,
        };
        self.push(Position::end_of(batch), note, inbox, store);
    }

    #[inline(always)]
    fn push(&mut self, from: Position, statement: Statement, inbox: &Inbox, store: &impl Store) {
        let serial = self.pushed.get().wrapping_add(1);
        let change = Change {
            from,
            statement,
            serial,
        };
        if serial.wrapping_sub(inbox.taken.get()) as usize <= RING {
            self.ring[serial as usize % RING].set(change);
        } else {
            store.spill(&change);
        }
        self.pushed.publish(serial);
    }
}

/// The reply half's end.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Inbox {
    /// The position of the next execution to be answered.
    pub position: Position,
    target: Position,
    statement: Statement,
    taken: Shared<u32>,
    syncs_in_copy: u32,
    /// Whether the server has asked for a COPY's data in this batch.
    pub copy_began: u32,
}

impl Inbox {
    /// The statement that the server has just finished, unless it was sent unseen.
    #[inline(always)]
    pub fn take_execution(
        &mut self,
        outbox: &Outbox,
        store: &impl Store,
        flags: &mut Flags,
    ) -> Option<&Statement> {
        let position = self.position;
        if rarely(!position.is_before(outbox.position.get())) {
            return None;
        }
        self.take_changes(position, outbox, store, flags);
        self.position = position.next_execution();
        Some(&self.statement)
    }

    #[inline(always)]
    pub fn end_batch(&mut self, outbox: &Outbox, store: &impl Store, flags: &mut Flags) {
        self.take_changes(
            Position::end_of(self.position.batch()),
            outbox,
            store,
            flags,
        );
        let ignored = if rarely(self.copy_began != 0) {
            self.syncs_in_copy
        } else {
            0
        };
        (self.copy_began, self.syncs_in_copy) = (0, 0);
        let next = Position::start_of(self.position.next_batch().batch().wrapping_add(ignored));
        // Answers to requests that went by unseen must not carry this half ahead.
        let sent = outbox.position.get();
        self.position = if sent.is_before(next) { sent } else { next };
    }

    #[inline(always)]
    fn take_changes(
        &mut self,
        up_to: Position,
        outbox: &Outbox,
        store: &impl Store,
        flags: &mut Flags,
    ) {
        if rarely(self.taken.get() != outbox.pushed.get()) {
            self.target = up_to;
            repeat(MAX_TURNS, |_| self.take_change(outbox, store, flags));
        }
    }

    #[inline(always)]
    fn take_change(&mut self, outbox: &Outbox, store: &impl Store, flags: &mut Flags) -> bool {
        // In a pipeline the entry may be brand new, and must not be read before `pushed` was.
        self.taken.fence();
        let serial = self.taken.get().wrapping_add(1);
        let in_ring = outbox.ring[serial as usize % RING].get();
        let spilled = in_ring.serial != serial;
        match if spilled {
            store.spilled(serial)
        } else {
            Some(in_ring)
        } {
            Some(change) if self.target.is_before(change.from) => return false,
            Some(change) if change.statement.verb == Verb::SYNCS_IN_COPY => {
                // It comes late if the COPY failed before its data was sent.
                if change.from == self.target {
                    self.syncs_in_copy += change.statement.rules;
                }
            }
            Some(change) => self.statement = change.statement,
            None => {
                // It may apply from here or from later. To name no statement is never wrong.
                clear(&mut self.statement);
                *flags |= Flags::LOST;
            }
        }
        if spilled {
            store.forget_spilled(serial);
        }
        // This frees the entry for the request half to write again.
        self.taken.publish(serial);
        serial != outbox.pushed.get()
    }
}
