//! What one run of bytes meant.

use bytemuck::{Pod, Zeroable};

use super::Tables;

/// The moments that a rule can wait for. The first three are in requests, the rest in replies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum When {
    /// The end of a CancelRequest.
    Cancel,
    /// The end of a Query or an Execute. Held, it is `before-statement`; let go, `in-flight`.
    BeforeStatement,
    /// The end of the Query, Execute or Sync that would commit.
    BeforeCommit,
    /// The end of a CommandComplete or a PortalSuspended.
    AfterStatement,
    /// The end of the proof of a commit.
    AfterCommit,
    /// The end of ReadyForQuery `T`.
    InTransaction,
    /// The end of ReadyForQuery `I`, with no further request under way.
    Idle,
}

impl When {
    pub const COUNT: usize = 7;
    pub const ALL: [Self; Self::COUNT] = [
        Self::Cancel,
        Self::BeforeStatement,
        Self::BeforeCommit,
        Self::AfterStatement,
        Self::AfterCommit,
        Self::InTransaction,
        Self::Idle,
    ];
}

#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Flags(pub u16);

impl Flags {
    /// The segment lies beyond bytes not yet seen, and was not read. Drop it: TCP sends it again.
    pub const GAP: Self = Self(1 << 0);
    /// A ReadyForQuery ended here.
    pub const READY: Self = Self(1 << 1);
    /// The connection's packets are TLS.
    pub const TLS: Self = Self(1 << 2);
    /// The connection's packets are encrypted with GSSAPI.
    pub const GSS: Self = Self(1 << 3);
    /// The connection did not open as Postgres does, and is not read.
    pub const FOREIGN: Self = Self(1 << 4);
    /// A statement was executed whose text was never seen, or has been forgotten.
    pub const BLIND: Self = Self(1 << 5);
    /// The parser had its place and lost it, here. It looks for it again by itself.
    pub const LOST: Self = Self(1 << 6);
    /// The bytes went by unread, as the parser has yet to find its place.
    pub const SEEKING: Self = Self(1 << 7);
    /// The request would commit something, whether or not a rule cares.
    pub const WOULD_COMMIT: Self = Self(1 << 8);
    /// The request would trip a rule if it were known to be outside a transaction.
    pub const STATUS_UNKNOWN: Self = Self(1 << 9);
    /// An autocommit query called a function, and a rule waits for the commit of any write.
    pub const MAY_WRITE: Self = Self(1 << 10);
    /// COMMIT PREPARED named a transaction whose statements were not seen, and a rule has a matcher.
    pub const UNSEEN_TRANSACTION: Self = Self(1 << 11);
    /// Set by the hooks: a rule tripped before the connection was known to be the target's.
    pub const UNDECIDED: Self = Self(1 << 12);

    /// Those that say that a rule may have missed a match.
    pub const MISSES: Self = Self(
        Self::BLIND.0
            | Self::LOST.0
            | Self::SEEKING.0
            | Self::STATUS_UNKNOWN.0
            | Self::MAY_WRITE.0
            | Self::UNSEEN_TRANSACTION.0
            | Self::UNDECIDED.0,
    );

    #[inline(always)]
    pub fn has(self, any_of: Self) -> bool {
        self.0 & any_of.0 != 0
    }
}

impl core::ops::BitOr for Flags {
    type Output = Self;

    #[inline(always)]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl core::ops::BitOrAssign for Flags {
    #[inline(always)]
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Outcome {
    /// The rules that tripped, each at the moment that it waits for; [`Tables::waiting_for`]
    /// tells them apart.
    pub tripped: u32,
    pub flags: Flags,
    padding: u16,
}

impl Outcome {
    pub const NOTHING: Self = Self {
        tripped: 0,
        flags: Flags(0),
        padding: 0,
    };

    #[inline(always)]
    pub fn with(mut self, flags: Flags) -> Self {
        self.flags |= flags;
        self
    }
}

impl Tables {
    #[inline(always)]
    pub fn waiting_for(&self, when: When) -> u32 {
        self.waiting[when as usize]
    }
}
