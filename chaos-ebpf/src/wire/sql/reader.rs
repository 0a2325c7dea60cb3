//! Puts each byte of a statement through the lexer and the automaton, and keeps the first ones.

use bytemuck::{Pod, Zeroable};

use super::lexer::Lexer;
use super::normal::Hasher;
use super::{Statement, TEXT_BYTES, Text, Verb, is_space};
use crate::wire::clear::clear;
use crate::wire::{Store, When, hash};

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Reader {
    lexer: Lexer,
    normal: Hasher,
    pub text: Text,
    text_hash: u64,
    found: u32,
    state: u16,
    /// Whether a semicolon ends the statement. In a Parse it cannot, so a comment after it is
    /// still the statement's.
    splits: u8,
    /// 0 while the statement goes on; then [`MORE`] or [`LAST`].
    ended: u8,
}

const MORE: u8 = 1;
const LAST: u8 = 2;

impl Reader {
    #[inline(always)]
    pub fn begin(&mut self, splits: bool) {
        clear(&mut self.lexer);
        self.normal.begin();
        (self.text.len, self.text_hash) = (0, hash::EMPTY);
        (self.found, self.state, self.splits, self.ended) = (0, 0, splits.into(), 0);
    }

    /// Says whether the statement goes on. A zero byte ends the last one.
    #[inline(always)]
    pub fn push(&mut self, byte: u8, store: &impl Store) -> bool {
        if store.tables().with_sql != 0 {
            self.search(byte, store);
        }
        let separates = self.lexer.push(byte, &mut self.normal);
        if byte == 0 {
            self.ended = LAST;
        } else if separates && self.splits != 0 {
            self.ended = MORE;
        } else {
            self.keep(byte);
        }
        self.ended == 0
    }

    /// Notes what the state found as it is left, which spares a second look-up for each byte.
    #[inline(always)]
    fn search(&mut self, byte: u8, store: &impl Store) {
        if let Some(state) = store.state(self.state) {
            self.found |= state.found;
            self.state = state.next[usize::from(byte)];
        }
    }

    #[inline(always)]
    fn keep(&mut self, byte: u8) {
        let len = self.text.len as usize;
        if len < TEXT_BYTES && (len != 0 || !is_space(byte)) {
            self.text.bytes[len] = byte;
            self.text.len += 1;
            self.text_hash = hash::extend(self.text_hash, byte);
        }
    }

    #[inline(always)]
    pub fn has_statement(&self) -> bool {
        self.ended != 0
    }

    #[inline(always)]
    pub fn is_at_end(&self) -> bool {
        self.ended == LAST
    }

    #[inline(always)]
    pub fn finish(&mut self, statement: &mut Statement, named: bool, store: &impl Store) {
        let tables = store.tables();
        self.search(0, store);
        *statement = Statement {
            rules: self.found,
            text: 0,
            verb: self.lexer.verb(),
        };
        tables.add_whole_matches(&self.normal.hashes, &mut statement.rules);
        let name = &self.lexer.classifier.name;
        if statement.verb == Verb::EXECUTE {
            statement.verb = Verb::UNKNOWN;
            if let Some(prepared) = store.named(*name) {
                statement.rules |= prepared.rules;
                statement.verb = prepared.verb;
            }
        }
        let (prepares, is_two_phase) = (
            self.lexer.classifier.prepares != 0,
            statement.verb.is_two_phase(),
        );
        if statement.rules | tables.want_every_text != 0 || prepares || is_two_phase {
            statement.text = if is_two_phase {
                Statement::two_phase_text(*name, statement.verb)
            } else {
                (self.text_hash ^ self.text_hash >> 32) as u32 | 1
            };
            store.keep_text(statement.text, &self.text, named);
        }
        if prepares {
            self.finish_prepare(statement, store);
        }
    }

    /// `statement` is the one that a PREPARE defines, and becomes the PREPARE itself. That does no
    /// work for a commit to keep, so only the rules that wait for a statement match it.
    #[inline(always)]
    fn finish_prepare(&mut self, statement: &mut Statement, store: &impl Store) {
        let tables = store.tables();
        store.set_name(self.lexer.classifier.name, statement);
        (statement.rules, statement.verb) = (self.found, Verb::OTHER);
        self.normal.join_prefix();
        tables.add_whole_matches(&self.normal.hashes, &mut statement.rules);
        statement.rules &=
            tables.waiting_for(When::BeforeStatement) | tables.waiting_for(When::AfterStatement);
    }
}
