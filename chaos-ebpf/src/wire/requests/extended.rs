//! Follows a statement by name, from Parse through Bind to Execute ("Extended Query").

use super::{Requests, phase};
use crate::wire::clear::clear;
use crate::wire::replies::Replies;
use crate::wire::{Name, Store, hash};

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
        match self.frame.kind {
            b'P' => self.begin_name(STATEMENT),
            b'C' => (self.name, self.name_len) = (hash::EMPTY, 0),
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
        if self.name_len & ENDED == 0 {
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
                self.latest_name = UNNAMED;
                store.forget_name(name);
            }
            kind => {
                if name == UNNAMED {
                    self.executed = if kind == b'B' {
                        self.unnamed_statement
                    } else {
                        self.unnamed_portal
                    };
                } else if name == self.latest_name {
                    self.executed = self.latest_named;
                } else if let Some(statement) = store.named(name) {
                    (self.latest_name, self.latest_named) = (name, statement);
                    self.executed = statement;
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
        if self.defined != UNNAMED {
            self.latest_name = UNNAMED;
            store.set_name(self.defined, &self.executed);
        } else if self.frame.kind == b'P' {
            self.unnamed_statement = self.executed;
        } else {
            self.unnamed_portal = self.executed;
        }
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
