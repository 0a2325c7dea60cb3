//! What a statement does to the transaction.

use bytemuck::{Pod, Zeroable};

#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Verb(u32);

impl Verb {
    /// Its text was not seen.
    pub const UNKNOWN: Self = Self(0);
    pub const EMPTY: Self = Self(1);
    pub const OTHER: Self = Self(2);
    /// A query that calls a function, which may write.
    pub const CALLS_FUNCTION: Self = Self(3);
    /// INSERT, UPDATE, DELETE or MERGE, in a WITH too; TRUNCATE, COPY from a file, CALL or DO.
    pub const WRITE: Self = Self(4);
    /// COPY FROM STDIN, which is a write too.
    pub const COPY_IN: Self = Self(5);
    pub const BEGIN: Self = Self(6);
    pub const COMMIT: Self = Self(7);
    pub const COMMIT_AND_CHAIN: Self = Self(8);
    pub const COMMIT_PREPARED: Self = Self(9);
    /// It ends a transaction, whose work a later COMMIT PREPARED commits.
    pub const PREPARE_TRANSACTION: Self = Self(10);
    pub const ROLLBACK: Self = Self(11);
    pub const ROLLBACK_AND_CHAIN: Self = Self(12);
    pub const ROLLBACK_TO: Self = Self(13);
    /// No statement, but a note in the queue of executions.
    pub const SYNCS_IN_COPY: Self = Self(14);
    /// SQL's EXECUTE, until its name has been looked up.
    pub const EXECUTE: Self = Self(15);

    // Beginnings that leave the matter open.
    pub(super) const SELECT: Self = Self(16);
    pub(super) const WITH: Self = Self(17);
    pub(super) const COPY: Self = Self(18);
    pub(super) const COPY_FROM: Self = Self(19);
    pub(super) const CREATE: Self = Self(20);
    pub(super) const BARE_EXECUTE: Self = Self(21);
    pub(super) const BARE_PREPARE: Self = Self(22);
    pub(super) const NAMED_PREPARE: Self = Self(23);

    #[inline(always)]
    pub fn writes(self) -> bool {
        matches!(self, Self::WRITE | Self::COPY_IN)
    }

    #[inline(always)]
    pub fn is_two_phase(self) -> bool {
        matches!(self, Self::PREPARE_TRANSACTION | Self::COMMIT_PREPARED)
    }

    #[inline(always)]
    pub(super) fn is_open(self) -> bool {
        self == Self::UNKNOWN || self.0 >= Self::SELECT.0
    }
}
