//! How a connection opens ("Start-up", "SSL Session Encryption", "Canceling Requests in
//! Progress"), and what to make of one that opened unseen.

use super::{Requests, phase};
use crate::wire::messages::{
    CANCEL_REQUEST, GSSENC_REQUEST, OPENING_BYTES, Opening, SSL_REQUEST, TLS_HANDSHAKE,
};
use crate::wire::{Flags, Source, Store, When};

/// Stand-ins for the type byte that these messages lack.
pub const STARTUP: u8 = 1;
const CANCEL: u8 = 2;

impl Requests {
    /// Says whether the run can be read from its start.
    #[inline(always)]
    pub(super) fn find_place(&mut self, source: &(impl Source + ?Sized)) -> bool {
        if !self.frame.fill(source, OPENING_BYTES) {
            self.lose_place();
            return false;
        }
        // An opening's length is small, so its first byte is 0. Anything else inside TLS means
        // that the probes came later than the StartupMessage.
        let probed_late =
            self.decrypted != 0 && !self.frame.is_gathering() && self.frame.peek(0) != 0;
        if self.phase == phase::OPENING && !probed_late {
            return true;
        }
        self.phase = phase::UNKNOWN;
        if self.decrypted == 0 && self.frame.starts_with_tls() {
            self.opaque.set(Flags::TLS);
        } else if self.frame.is_one_opening() {
            self.phase = phase::OPENING;
        } else if self.frame.is_chain_of_messages::<true>(source) {
            self.phase = phase::HEADER;
        } else {
            self.outcome.flags |= Flags::SEEKING;
        }
        self.phase != phase::UNKNOWN
    }

    /// Takes one byte, and says whether the rest of the run can be read.
    #[inline(always)]
    pub(super) fn read_opening(&mut self, store: &impl Store) -> bool {
        if !self.frame.is_gathering() && self.frame.peek(0) != 0 {
            // With or without an SSLRequest before it: Postgres 17 takes TLS directly.
            let tls = self.frame.peek(0) == TLS_HANDSHAKE;
            return self.give_up(if tls { Flags::TLS } else { Flags::FOREIGN });
        }
        if !self.frame.gather(OPENING_BYTES) {
            return true;
        }
        let opening = Opening(self.frame.gathered);
        if !opening.is_valid() {
            return self.give_up(Flags::FOREIGN);
        }
        match opening.code() {
            SSL_REQUEST | GSSENC_REQUEST => {
                self.negotiations
                    .set(self.negotiations.get().wrapping_add(1));
                return true;
            }
            CANCEL_REQUEST => {
                self.frame.kind = CANCEL;
                self.held_rules = store.tables().waiting_for(When::Cancel);
            }
            _ => {
                self.frame.kind = STARTUP;
                self.forecast.status = b'I';
                self.started.set(1);
            }
        }
        (self.phase, self.frame.body_left) = (phase::UNREAD, opening.body_len());
        true
    }

    #[inline(always)]
    fn give_up(&mut self, reason: Flags) -> bool {
        if self.decrypted == 0 {
            self.opaque.set(reason);
        } else {
            self.lose_place();
        }
        false
    }
}
