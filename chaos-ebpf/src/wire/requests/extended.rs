//! Follows a statement by name, from Parse through Bind to Execute ("Extended Query").

use super::{Requests, phase};
use crate::wire::clear::clear;
use crate::wire::replies::Replies;
use crate::wire::{Name, Store, hash};
use crate::{mostly, rarely};

pub const UNNAMED: Name = 0;

/// The server tells names apart by so many bytes.
const SIGNIFICANT_BYTES: u8 = 63;

/// As Close spells them. Each starts the hash of its kind of name.
const STATEMENT: u8 = b'S';
const PORTAL: u8 = b'P';

impl Requests {
    #[inline(always)]
    pub(super) fn begin_names(&mut self) {
        (self.phase, self.names_read) = (phase::NAME, 0);
        let kind = self.frame.kind;
        match kind {
            b'P' => self.begin_name(STATEMENT),
            b'C' => (self.name, self.name_len) = (hash::EMPTY, 0),
            b'B' if self.frame.take_zero() => {
                (self.defined, self.names_read) = (UNNAMED, 1);
                self.begin_name(STATEMENT);
            }
            _ => self.begin_name(PORTAL),
        }
    }

    #[inline(always)]
    fn begin_name(&mut self, kind: u8) {
        (self.name, self.name_len) = (hash::extend(hash::EMPTY, kind), 1);
    }

    #[inline(always)]
    pub(super) fn read_name(&mut self, store: &impl Store) {
        const ENDED: u8 = 0x80;
        let (name, len) = (&mut self.name, &mut self.name_len);
        self.frame.scan_few(move |byte| {
            if byte == 0 {
                *len |= ENDED;
            } else if *len <= SIGNIFICANT_BYTES {
                (*name, *len) = (hash::extend(*name, byte), *len + 1);
            }
            byte != 0
        });
        if rarely(self.name_len & ENDED == 0) {
            return;
        }
        let name = if self.name_len == ENDED | 1 {
            UNNAMED
        } else {
            self.name
        };
        self.phase = phase::UNREAD;
        self.names_read += 1;
        match self.frame.kind {
            b'P' => {
                self.defined = name;
                self.begin_sql();
            }
            b'B' if self.names_read == 1 => {
                (self.defined, self.phase) = (name, phase::NAME);
                self.begin_name(STATEMENT);
            }
            // The unnamed ones need no closing: to use them again is to define them again.
            b'C' => {
                core::hint::cold_path();
                self.latest_name = UNNAMED;
                store.forget_name(name);
            }
            kind => {
                if name == UNNAMED && kind == b'B' {
                    self.executed.set(&self.unnamed_statement);
                } else if name == UNNAMED {
                    self.executed.set(&self.unnamed_portal);
                } else if mostly(name == self.latest_name) {
                    self.executed.set(&self.latest_named);
                } else if let Some(statement) = store.named(name) {
                    self.latest_name = name;
                    self.latest_named.set(&statement);
                    self.executed.set(&statement);
                } else {
                    clear(&mut self.executed);
                }
                if kind == b'B' {
                    self.define(store);
                } else {
                    self.executing = 1;
                }
            }
        }
    }

    /// Gives the statement just found the name that this Parse or Bind defines.
    #[inline(always)]
    pub(super) fn define(&mut self, store: &impl Store) {
        if rarely(self.defined != UNNAMED) {
            self.latest_name = UNNAMED;
            store.set_name(self.defined, &self.executed);
        } else if self.frame.kind == b'P' {
            self.unnamed_statement.set(&self.executed);
        } else {
            self.unnamed_portal.set(&self.executed);
        }
    }

    #[inline(always)]
    pub(super) fn execute_unnamed_portal(&mut self) {
        self.executed.set(&self.unnamed_portal);
        self.executing = 1;
    }

    /// After CopyData, CopyDone or CopyFail in the extended protocol.
    #[inline(always)]
    pub(super) fn continue_copy(&mut self, replies: &Replies, store: &impl Store) {
        let batch = self.forecast.batch;
        let syncs = self.outbox.position.get().batch().wrapping_sub(batch);
        if syncs != self.syncs_in_copy {
            let more = syncs.wrapping_sub(self.syncs_in_copy);
            self.outbox
                .note_syncs_in_copy(batch, more, &replies.inbox, store);
            self.syncs_in_copy = syncs;
        }
        self.forecast.copying = (self.frame.kind == b'd').into();
        self.forecast.batch_failed |= u8::from(self.frame.kind == b'f');
    }
}
