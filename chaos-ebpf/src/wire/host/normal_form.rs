//! The normal form as text, from the lexer that hashes it in the kernel.

use super::alloc::string::String;
use super::alloc::vec::Vec;

use bytemuck::Zeroable;

use crate::wire::hash;
use crate::wire::sql::{ELLIPSIS, Lexer, Sink, Verb};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NormalForm {
    /// In lower case, without comments, and with `?` for each literal and parameter. As a
    /// `statement`, it matches the statement that it came from.
    pub text: String,
    pub hash: u64,
    /// Without a matcher, a commit trigger counts its end in autocommit.
    pub writes: bool,
    pub verb: Verb,
}

/// The normal form of each statement in `sql`, empty ones aside.
pub fn normal_forms(sql: &str) -> Vec<NormalForm> {
    forms(sql, false)
}

/// The same with `in (...)`, `array[...]` and `values (...)` for lists of any length.
pub fn collapsed_forms(sql: &str) -> Vec<NormalForm> {
    forms(sql, true)
}

fn forms(sql: &str, collapses: bool) -> Vec<NormalForm> {
    let mut forms = Vec::new();
    let new_writer = || Writer {
        collapses,
        ..Writer::default()
    };
    let (mut lexer, mut writer) = (Lexer::zeroed(), new_writer());
    for byte in sql.bytes().chain([0]) {
        if lexer.push(byte, &mut writer) || byte == 0 {
            if lexer.verb() != Verb::EMPTY {
                let text = String::from_utf8_lossy(&writer.bytes).into_owned();
                let hash = match writer.prepared_from.map(|at| text.split_at(at)) {
                    Some((prefix, prepared)) => hash::of(prefix) ^ hash::of(prepared),
                    None => hash::of(&text),
                };
                let verb = writer.prepared_from.map_or(lexer.verb(), |_| Verb::OTHER);
                forms.push(NormalForm {
                    hash,
                    text,
                    writes: verb.writes(),
                    verb,
                });
            }
            (lexer, writer) = (Lexer::zeroed(), new_writer());
        }
    }
    forms
}

#[derive(Default)]
struct Writer {
    bytes: Vec<u8>,
    marked: usize,
    prepared_from: Option<usize>,
    collapses: bool,
    list: usize,
}

impl Sink for Writer {
    fn push(&mut self, byte: u8) {
        self.bytes.push(byte);
    }

    fn mark(&mut self) {
        self.marked = self.bytes.len();
    }

    fn rewind(&mut self) {
        self.bytes.truncate(self.marked);
    }

    fn begin_prepared(&mut self) {
        self.push(b' ');
        self.prepared_from = Some(self.bytes.len());
    }

    fn begin_list(&mut self) {
        self.list = self.bytes.len();
    }

    fn collapse_list(&mut self, closing: u8) {
        if self.collapses {
            self.bytes.truncate(self.list);
            self.bytes.extend(ELLIPSIS);
            self.push(closing);
        }
    }
}
