//! Tells a statement's [`Verb`] from its keywords.

use bytemuck::{Pod, Zeroable};

use super::Verb;
use crate::wire::Name;
use crate::wire::hash::{self, of_word};

macro_rules! keywords {
    ($($name:ident = $word:literal,)*) => { $(const $name: u64 = of_word($word);)* };
}

keywords! {
    ABORT = "abort", AND = "and", AS = "as", ATOMIC = "atomic", BEGIN = "begin", CALL = "call",
    CASE = "case", CHAIN = "chain", COMMIT = "commit", COPY = "copy", CREATE = "create",
    DELETE = "delete", DO = "do", END = "end", EXECUTE = "execute", FROM = "from",
    INSERT = "insert", MATERIALIZED = "materialized", MERGE = "merge", PREPARE = "prepare",
    PREPARED = "prepared", RECURSIVE = "recursive", ROLLBACK = "rollback", SELECT = "select",
    START = "start", STDIN = "stdin", TO = "to", TRANSACTION = "transaction",
    TRUNCATE = "truncate", UPDATE = "update", VALUES = "values", WITH = "with",
}

macro_rules! is_one_of {
    ($word:expr; $($known:literal)*) => { $($word == const { of_word($known) })||* };
}

/// Whether a parenthesis after this word is syntax, or calls a common function that stores nothing.
#[inline(always)]
fn is_harmless(word: u64) -> bool {
    is_one_of!(word;
        "all" "and" "any" "array" "as" "by" "cast" "coalesce" "count" "current_database"
        "current_schema" "current_setting" "else" "exists" "extract" "filter" "from" "greatest" "in"
        "join" "lateral" "least" "lower" "materialized" "max" "min" "not" "now" "nullif" "on" "or"
        "over" "pg_sleep" "select" "set_config" "sum" "then" "to_regclass" "union" "unnest" "using"
        "values" "version" "when" "where")
}

/// All zeros at the start of a statement.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Classifier {
    /// The latest word outside parentheses, and the latest at any depth.
    previous_word: u64,
    pub latest_word: u64,
    /// What PREPARE, EXECUTE, PREPARE TRANSACTION or COMMIT PREPARED names.
    pub name: Name,
    verb: Verb,
    /// The ENDs due in a function's BEGIN ATOMIC body, whose semicolons separate nothing.
    pub open_blocks: u32,
    /// It is a PREPARE, and `verb` is that of the statement after its AS.
    pub prepares: u32,
    calls: u32,
}

impl Classifier {
    /// Takes the hash of each word, the token before it and how many parentheses are open. Says
    /// whether it is the AS of a PREPARE.
    #[inline(always)]
    pub fn push(&mut self, word: u64, token_before: u8, depth: u32) -> bool {
        self.latest_word = word;
        if depth != 0 {
            if depth == 1 && matches!(self.verb, Verb::WITH | Verb::COPY) {
                self.push_nested(word, token_before);
            }
            return false;
        }
        let previous = core::mem::replace(&mut self.previous_word, word);
        // The words that write are not reserved, so a common table expression may be named for one.
        let is_name = token_before == b',' || matches!(previous, WITH | RECURSIVE);
        self.verb = match (self.verb, word) {
            (Verb::SELECT | Verb::WRITE | Verb::OTHER, _) => return false,
            (Verb::UNKNOWN, _) if token_before != 0 => Verb::OTHER,
            (Verb::UNKNOWN, _) => first(word),
            (Verb::COMMIT, CHAIN) if previous == AND => Verb::COMMIT_AND_CHAIN,
            (Verb::COMMIT, PREPARED) => Verb::COMMIT_PREPARED,
            (Verb::ROLLBACK, CHAIN) if previous == AND => Verb::ROLLBACK_AND_CHAIN,
            (Verb::ROLLBACK, TO) => Verb::ROLLBACK_TO,
            (Verb::BARE_PREPARE, TRANSACTION) => self.named(word, Verb::PREPARE_TRANSACTION),
            (Verb::BARE_PREPARE, _) => self.named(word, Verb::NAMED_PREPARE),
            (Verb::BARE_EXECUTE, _) => self.named(word, Verb::EXECUTE),
            (Verb::NAMED_PREPARE | Verb::PREPARE_TRANSACTION, AS) if self.prepares == 0 => {
                (self.verb, self.prepares) = (Verb::UNKNOWN, 1);
                return true;
            }
            (Verb::COPY, FROM) => Verb::COPY_FROM,
            (Verb::COPY_FROM, STDIN) if previous == FROM => Verb::COPY_IN,
            (Verb::WITH, _) if writes(word) && !is_name => Verb::WRITE,
            (Verb::WITH, SELECT) => Verb::SELECT,
            (Verb::CREATE, _) => self.count_blocks(previous, word),
            _ => return false,
        };
        false
    }

