//! One connection, and the ways to feed it.

use bytemuck::{Pod, Zeroable};

use super::clear::clear;
use super::pending::Position;
use super::replies::Replies;
use super::requests::Requests;
use super::stream::Stream;
use super::{Flags, Outcome, Segment, Source, Store, Tables, When};

/// Where the plaintext of a TLS connection is taken from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Tap {
    /// The server's reads and writes. It passes connections without TLS through the same
    /// functions; their bytes are ignored, since their packets are read.
    Server,
    /// The agent's TLS library, in both directions.
    Agent,
    /// The agent's TLS library, requests only. The transaction's state is then a forecast that no
    /// reply corrects: a COMMIT after an error is taken for one that would commit.
    AgentRequests,
}

/// All zeros, it joins a connection midway.
///
/// The two directions may be fed at the same time, but each by one caller at a time.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Session {
    sent: Stream,
    received: Stream,
    requests: Requests,
    replies: Replies,
    from_handshake: u64,
}

impl Session {
    /// Tells a new session that no byte has been sent yet.
    #[inline(always)]
    pub fn start_at_handshake(&mut self) {
        self.from_handshake = 1;
        self.requests.expect_opening();
    }

    /// Tells a new session that its connection sits outside a transaction, which it could
    /// otherwise learn only from the first reply.
    #[inline(always)]
    pub fn start_idle(&mut self) {
        self.requests.expect_no_transaction();
    }

    #[inline(always)]
    pub fn request_segment(
        &mut self,
        source: &(impl Source + ?Sized),
        segment: &Segment,
        store: &impl Store,
    ) -> &Outcome {
        let missed = self.sent.catch_up(segment, self.from_handshake != 0);
        let new = self.sent.accept(segment, self.received.total.get());
        let outcome = &mut self.sent.outcome;
        if new != 0 && outcome.turn_bytes == new.into() {
            outcome.trip(store.tables(), When::Request, !0);
            if self.from_handshake != 0 && outcome.total_bytes == new.into() {
                outcome.trip(store.tables(), When::Connect, !0);
            }
        }
        if self.opaque() == Flags(0) {
            clear(&mut self.requests.outcome);
            if missed {
                self.requests.lose_place();
            }
            self.requests.read(
                &self.replies,
                source,
                segment.offset + (segment.len - new),
                new,
                store,
            );
            self.sent.outcome.tripped |= self.requests.outcome.tripped;
            self.sent.outcome.flags |= self.requests.outcome.flags;
        }
        let (opaque, status) = (self.opaque(), self.status());
        self.sent.outcome.describe(opaque, status)
    }

    #[inline(always)]
    pub fn reply_segment(
        &mut self,
        source: &(impl Source + ?Sized),
        segment: &Segment,
        store: &impl Store,
    ) -> &Outcome {
        let missed = self.received.catch_up(segment, self.from_handshake != 0);
        let new = self.received.accept(segment, self.sent.total.get());
        if self.opaque() == Flags(0) {
            clear(&mut self.replies.outcome);
            if missed {
                self.replies.lose_place();
            }
            self.replies.read(
                &self.requests,
                source,
                segment.offset + (segment.len - new),
                new,
                store,
            );
            self.received.outcome.tripped |= self.replies.outcome.tripped;
            self.received.outcome.flags |= self.replies.outcome.flags;
        }
        let (opaque, status) = (self.opaque(), self.status());
        self.received.outcome.describe(opaque, status)
    }

    /// Reads the first `len` bytes of `source` as the next that the agent sent inside TLS.
    #[inline(always)]
    pub fn request_plaintext(
        &mut self,
        source: &(impl Source + ?Sized),
        len: u32,
        tap: Tap,
        store: &impl Store,
    ) -> &Outcome {
        if tap != Tap::Server {
            self.requests.opaque.set(Flags::TLS);
        }
        if !self.opaque().has(Flags::TLS) {
            return &Outcome::NOTHING;
        }
        clear(&mut self.requests.outcome);
        self.requests.decrypted = 1;
        self.requests.unanswered = (tap == Tap::AgentRequests).into();
        self.requests.read(&self.replies, source, 0, len, store);
        let status = self.status();
        self.requests.outcome.describe(Flags::TLS, status)
    }

    /// Reads the first `len` bytes of `source` as the next that the server sent inside TLS.
    #[inline(always)]
    pub fn reply_plaintext(
        &mut self,
        source: &(impl Source + ?Sized),
        len: u32,
        tap: Tap,
        store: &impl Store,
    ) -> &Outcome {
        if tap != Tap::Server {
            self.replies.opaque.set(Flags::TLS);
        }
        if !self.opaque().has(Flags::TLS) {
            return &Outcome::NOTHING;
        }
        clear(&mut self.replies.outcome);
        self.replies.decrypted = 1;
        self.replies.read(&self.requests, source, 0, len, store);
        let status = self.status();
        self.replies.outcome.describe(Flags::TLS, status)
    }

    /// Whether a reply segment that starts here would be beyond a gap. Any CPU may ask.
    #[inline(always)]
    pub fn is_early_reply(&self, seq: u32) -> bool {
        self.received.is_early(seq)
    }

    /// The latest ReadyForQuery's `I`, `T` or `E`; 0 if there was none, or the place was lost.
    #[inline(always)]
    pub fn status(&self) -> u8 {
        self.replies.proof.progress.get().status()
    }

    /// Whether it is known to sit outside a transaction, with no request under way.
    #[inline(always)]
    pub fn is_idle(&self) -> bool {
        let progress = self.replies.proof.progress.get();
        progress.status() == b'I'
            && Position::start_of(progress.batch()) == self.requests.outbox.position.get()
    }

    /// The id under which the [`Store`] was given the text of the statement that tripped `rule`;
    /// 0 if there is none. For a commit, it is the last statement that the rule matched.
    #[inline(always)]
    pub fn text_id(&self, rule: u32, tables: &Tables) -> u32 {
        let in_requests =
            tables.waiting_for(When::BeforeStatement) | tables.waiting_for(When::BeforeCommit);
        if in_requests >> (rule % u32::BITS) & 1 != 0 {
            self.requests.culprits.of(rule)
        } else {
            self.replies.culprits.of(rule)
        }
    }

    /// Why the packets cannot be read, if they cannot.
    #[inline(always)]
    fn opaque(&self) -> Flags {
        self.requests.opaque.get() | self.replies.opaque.get()
    }
}
