//! What this stage does that would outlive pgchaos, and so goes in the undo journal first.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::half_cut::HalfCut;
use super::latest_cuts;
use super::pauses::{IsKeptStopped, resume_all};
use super::resets::Resets;
use crate::target::Process;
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
        /// The run's PID. While it is only stopped, its locks on the backends are still there.
        #[serde(default)]
        owner: Option<u32>,
    },
}

/// To call once there is nothing left to undo.
pub type StrikeOff = Box<dyn FnOnce()>;

/// The undo journal, as this stage needs it.
pub trait Ledger {
    fn record(&self, leftover: &Leftover) -> Result<StrikeOff>;

    /// For a file that an entry names. It is removed with the journal.
    fn path_beside(&self, name: &str) -> PathBuf;

    /// Whether a fault on processes, of any run, keeps this one stopped.
    fn is_kept_stopped(&self, process: &Process) -> Result<bool>;
}

impl Leftover {
    /// Many of these are undone faster together, by [`Resets`].
    pub fn resets_connections(&self) -> bool {
        matches!(self, Self::HalfCut(_) | Self::LatestCuts(_))
    }

    pub(super) fn half_cuts(&self) -> Result<Vec<HalfCut>> {
        match self {
            Self::HalfCut(half_cut) => Ok(vec![half_cut.clone()]),
            Self::LatestCuts(path) => latest_cuts::read(path),
            Self::StoppedBackends { .. } => Ok(Vec::new()),
        }
    }

    /// Blocks.
    pub fn undo(&self, is_kept_stopped: IsKeptStopped) -> Result<()> {
        match *self {
            Self::HalfCut(_) | Self::LatestCuts(_) => {
                Resets::send([self]).confirm().into_iter().collect()
            }
            Self::StoppedBackends {
                program,
                postmaster,
                owner,
            } => resume_all(program, postmaster, owner, is_kept_stopped),
        }
    }
}
