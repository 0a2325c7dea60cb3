//! The half of a session that reads what the server answers.

use bytemuck::{Pod, Zeroable};

use super::clear::clear;
use super::commit_in_reply::CommitProof;
use super::frame::Frame;
use super::matched_statements::MatchedStatements;
use super::messages::{HEADER_BYTES, Short};
use super::pending::{Inbox, Position};
use super::repeat::{MAX_TURNS, repeat};
use super::requests::Requests;
use super::seek::READY_BYTES;
use super::shared::Shared;
use super::sql::Verb;
use super::tag::Tag;
use super::{Flags, Outcome, Source, Statement, Store, When};
use crate::{mostly, rarely};

/// What the next byte is.
mod phase {
    /// Not known, as none has been read.
    pub const FIRST: u8 = 0;
    /// Not known, and answers may have gone by uncounted.
    pub const ADRIFT: u8 = 1;
    pub const HEADER: u8 = 2;
    /// From here on, in a message's body.
    pub const TAG: u8 = 3;
    pub const UNREAD: u8 = 4;
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Replies {
    outcome: Outcome,
    pub inbox: Inbox,
    pub proof: CommitProof,
    pub matched: MatchedStatements,
    frame: Frame,
    tag: Tag,
    /// The DataRows of the execution under way.
    rows: u64,
    completed: Statement,
    /// [`Flags::TLS`] or [`Flags::GSS`].
    pub opaque: Shared<Flags>,
    /// Whether the bytes come from inside TLS.
    pub decrypted: u8,
    phase: u8,
    /// How many SSLRequests and GSSENCRequests have had their answer.
    negotiations: u8,
    padding: [u8; 7],
}

impl Replies {
    #[inline(always)]
    fn lose_place(&mut self) {
        if self.phase >= phase::HEADER {
            self.outcome.flags |= Flags::LOST;
        }
        self.phase = phase::ADRIFT;
        self.proof.forget();
        self.frame.forget_message();
    }

    #[inline(always)]
    pub fn read(
        &mut self,
        requests: &Requests,
        missed: bool,
        source: &(impl Source + ?Sized),
        offset: u32,
        len: u32,
        store: &impl Store,
    ) -> Outcome {
        self.outcome = Outcome::NOTHING;
        self.matched.begin_run();
        if rarely(missed) {
            self.lose_place();
        }
        self.frame.begin_run(offset, len);
        if len != 0 && (mostly(self.phase >= phase::HEADER) || self.find_place(requests, source)) {
            repeat(MAX_TURNS, |_| {
                self.step(requests, source, store) && self.frame.run_left() != 0
            });
        }
        self.outcome
    }

    /// Says whether the run can be read from the cursor on.
    #[inline(always)]
    fn find_place(&mut self, requests: &Requests, source: &(impl Source + ?Sized)) -> bool {
        if !self.frame.fill(source, READY_BYTES) {
            self.lose_place();
            return false;
        }
        if self.decrypted == 0 && self.negotiations != requests.negotiations.get() {
            // The answer is a single byte. After `N`, the agent opens again.
            self.negotiations = self.negotiations.wrapping_add(1);
            match self.frame.peek(0) {
                b'S' => self.opaque.set(Flags::TLS),
                b'G' => self.opaque.set(Flags::GSS),
                _ => {}
            }
        } else if self.decrypted == 0 && self.frame.starts_with_tls() {
            self.opaque.set(Flags::TLS);
        } else if self.phase == phase::FIRST
            && (requests.started.get() != 0 || self.frame.is_chain_of_messages::<false>(source))
        {
            self.phase = phase::HEADER;
        } else if self.frame.jump_to_final_ready(source) {
            // Take it to answer the latest request. If more answers follow, they cannot carry
            // this half ahead of the other, and so the two meet again.
            self.inbox.position =
                Position::start_of(requests.outbox.position.get().batch().wrapping_sub(1));
            self.phase = phase::HEADER;
        } else {
            self.phase = phase::ADRIFT;
            self.outcome.flags |= Flags::SEEKING;
        }
        self.phase == phase::HEADER
    }

