//! The half of a session that reads what the agent sends.

mod copy;
mod extended;
mod opening;

use bytemuck::{Pod, Zeroable};

use self::copy::Copies;
use super::clear::clear;
use super::commit_in_request::CommitForecast;
use super::frame::Frame;
use super::matched_statements::MatchedStatements;
use super::messages::{OPENING_BYTES, Short};
use super::pending::Outbox;
use super::repeat::{MAX_TURNS, repeat};
use super::replies::Replies;
use super::shared::Shared;
use super::sql::{Reader, Verb};
use super::{Flags, Name, Outcome, Source, Statement, Store, When};
use crate::{mostly, rarely};

/// What the next byte is.
mod phase {
    pub const UNKNOWN: u8 = 0;
    pub const OPENING: u8 = 1;
    pub const HEADER: u8 = 2;
    /// From here on, in a message's body.
    pub const NAME: u8 = 3;
    pub const SQL: u8 = 4;
    pub const UNREAD: u8 = 5;
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Requests {
    outcome: Outcome,
    pub outbox: Outbox,
    pub matched: MatchedStatements,
    frame: Frame,
    reader: Reader,
    forecast: CommitForecast,
    copies: Copies,
    /// The name being read, and the one that the message defines.
    name: Name,
    defined: Name,
    /// The name that was last looked up, while no name has been defined or closed since. A client
    /// that repeats a statement then needs no map.
    latest_name: Name,
    latest_named: Statement,
    unnamed_statement: Statement,
    unnamed_portal: Statement,
    /// The statement that the step under way has found, in a Query or through a portal.
    executed: Statement,
    /// What the message trips once it is complete; until then the server does nothing with it.
    held_rules: u32,
    held_flags: Flags,
    /// [`Flags::TLS`] or [`Flags::FOREIGN`].
    pub opaque: Shared<Flags>,
    /// How many of a COPY's Syncs the reply half has been told of.
    syncs_in_copy: u32,
    /// The id of the text of the latest query that gave [`Flags::MAY_WRITE`].
    pub call: u32,
    /// How many SSLRequests and GSSENCRequests there were.
    pub negotiations: Shared<u8>,
    /// Whether the StartupMessage was seen.
    pub started: Shared<u8>,
    /// Whether the bytes come from inside TLS.
    pub decrypted: u8,
    phase: u8,
    name_len: u8,
    names_read: u8,
    executing: u8,
    padding: [u8; 1],
}

impl Requests {
    pub(super) const LATEST_TEXT: usize = core::mem::offset_of!(Self, reader.text);

    #[inline(always)]
    pub fn expect_opening(&mut self) {
        self.phase = phase::OPENING;
    }

    #[inline(always)]
    pub fn expect_no_transaction(&mut self) {
        self.forecast.status = b'I';
    }

    #[inline(always)]
    fn lose_place(&mut self) {
        if self.phase != phase::UNKNOWN {
            self.outcome.flags |= Flags::LOST;
        }
        self.phase = phase::UNKNOWN;
        clear(&mut self.forecast);
        self.copies = Copies::NONE;
        (self.held_rules, self.held_flags) = (0, Flags(0));
        clear(&mut self.unnamed_statement);
        clear(&mut self.unnamed_portal);
        self.frame.forget_message();
    }

    #[inline(always)]
    pub fn read(
        &mut self,
        replies: &Replies,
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
        if len != 0 && (mostly(self.phase > phase::OPENING) || self.find_place(source)) {
            repeat(MAX_TURNS, |_| {
                self.step(replies, source, store) && self.frame.run_left() != 0
            });
        }
        self.outcome
    }

    /// Takes at least one byte, and says whether the rest of the run can be read.
    #[inline(always)]
    fn step(
        &mut self,
        replies: &Replies,
        source: &(impl Source + ?Sized),
        store: &impl Store,
    ) -> bool {
        if mostly(self.phase != phase::UNREAD) && rarely(!self.frame.fill(source, OPENING_BYTES)) {
            self.lose_place();
            return false;
        }
        if rarely(self.phase == phase::OPENING) {
            if !self.read_opening(store) {
                return false;
            }
        } else if mostly(self.phase == phase::HEADER) {
            let Some(header) = self.frame.take_header() else {
                return true;
            };
            if rarely(!header.is_request()) {
                self.lose_place();
                return false;
            }
            self.begin_message(replies);
        }
        if self.phase == phase::NAME {
            self.read_name(store);
        } else if self.phase == phase::SQL {
            store.read_sql(self);
        }
        if self.phase == phase::UNREAD {
            self.frame.skip_body();
        }
        // Most drivers follow a Bind with these, and a turn for each would cost more than they do.
        if self.has_ended(b'B') {
            self.frame.take_short(Short::DESCRIBE);
            if self.frame.take_short(Short::EXECUTE) {
                (self.frame.kind, self.copies) = (b'E', Copies::NONE);
                self.correct_forecast(replies);
                self.execute_unnamed_portal();
            }
        }
        if mostly(self.executing != 0) {
            self.execute(replies, store);
        }
        if self.has_ended(b'E') && self.frame.take_short(Short::SYNC) {
            self.frame.kind = b'S';
            self.correct_forecast(replies);
        }
        if mostly(self.phase >= phase::NAME && self.frame.body_left == 0) {
            self.end_message(replies, store);
        }
        true
    }

    #[inline(always)]
    fn has_ended(&self, kind: u8) -> bool {
        self.frame.kind == kind && self.phase == phase::UNREAD && self.frame.body_left == 0
    }

