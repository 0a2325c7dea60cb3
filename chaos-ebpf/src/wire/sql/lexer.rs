//! Splits SQL into tokens, as in the manual's "Lexical Structure", and writes their normal form.
//! It takes `standard_conforming_strings` to be on, which is the default.

use bytemuck::{Pod, Zeroable};

use super::classifier::Classifier;
use super::lists::Lists;
use super::normal::{LITERAL, Sink, WORD, is_spaced};
use super::{Verb, is_space};
use crate::wire::hash;

/// What the lexer is inside of.
mod within {
    pub const NOTHING: u8 = 0;
    pub const WORD: u8 = 1;
    pub const NUMBER: u8 = 2;
    /// A `-`, `/` or `.`, which the next byte explains.
    pub const UNDECIDED: u8 = 3;
    pub const LINE_COMMENT: u8 = 4;
    pub const BLOCK_COMMENT: u8 = 5;
    /// A string or a quoted name.
    pub const QUOTES: u8 = 6;
    /// Just after its closing quote, unless another follows.
    pub const QUOTES_END: u8 = 7;
    pub const DOLLAR_TAG: u8 = 8;
    pub const DOLLAR_QUOTES: u8 = 9;
}

const TRUE: u64 = hash::of_word("true");
const FALSE: u64 = hash::of_word("false");
const ESCAPE_PREFIX: u64 = hash::of_word("e");
const BIT_PREFIX: u64 = hash::of_word("b");
const HEX_PREFIX: u64 = hash::of_word("x");
const NATIONAL_PREFIX: u64 = hash::of_word("n");

/// All zeros at the start of a statement.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Lexer {
    pub classifier: Classifier,
    /// The hash of the word so far; inside dollar quotes, of all since the last `$`.
    word: u64,
    dollar_tag: u64,
    lists: Lists,
    parentheses: u32,
    comments: u32,
    within: u8,
    /// The byte before this one; 0 if it was the second of a pair, like `/*` or `\\`.
    previous: u8,
    /// The latest token, as [`is_spaced`] takes it, and the one before.
    token: u8,
    token_before: u8,
    quote: u8,
    backslash_escapes: u8,
    /// Whether the undecided byte touches the end of a value, as in `a-1`.
    follows_value: u8,
    /// Whether the quotes hold the name of a prepared statement or transaction.
    quotes_name: u8,
}

impl Lexer {
    /// Says whether the byte is a semicolon between statements. A zero byte ends the last token.
    #[inline(always)]
    pub fn push(&mut self, byte: u8, sink: &mut impl Sink) -> bool {
        let previous = core::mem::replace(&mut self.previous, byte);
        !self.continue_token(previous, byte, sink) && self.begin_token(previous, byte, sink)
    }

    #[inline(always)]
    pub fn verb(&self) -> Verb {
        if self.token == 0 && self.classifier.prepares == 0 {
            Verb::EMPTY
        } else {
            self.classifier.verb()
        }
    }

    /// Says whether the byte belongs to the token under way.
    #[inline(always)]
    fn continue_token(&mut self, previous: u8, byte: u8, sink: &mut impl Sink) -> bool {
        match self.within {
            within::WORD if is_letter(byte) || byte.is_ascii_digit() || byte == b'$' => {
                self.extend_word(byte, sink)
            }
            within::WORD => return self.end_word(byte, sink),
            within::NUMBER => {
                let exponent_sign = matches!(byte, b'+' | b'-') && previous | 0x20 == b'e';
                return byte.is_ascii_alphanumeric()
                    || matches!(byte, b'.' | b'_')
                    || exponent_sign;
            }
            within::UNDECIDED => return self.decide(previous, byte, sink),
            within::LINE_COMMENT => return !matches!(byte, b'\n' | b'\r'),
            within::BLOCK_COMMENT => self.continue_comment(previous, byte),
            within::QUOTES => self.continue_quotes(previous, byte, sink),
            within::QUOTES_END if byte == self.quote => {
                self.within = within::QUOTES;
                self.copy_if_name(byte, sink);
            }
            within::DOLLAR_TAG if byte == b'$' => {
                // Zero is the hash of no tag, so `$a$a$` does not close at once.
                (self.within, self.dollar_tag, self.word) = (within::DOLLAR_QUOTES, self.word, 0);
            }
            // The digits of a parameter, `$1`, go the same way, and then no `$` comes.
            within::DOLLAR_TAG if is_letter(byte) || byte.is_ascii_digit() => {
                self.word = hash::extend(self.word, byte)
            }
            within::DOLLAR_QUOTES if byte != b'$' => self.word = hash::extend(self.word, byte),
            within::DOLLAR_QUOTES if self.word == self.dollar_tag => self.within = within::NOTHING,
            within::DOLLAR_QUOTES => self.word = hash::EMPTY,
            _ => return false,
        }
        true
    }