    /// Takes at least one byte, and says whether the rest of the run can be read.
    #[inline(always)]
    fn step(
        &mut self,
        requests: &Requests,
        source: &(impl Source + ?Sized),
        store: &impl Store,
    ) -> bool {
        if mostly(self.phase != phase::UNREAD) && rarely(!self.frame.fill(source, HEADER_BYTES)) {
            self.lose_place();
            return false;
        }
        if mostly(self.phase == phase::HEADER) {
            let rows = &mut self.rows;
            if !self.frame.pass_over(|header| {
                let passes = header.is_interim_reply();
                *rows += u64::from(passes && header.kind() == b'D');
                passes
            }) {
                return true;
            }
            let Some(header) = self.frame.take_header() else {
                return true;
            };
            if rarely(!header.is_reply()) {
                self.lose_place();
                return false;
            }
            self.phase = phase::UNREAD;
            // The one byte of a ReadyForQuery is read as a tag is.
            if mostly(matches!(header.kind(), b'C' | b'Z')) {
                self.phase = phase::TAG;
                clear(&mut self.tag);
            }
        }
        if mostly(self.phase == phase::TAG) {
            match self.frame.body_start() {
                Some(start) if self.tag.is_empty() && store.tables().with_min_rows == 0 => {
                    self.tag = Tag::starting(start);
                    self.frame.skip_body();
                }
                _ => {
                    core::hint::cold_path();
                    let tag = &mut self.tag;
                    self.frame.scan(move |byte| {
                        tag.push(byte);
                        true
                    });
                }
            }
        } else {
            self.frame.skip_body();
        }
        if mostly(self.frame.body_left == 0) {
            self.end_message(requests, store);
        }
        true
    }

    #[inline(always)]
    fn end_message(&mut self, requests: &Requests, store: &impl Store) {
        self.phase = phase::HEADER;
        let mut trips = 0;
        match self.frame.kind {
            b'D' => self.rows += 1,
            b'C' | b's' | b'I' => trips = self.complete(requests, store),
            b'E' => self.proof.failed(),
            b'G' | b'W' => self.inbox.copy_began = 1,
            _ => {}
        }
        self.outcome.tripped |= trips;
        // A ReadyForQuery mostly follows at once, and a turn of its own would cost more than it does.
        if self.frame.kind != b'Z' && self.frame.take_short(Short::READY) {
            (self.frame.kind, self.tag) = (b'Z', Tag::starting(self.frame.last_byte().into()));
        }
        if self.frame.kind == b'Z' {
            // No rule trips on both messages, so none goes uncounted.
            trips |= self.ready(requests, store);
            self.outcome.tripped |= trips;
        }
        self.matched.count(trips, store);
    }

    /// Returns the rules that trip.
    #[inline(always)]
    fn complete(&mut self, requests: &Requests, store: &impl Store) -> u32 {
        let tables = store.tables();
        match self
            .inbox
            .take_execution(&requests.outbox, store, &mut self.outcome.flags)
        {
            Some(statement) => self.completed = *statement,
            None => clear(&mut self.completed),
        }
        if rarely(self.frame.kind == b'I') {
            return 0;
        }
        if self.frame.kind == b'C' {
            self.rows = self.tag.rows;
        }
        self.completed.rules |= tables.unselective;
        tables.remove_short_of_rows(&self.rows, &mut self.completed.rules);
        self.rows = 0;
        // An Execute that reaches its row limit gets PortalSuspended, which has no tag, although
        // a write has then run to its end. asyncpg's `fetchval` does so.
        self.completed.verb = match (self.frame.kind, self.completed.verb) {
            (b'C', asked) => self.tag.verb(asked),
            (_, Verb::WRITE) => Verb::WRITE,
            _ => Verb::OTHER,
        };
        if rarely(self.completed.verb.is_two_phase()) {
            let flags = &mut self.outcome.flags;
            (self.proof.work).carry_over(&mut self.completed, When::AfterCommit, store, flags);
        }
        let watching = tables.waiting_for(When::AfterStatement)
            | tables.waiting_for(When::AfterCommit)
            | tables.waiting_for(When::InTransaction)
            | tables.waiting_for(When::Idle);
        self.matched.note(
            &self.completed,
            self.completed.rules & watching,
            self.outcome.tripped,
        );
        let Statement { verb, rules, .. } = self.completed;
        let trips = self.proof.completed(verb, rules, tables);
        self.matched
            .note_explicit_commit(trips & !rules, self.outcome.tripped);
        trips
    }

    /// Returns the rules that trip.
    #[inline(always)]
    fn ready(&mut self, requests: &Requests, store: &impl Store) -> u32 {
        self.rows = 0;
        self.outcome.flags |= Flags::READY;
        self.inbox
            .end_batch(&requests.outbox, store, &mut self.outcome.flags);
        let position = self.inbox.position;
        let at_rest = position == requests.outbox.position.get();
        let (status, tables) = (self.tag.first_byte(), store.tables());
        let trips = self.proof.ready(status, position.batch(), at_rest, tables);
        let commits = trips & tables.waiting_for(When::AfterCommit);
        self.matched
            .note_implicit_commit(commits, self.outcome.tripped);
        trips
    }
}
