//! What this stage does that would outlive pgchaos, and so goes in the undo journal first.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::half_open::HalfOpen;
use super::pending_resets;
use super::resets::Resets;
use super::stopped_backends::{IsKeptStopped, resume_all};
use crate::target::Process;
use crate::target::symbols::FileId;

/// A stored format: add variants, rename nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum UndoEntry {
    #[serde(rename = "half-cut")]
    HalfOpen(HalfOpen),
    /// A file of the connections that were last being cut.
    #[serde(rename = "latest-cuts")]
    PendingResets(PathBuf),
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
pub type RemoveEntry = Box<dyn FnOnce()>;

/// The undo journal, as this stage needs it.
pub trait UndoJournal {
    fn record(&self, entry: &UndoEntry) -> Result<RemoveEntry>;

    /// For a file that an entry names. It is removed with the journal.
    fn path_beside(&self, name: &str) -> PathBuf;

    /// Whether a fault on processes, of any run, keeps this one stopped.
    fn is_kept_stopped(&self, process: &Process) -> Result<bool>;
}

impl UndoEntry {
    /// Many of these are undone faster together, by [`Resets`].
    pub fn resets_connections(&self) -> bool {
        matches!(self, Self::HalfOpen(_) | Self::PendingResets(_))
    }

    pub(super) fn half_opens(&self) -> Result<Vec<HalfOpen>> {
        match self {
            Self::HalfOpen(half_open) => Ok(vec![half_open.clone()]),
            Self::PendingResets(path) => pending_resets::read(path),
            Self::StoppedBackends { .. } => Ok(Vec::new()),
        }
    }

    /// Blocks.
    pub fn undo(&self, is_kept_stopped: IsKeptStopped) -> Result<()> {
        match *self {
            Self::HalfOpen(_) | Self::PendingResets(_) => {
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