    #[inline(always)]
    fn begin_token(&mut self, previous: u8, byte: u8, sink: &mut impl Sink) -> bool {
        self.within = within::NOTHING;
        self.word = hash::EMPTY;
        let (mut token, mut written) = (byte, byte);
        match byte {
            _ if byte == 0 || is_space(byte) => return false,
            _ if is_letter(byte) => {
                (self.within, token, written) = (within::WORD, WORD, byte.to_ascii_lowercase());
                self.word = hash::extend(hash::NO_LETTERS, written);
            }
            b';' if self.parentheses == 0 && self.classifier.open_blocks == 0 => return true,
            b'-' | b'/' | b'.' => {
                self.within = within::UNDECIDED;
                self.follows_value = (!is_space(previous)
                    && matches!(self.token, WORD | LITERAL | b')' | b']'))
                .into();
                return false;
            }
            b'"' => {
                self.begin_quotes(byte, false);
                token = WORD;
            }
            b'\'' => {
                self.begin_quotes(byte, false);
                (token, written) = (LITERAL, LITERAL);
            }
            b'0'..=b'9' => (self.within, token, written) = (within::NUMBER, LITERAL, LITERAL),
            b'$' => (self.within, token, written) = (within::DOLLAR_TAG, LITERAL, LITERAL),
            b'(' => {
                if self.token == WORD {
                    self.classifier.push_call(self.parentheses);
                }
                self.parentheses += 1;
            }
            b')' => self.parentheses = self.parentheses.saturating_sub(1),
            _ => {}
        }
        self.write_token(token, written, sink);
        let word_before = match self.token_before {
            WORD => self.classifier.latest_word,
            _ => 0,
        };
        self.lists.push_token(token, word_before, sink);
        false
    }

    #[inline(always)]
    fn write_token(&mut self, token: u8, first_byte: u8, sink: &mut impl Sink) {
        self.token_before = core::mem::replace(&mut self.token, token);
        if is_spaced(self.token_before, token) {
            sink.push(b' ');
        }
        sink.mark();
        sink.push(first_byte);
    }

    #[inline(always)]
    fn extend_word(&mut self, byte: u8, sink: &mut impl Sink) {
        self.word = hash::extend(self.word, byte.to_ascii_lowercase());
        sink.push(byte.to_ascii_lowercase());
    }

    /// Says whether the word was the prefix of a string that `byte` opens.
    #[inline(always)]
    fn end_word(&mut self, byte: u8, sink: &mut impl Sink) -> bool {
        self.lists.push_word(self.word);
        let is_prefix = byte == b'\''
            && matches!(
                self.word,
                ESCAPE_PREFIX | BIT_PREFIX | HEX_PREFIX | NATIONAL_PREFIX
            );
        if is_prefix || matches!(self.word, TRUE | FALSE) {
            self.token = LITERAL;
            sink.rewind();
            sink.push(LITERAL);
        } else if (self.classifier).push(self.word, self.token_before, self.parentheses) {
            self.token = 0;
            self.lists.leave();
            sink.begin_prepared();
        }
        if is_prefix {
            self.begin_quotes(byte, self.word == ESCAPE_PREFIX);
        }
        is_prefix
    }

    /// A minus sign counts as part of its number, since drivers splice negative values in so.
    #[inline(always)]
    fn decide(&mut self, first: u8, byte: u8, sink: &mut impl Sink) -> bool {
        match (first, byte) {
            (b'-', b'-') => self.within = within::LINE_COMMENT,
            (b'/', b'*') => {
                (self.within, self.comments, self.previous) = (within::BLOCK_COMMENT, 1, 0)
            }
            _ => {
                let in_number = byte.is_ascii_digit()
                    && (first == b'.' || first == b'-' && self.follows_value == 0);
                if !in_number {
                    self.write_token(first, first, sink);
                }
                return false;
            }
        }
        true
    }

    #[inline(always)]
    fn continue_comment(&mut self, previous: u8, byte: u8) {
        match (previous, byte) {
            (b'/', b'*') => (self.comments, self.previous) = (self.comments + 1, 0),
            (b'*', b'/') if self.comments > 1 => {
                (self.comments, self.previous) = (self.comments - 1, 0)
            }
            (b'*', b'/') => (self.within, self.previous) = (within::NOTHING, b' '),
            _ => {}
        }
    }

    #[inline(always)]
    fn begin_quotes(&mut self, quote: u8, backslash_escapes: bool) {
        (self.within, self.quote) = (within::QUOTES, quote);
        self.backslash_escapes = backslash_escapes.into();
        self.quotes_name = self.classifier.push_quote(quote).into();
    }

    #[inline(always)]
    fn continue_quotes(&mut self, previous: u8, byte: u8, sink: &mut impl Sink) {
        if previous == b'\\' && self.backslash_escapes != 0 {
            self.previous = 0;
        } else if byte == self.quote {
            self.within = within::QUOTES_END;
        } else if self.quotes_name != 0 {
            self.classifier.extend_name(byte);
        }
        self.copy_if_name(byte, sink);
    }

    #[inline(always)]
    fn copy_if_name(&self, byte: u8, sink: &mut impl Sink) {
        if self.quote == b'"' && byte != 0 {
            sink.push(byte);
        }
    }
}

/// Every byte of a character beyond ASCII counts as a letter.
#[inline(always)]
fn is_letter(byte: u8) -> bool {
    byte.is_ascii_alphabetic() || byte == b'_' || byte >= 0x80
}
