//! One connection, and the ways to feed it.

use core::mem::offset_of;

use bytemuck::{Pod, Zeroable};

use super::matched_statements::MatchedStatements;
use super::pending::Position;
use super::replies::Replies;
use super::requests::Requests;
use super::stream::Stream;
use super::{Committer, Flags, MAX_MATCHERS, Outcome, Segment, Source, Store, Tables, When};
use crate::{Directions, mostly};

/// Where the plaintext of a TLS connection is taken from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum UprobeSite {
    /// The server's reads and writes. It passes connections without TLS through the same
    /// functions; their bytes are ignored, since their packets are read.
    Server,
    /// The agent's TLS library.
    Agent,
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
    /// How many of each rule's trips [`Self::take_trips`] has handed out.
    taken: [u32; MAX_MATCHERS],
}

impl Session {
    /// The offset of the [`Text`](super::Text) that [`Store::keep_text`] is given.
    pub const LATEST_TEXT: usize = offset_of!(Self, requests) + Requests::LATEST_TEXT;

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

    /// Whether a segment that starts here is the very next, so that its `delivered` is not needed.
    #[inline(always)]
    pub fn expects(&mut self, direction: Directions, seq: u32) -> bool {
        self.stream(direction).expects(seq)
    }

    #[inline(always)]
    pub fn read_segment(
        &mut self,
        direction: Directions,
        source: &(impl Source + ?Sized),
        segment: &Segment,
        store: &impl Store,
    ) -> Outcome {
        let from_handshake = self.from_handshake != 0;
        let stream = self.stream(direction);
        let missed = stream.catch_up(segment, from_handshake);
        let new = stream.accept(segment);
        let mut outcome = Outcome::NOTHING;
        if mostly(self.opaque() == Flags(0)) {
            let len = new.unwrap_or(0);
            let offset = segment.offset + (segment.len - len);
            outcome = self.read(direction, missed, source, offset, len, store);
        }
        outcome.with(self.opaque() | if new.is_none() { Flags::GAP } else { Flags(0) })
    }

    /// Reads the first `len` bytes of `source` as the next that were sent inside TLS.
    #[inline(always)]
    pub fn read_plaintext(
        &mut self,
        direction: Directions,
        source: &(impl Source + ?Sized),
        len: u32,
        site: UprobeSite,
        store: &impl Store,
    ) -> Outcome {
        if site == UprobeSite::Server && !self.opaque().has(Flags::TLS) {
            return Outcome::NOTHING;
        }
        let (opaque, decrypted) = match direction {
            Directions::REQUEST => (&mut self.requests.opaque, &mut self.requests.decrypted),
            _ => (&mut self.replies.opaque, &mut self.replies.decrypted),
        };
        opaque.set(Flags::TLS);
        *decrypted = 1;
        self.read(direction, false, source, 0, len, store)
            .with(Flags::TLS)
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
        self.replies.proof.progress.get().status() == b'I' && self.has_answered()
    }

    /// Whether it has no request under way.
    #[inline(always)]
    pub fn has_answered(&self) -> bool {
        let progress = self.replies.proof.progress.get();
        Position::start_of(progress.batch()) == self.requests.outbox.position.get()
    }

    /// The id under which the [`Store`] was given the text of the statement that tripped `rule`;
    /// 0 if there is none. For a commit, it is the last statement that the rule matched.
    #[inline(always)]
    pub fn text_id(&self, rule: u32, tables: &Tables) -> u32 {
        self.matched(rule, tables).text(rule)
    }

    #[inline(always)]
    pub fn committer(&self, rule: u32, tables: &Tables) -> Committer {
        self.matched(rule, tables).committer(rule)
    }

    /// The id of the text of the latest query that gave [`Flags::MAY_WRITE`].
    #[inline(always)]
    pub fn call_text_id(&self) -> u32 {
        self.requests.call
    }

    /// How often a [counted](Store::counted) rule has tripped since this was last asked. A segment
    /// of a pipeline holds many statements.
    #[inline(always)]
    pub fn take_trips(&mut self, rule: u32, tables: &Tables) -> u32 {
        let trips = self.matched(rule, tables).trips(rule);
        trips.wrapping_sub(core::mem::replace(
            &mut self.taken[rule as usize % MAX_MATCHERS],
            trips,
        ))
    }

    #[inline(always)]
    fn matched(&self, rule: u32, tables: &Tables) -> &MatchedStatements {
        let in_requests =
            tables.waiting_for(When::BeforeStatement) | tables.waiting_for(When::BeforeCommit);
        if in_requests >> (rule % u32::BITS) & 1 != 0 {
            &self.requests.matched
        } else {
            &self.replies.matched
        }
    }

    #[inline(always)]
    fn stream(&mut self, direction: Directions) -> &mut Stream {
        match direction {
            Directions::REQUEST => &mut self.sent,
            _ => &mut self.received,
        }
    }

    #[inline(always)]
    fn read(
        &mut self,
        direction: Directions,
        missed: bool,
        source: &(impl Source + ?Sized),
        offset: u32,
        len: u32,
        store: &impl Store,
    ) -> Outcome {
        let (requests, replies) = (&mut self.requests, &mut self.replies);
        match direction {
            Directions::REQUEST => requests.read(replies, missed, source, offset, len, store),
            _ => replies.read(requests, missed, source, offset, len, store),
        }
    }

    /// Why the packets cannot be read, if they cannot.
    #[inline(always)]
    fn opaque(&self) -> Flags {
        self.requests.opaque.get() | self.replies.opaque.get()
    }
}
