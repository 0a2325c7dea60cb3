//! Tells from a statement's keywords what it does to the transaction.

use bytemuck::{Pod, Zeroable};

use crate::wire::hash::of;

#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Verb(u32);

impl Verb {
    /// Its text was not seen.
    pub const UNKNOWN: Self = Self(0);
    pub const EMPTY: Self = Self(1);
    pub const OTHER: Self = Self(2);
    /// INSERT, UPDATE, DELETE or MERGE.
    pub const WRITE: Self = Self(3);
    pub const BEGIN: Self = Self(4);
    pub const COMMIT: Self = Self(5);
    pub const COMMIT_AND_CHAIN: Self = Self(6);
    /// Also PREPARE TRANSACTION, which likewise ends a transaction without committing it.
    pub const ROLLBACK: Self = Self(7);
    pub const ROLLBACK_AND_CHAIN: Self = Self(8);
    pub const ROLLBACK_TO: Self = Self(9);
    pub const COPY_IN: Self = Self(10);
    /// No statement, but a note in the queue of executions.
    pub const SYNCS_IN_COPY: Self = Self(11);

    // First words that leave the matter open.
    const WITH: Self = Self(12);
    const COPY: Self = Self(13);
    const PREPARE: Self = Self(14);
    const CREATE: Self = Self(15);
}

macro_rules! keywords {
    ($($name:ident = $word:literal,)*) => { $(const $name: u64 = of($word);)* };
}

keywords! {
    ABORT = "abort", AND = "and", ATOMIC = "atomic", BEGIN = "begin", CASE = "case",
    CHAIN = "chain", COMMIT = "commit", COPY = "copy", CREATE = "create", DELETE = "delete",
    END = "end", FROM = "from", INSERT = "insert", MERGE = "merge", PREPARE = "prepare",
    RECURSIVE = "recursive", ROLLBACK = "rollback", SELECT = "select", START = "start",
    STDIN = "stdin", TO = "to", TRANSACTION = "transaction", UPDATE = "update", WITH = "with",
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Classifier {
    previous_word: u64,
    verb: Verb,
    /// The ENDs due in a function's BEGIN ATOMIC body, whose semicolons separate nothing.
    pub open_blocks: u32,
}

impl Classifier {
    /// Takes the hash of each word outside parentheses, and the token before it.
    #[inline(always)]
    pub fn push(&mut self, word: u64, token_before: u8) {
        let previous = core::mem::replace(&mut self.previous_word, word);
        let writes = matches!(word, INSERT | UPDATE | DELETE | MERGE);
        // These four are not reserved, so a common table expression may be named for one.
        let is_name = token_before == b',' || matches!(previous, WITH | RECURSIVE);
        self.verb = match (self.verb, word) {
            (Verb::UNKNOWN, _) if token_before != 0 => Verb::OTHER,
            (Verb::UNKNOWN, _) if writes => Verb::WRITE,
            (Verb::UNKNOWN, BEGIN | START) => Verb::BEGIN,
            (Verb::UNKNOWN, COMMIT | END) => Verb::COMMIT,
            (Verb::UNKNOWN, ROLLBACK | ABORT) => Verb::ROLLBACK,
            (Verb::UNKNOWN, WITH) => Verb::WITH,
            (Verb::UNKNOWN, COPY) => Verb::COPY,
            (Verb::UNKNOWN, PREPARE) => Verb::PREPARE,
            (Verb::UNKNOWN, CREATE) => Verb::CREATE,
            (Verb::COMMIT, CHAIN) if previous == AND => Verb::COMMIT_AND_CHAIN,
            (Verb::ROLLBACK, CHAIN) if previous == AND => Verb::ROLLBACK_AND_CHAIN,
            (Verb::ROLLBACK, TO) => Verb::ROLLBACK_TO,
            (Verb::PREPARE, TRANSACTION) => Verb::ROLLBACK,
            (Verb::COPY, STDIN) if previous == FROM => Verb::COPY_IN,
            (Verb::WITH, _) if writes && !is_name => Verb::WRITE,
            (Verb::UNKNOWN | Verb::PREPARE, _) | (Verb::WITH, SELECT) => Verb::OTHER,
            (Verb::CREATE, _) => return self.count_blocks(previous, word),
            _ => return,
        };
    }

    #[inline(always)]
    fn count_blocks(&mut self, previous: u64, word: u64) {
        if (previous, word) == (BEGIN, ATOMIC) || self.open_blocks != 0 && word == CASE {
            self.open_blocks += 1;
        } else if self.open_blocks != 0 && word == END {
            self.open_blocks -= 1;
        }
    }

    #[inline(always)]
    pub fn verb(&self) -> Verb {
        if self.verb == Verb::UNKNOWN || self.verb.0 >= Verb::WITH.0 {
            Verb::OTHER
        } else {
            self.verb
        }
    }
}
