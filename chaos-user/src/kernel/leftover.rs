//! What this stage does that would outlive pgchaos, and so goes in the undo journal first.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::half_cut::HalfCut;
use super::pauses::resume_all;
use crate::target::symbols::FileId;

/// A stored format: add variants, rename nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Leftover {
    HalfCut(HalfCut),
    /// The kernel stops a backend before user space hears of it, so this covers any of them.
    StoppedBackends {
        program: FileId,
        /// Other servers may run that program, with backends that somebody else has stopped.
        #[serde(default)]
        postmaster: Option<u32>,
    },
}

/// To call once there is nothing left to undo.
pub type StrikeOff = Box<dyn FnOnce()>;

/// The undo journal, as this stage needs it.
pub trait Ledger {
    fn record(&self, leftover: &Leftover) -> Result<StrikeOff>;
}

impl Leftover {
    pub fn undo(&self) -> Result<()> {
        match self {
            Self::HalfCut(half_cut) => half_cut.finish(),
            Self::StoppedBackends {
                program,
                postmaster,
            } => {
                resume_all(*program, *postmaster);
                Ok(())
            }
        }
    }
}
