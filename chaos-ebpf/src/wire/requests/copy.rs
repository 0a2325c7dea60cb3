//! Follows a COPY FROM STDIN, whose data comes between its request and its reply ("COPY Operations").

use bytemuck::{Pod, Zeroable};

use crate::wire::commit_in_reply::Progress;
use crate::wire::pending::Position;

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

    /// After CopyDone, or CopyFail if it `failed`, in either protocol. Returns the rules that trip.
    #[inline(always)]
    pub fn end(&mut self, failed: bool, server: Progress, sending: Position) -> u32 {
        let has_answered = Position::start_of(server.batch()) == sending;
        if failed || server.failed() || has_answered {
            *self = Self::NONE;
        }
        self.unfinished = self.unfinished.saturating_sub(1);
        if self.unfinished == 0 {
            core::mem::take(&mut self.rules)
        } else {
            0
        }
    }
}
