//! The verdicts, which are part of the stored formats, and the exit codes.

use crate::experiment::words::words;

/// The exit codes that stand for no verdict.
pub const BAD_INPUT: u8 = 2;
pub const HOST_FAILED: u8 = 5;

words! {
    pub enum Verdict { Held = "held", Failed = "failed", Aborted = "aborted", Inconclusive = "inconclusive" }
}

impl Verdict {
    pub fn exit(self) -> u8 {
        match self {
            Self::Held => 0,
            Self::Failed => 1,
            Self::Aborted => 3,
            Self::Inconclusive => 4,
        }
    }

    /// An abort outranks a finding, since the run was cut short; a finding outranks a doubt, since
    /// what was seen was seen. A failure of the host is a doubt, and decides the exit code.
    pub fn weigh(grounds: Grounds) -> (Self, u8) {
        let verdict = if grounds.abort {
            Self::Aborted
        } else if grounds.finding {
            Self::Failed
        } else if grounds.doubt || grounds.failure {
            Self::Inconclusive
        } else {
            Self::Held
        };
        match grounds.failure {
            true => (verdict, HOST_FAILED),
            false => (verdict, verdict.exit()),
        }
    }
}

/// Which of these a run, or a map of runs, has.
#[derive(Clone, Copy)]
pub struct Grounds {
    pub abort: bool,
    pub finding: bool,
    pub doubt: bool,
    pub failure: bool,
}
