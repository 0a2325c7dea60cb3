//! What this stage does that would outlive pgchaos, and so goes in the undo journal first.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::half_cut::{self, HalfCut};
use super::latest_cuts;
use super::pauses::resume_all;
use crate::target::symbols::FileId;

/// A stored format: add variants, rename nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Leftover {
    HalfCut(HalfCut),
    /// A file of the connections that were last being cut.
    LatestCuts(PathBuf),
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

    /// For a file that an entry names. It is removed with the journal.
    fn path_beside(&self, name: &str) -> PathBuf;
}

impl Leftover {
    pub fn undo(&self) -> Result<()> {
        match self {
            Self::HalfCut(half_cut) => half_cut::finish(std::slice::from_ref(half_cut)),
            Self::LatestCuts(path) => latest_cuts::finish(path),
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
