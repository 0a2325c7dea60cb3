//! Follows a COPY FROM STDIN, whose data comes between its request and its reply ("COPY Operations").

use bytemuck::{Pod, Zeroable};

use super::Requests;
use crate::wire::Store;
use crate::wire::pending::Position;
use crate::wire::replies::Replies;

/// The COPYs of the latest Query or Execute.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Copies {
    /// How many have yet to get the end of their data.
    pub unfinished: u32,
    /// The rules that trip once all have.
    pub rules: u32,
}

impl Copies {
    pub const NONE: Self = Self {
        unfinished: 0,
        rules: 0,
    };
}

impl Requests {
    /// After CopyData, CopyDone or CopyFail in the extended protocol.
    #[inline(always)]
    pub(super) fn continue_copy(&mut self, replies: &Replies, store: &impl Store) {
        let batch = self.forecast.batch;
        let syncs = self.outbox.position.get().batch().wrapping_sub(batch);
        if syncs != self.syncs_in_copy {
            let more = syncs.wrapping_sub(self.syncs_in_copy);
            self.outbox
                .note_syncs_in_copy(batch, more, &replies.inbox, store);
            self.syncs_in_copy = syncs;
        }
        self.forecast.copying = (self.frame.kind == b'd').into();
        self.forecast.doomed |= u8::from(self.frame.kind == b'f');
    }

    /// After CopyDone or CopyFail in either protocol. Returns the rules that trip.
    #[inline(always)]
    pub(super) fn end_copy(&mut self, replies: &Replies) -> u32 {
        let server = replies.proof.progress.get();
        let has_answered = Position::start_of(server.batch()) == self.outbox.position.get();
        if self.frame.kind == b'f' || server.failed() || has_answered {
            self.copies = Copies::NONE;
        }
        self.copies.unfinished = self.copies.unfinished.saturating_sub(1);
        if self.copies.unfinished == 0 {
            core::mem::take(&mut self.copies.rules)
        } else {
            0
        }
    }
}