    #[inline(always)]
    fn correct_forecast(&mut self, replies: &Replies) {
        (self.forecast).correct(self.outbox.position.get(), replies.proof.progress.get());
    }

    #[inline(always)]
    fn begin_message(&mut self, replies: &Replies) {
        self.phase = phase::UNREAD;
        match self.frame.kind {
            b'P' | b'B' | b'E' | b'C' => self.begin_names(),
            b'Q' => self.begin_sql(),
            _ => {}
        }
        if matches!(self.frame.kind, b'Q' | b'E') {
            // A COPY that the server refused gets no data.
            self.copies = Copies::NONE;
        }
        if matches!(self.frame.kind, b'Q' | b'E' | b'S') {
            self.correct_forecast(replies);
        }
    }

    #[inline(always)]
    fn begin_sql(&mut self) {
        self.phase = phase::SQL;
        self.reader.begin(self.frame.kind == b'Q');
    }

    /// For [`Store::read_sql`].
    #[inline(always)]
    pub fn read_sql(&mut self, store: &impl Store) {
        let reader = &mut self.reader;
        self.frame.scan(move |byte| reader.push(byte, store));
        if !self.reader.has_statement() {
            return;
        }
        let is_query = self.frame.kind == b'Q';
        let named = !is_query && self.defined != extended::UNNAMED;
        // SQL's own PREPARE defines a name too.
        self.latest_name = extended::UNNAMED;
        self.reader.finish(&mut self.executed, named, store);
        if !is_query {
            self.define(store);
        }
        // The server drops a Query's empty statements without an answer.
        self.executing = (is_query && self.executed.verb != Verb::EMPTY).into();
        if self.reader.is_at_end() {
            self.phase = phase::UNREAD;
        } else {
            self.reader.begin(true);
        }
    }

    #[inline(always)]
    fn execute(&mut self, replies: &Replies, store: &impl Store) {
        (self.executing, self.syncs_in_copy) = (0, 0);
        self.outbox
            .note_execution(&self.executed, &replies.inbox, store);
        match self.executed.verb {
            Verb::EMPTY => return,
            Verb::UNKNOWN => self.held_flags |= Flags::BLIND,
            Verb::COPY_IN => self.copies.unfinished += 1,
            verb if rarely(verb.is_two_phase()) => {
                let flags = &mut self.held_flags;
                (self.forecast.work).carry_over(
                    &mut self.executed,
                    When::BeforeCommit,
                    store,
                    flags,
                );
            }
            _ => {}
        }
        let (statement, tables) = (&self.executed, store.tables());
        let rules = statement.rules | tables.unselective;
        let mut trips = rules & tables.waiting_for(When::BeforeStatement);
        if let Some(committed) = self.forecast.execute(statement, rules, tables) {
            trips |= committed & tables.waiting_for(When::BeforeCommit);
            self.held_flags |= Flags::WOULD_COMMIT;
        }
        let watching =
            tables.waiting_for(When::BeforeStatement) | tables.waiting_for(When::BeforeCommit);
        let tripped = self.outcome.tripped | self.held_rules;
        self.matched.note(statement, rules & watching, tripped);
        self.matched.note_explicit_commit(trips & !rules, tripped);
        self.hold(trips, store);
    }

    #[inline(always)]
    fn hold(&mut self, mut trips: u32, store: &impl Store) {
        if rarely(self.copies.unfinished != 0) {
            self.copies.rules |= trips & store.tables().on_next_reply;
            trips &= !store.tables().on_next_reply;
        }
        self.held_rules |= trips;
        self.matched.count(trips, store);
    }

    #[inline(always)]
    fn end_message(&mut self, replies: &Replies, store: &impl Store) {
        self.phase = phase::HEADER;
        let mut trips = 0;
        match self.frame.kind {
            b'Q' | b'S' | b'F' | opening::STARTUP => trips = self.end_batch(store),
            kind @ (b'd' | b'c' | b'f') => {
                core::hint::cold_path();
                if self.forecast.copying != 0 {
                    self.continue_copy(replies, store);
                }
                if kind != b'd' {
                    let (failed, server) = (self.frame.kind == b'f', replies.proof.progress.get());
                    trips = self.copies.end(failed, server, self.outbox.position.get());
                }
            }
            _ => {}
        }
        if rarely(trips != 0) {
            self.hold(trips, store);
        }
        self.outcome.tripped |= self.held_rules;
        self.outcome.flags |= self.held_flags;
        (self.held_rules, self.held_flags) = (0, Flags(0));
    }

    /// Returns the rules that trip.
    #[inline(always)]
    fn end_batch(&mut self, store: &impl Store) -> u32 {
        let next = self.outbox.position.get().next_batch();
        self.outbox.position.set(next);
        if rarely(self.frame.kind == b'S' && self.forecast.copying != 0) {
            return 0;
        }
        let misses = self.forecast.misses(store.tables());
        self.held_flags |= misses;
        if rarely(misses.has(Flags::MAY_WRITE)) {
            self.call = self.forecast.call;
        }
        let Some(committed) = self.forecast.end_batch(next) else {
            return 0;
        };
        self.held_flags |= Flags::WOULD_COMMIT;
        let trips = committed & store.tables().waiting_for(When::BeforeCommit);
        if self.frame.kind == b'S' {
            let tripped = self.outcome.tripped | self.held_rules;
            self.matched.note_implicit_commit(trips, tripped);
        }
        trips
    }
}