    /// In `with a as (insert …)` or `copy (insert …)`. The write may follow a WITH of its own.
    #[inline(always)]
    fn push_nested(&mut self, word: u64, token_before: u8) {
        if matches!(token_before, b'(' | b')')
            && matches!(self.previous_word, AS | MATERIALIZED | COPY)
            && writes(word)
        {
            self.verb = Verb::WRITE;
        }
    }

    /// Takes an opening parenthesis that follows a word or a quoted name.
    #[inline(always)]
    pub fn push_call(&mut self, depth: u32) {
        // Outside parentheses, a WITH has only lists of columns.
        if self.calls == 0 && (self.verb == Verb::SELECT || self.verb == Verb::WITH && depth != 0) {
            self.calls = (!is_harmless(self.latest_word)).into();
        }
    }

    /// Takes an opening quote, and says whether what it quotes is to go to [`Self::extend_name`].
    #[inline(always)]
    pub fn push_quote(&mut self, quote: u8) -> bool {
        self.latest_word = 0;
        let verb = match self.verb {
            Verb::BARE_PREPARE if quote == b'"' => Verb::NAMED_PREPARE,
            Verb::BARE_EXECUTE if quote == b'"' => Verb::EXECUTE,
            verb if verb.is_two_phase() => verb,
            _ => return false,
        };
        self.verb = self.named(hash::NO_LETTERS, verb);
        true
    }

    #[inline(always)]
    pub fn extend_name(&mut self, byte: u8) {
        self.name = hash::extend(self.name, byte);
    }

    #[inline(always)]
    fn named(&mut self, name: Name, verb: Verb) -> Verb {
        self.name = name;
        verb
    }

    #[inline(always)]
    fn count_blocks(&mut self, previous: u64, word: u64) -> Verb {
        if (previous, word) == (BEGIN, ATOMIC) || self.open_blocks != 0 && word == CASE {
            self.open_blocks += 1;
        } else if self.open_blocks != 0 && word == END {
            self.open_blocks -= 1;
        }
        Verb::CREATE
    }

    #[inline(always)]
    pub fn verb(&self) -> Verb {
        match self.verb {
            verb if !verb.is_open() => verb,
            Verb::COPY_FROM => Verb::WRITE,
            _ if self.calls != 0 => Verb::CALLS_FUNCTION,
            _ => Verb::OTHER,
        }
    }
}

#[inline(always)]
fn writes(word: u64) -> bool {
    matches!(word, INSERT | UPDATE | DELETE | MERGE)
}

#[inline(always)]
fn first(word: u64) -> Verb {
    match word {
        SELECT | VALUES => Verb::SELECT,
        INSERT | UPDATE | DELETE | MERGE | TRUNCATE | CALL | DO => Verb::WRITE,
        BEGIN | START => Verb::BEGIN,
        COMMIT | END => Verb::COMMIT,
        ROLLBACK | ABORT => Verb::ROLLBACK,
        WITH => Verb::WITH,
        COPY => Verb::COPY,
        PREPARE => Verb::BARE_PREPARE,
        EXECUTE => Verb::BARE_EXECUTE,
        CREATE => Verb::CREATE,
        _ => Verb::OTHER,
    }
}
