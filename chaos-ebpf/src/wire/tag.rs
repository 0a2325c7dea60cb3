//! The command tag of a CommandComplete, such as `INSERT 0 5`.

use bytemuck::{Pod, Zeroable};

use super::messages::pack;
use super::sql::Verb;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Tag {
    /// Its first eight bytes, the first lowest.
    head: u64,
    len: u64,
    /// Its last number.
    pub rows: u64,
}

impl Tag {
    /// One that has these first bytes, and whose number no rule needs.
    #[inline(always)]
    pub fn starting(head: u64) -> Self {
        Self {
            head,
            len: 8,
            rows: 0,
        }
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline(always)]
    pub fn push(&mut self, byte: u8) {
        if self.len < 8 {
            self.head |= u64::from(byte) << (self.len * 8);
        }
        self.len += 1;
        if byte.is_ascii_digit() {
            self.rows = self
                .rows
                .wrapping_mul(10)
                .wrapping_add((byte - b'0').into());
        } else if byte != 0 {
            self.rows = 0;
        }
    }

    #[inline(always)]
    pub fn first_byte(&self) -> u8 {
        self.head as u8
    }

    /// What the server did when it was `asked` to: a failed transaction's COMMIT is a ROLLBACK.
    #[inline(always)]
    pub fn verb(&self, asked: Verb) -> Verb {
        const COMMIT: u64 = pack(b"COMMIT");
        const INSERT: u64 = pack(b"INSERT");
        const UPDATE: u64 = pack(b"UPDATE");
        const DELETE: u64 = pack(b"DELETE");
        const MERGE: u64 = pack(b"MERGE ");
        const ROLLBACK: u64 = pack(b"ROLLBACK");
        const PREPARE_TRANSACTION: u64 = pack(b"PREPARE ");
        const TRUNCATE: u64 = pack(b"TRUNCATE");
        const CALL: u64 = pack(b"CALL");
        const DO: u64 = pack(b"DO");

        match (self.head, self.head & 0xffff_ffff_ffff) {
            (ROLLBACK, _) if asked == Verb::ROLLBACK_TO => Verb::ROLLBACK_TO,
            (PREPARE_TRANSACTION, _) if asked == Verb::PREPARE_TRANSACTION => asked,
            (ROLLBACK | PREPARE_TRANSACTION, _) => Verb::ROLLBACK,
            (_, COMMIT) if asked == Verb::COMMIT_PREPARED => asked,
            (_, COMMIT) => Verb::COMMIT,
            (TRUNCATE | CALL | DO, _) | (_, INSERT | UPDATE | DELETE | MERGE) => Verb::WRITE,
            // A write within a WITH is tagged SELECT, and a COPY alike whichever way it goes.
            _ if asked.writes() => Verb::WRITE,
            _ => Verb::OTHER,
        }
    }
}
