//! The things that would outlive pgchaos, and how each is taken back.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::Duration;
use std::{fmt, fs};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::cgroup::Cgroup;
use super::claims::claim::{Claim, is_kept_stopped};
use super::claims::lock::Wait;
use super::process::ProcessId;
use super::run_once::RunOnce;
use super::server_change::ServerChange;
use super::undo_journal::Journal;
use crate::kernel::{RemoveEntry, UndoEntry, UndoJournal};

const SERVER_STOP_LIMIT: Duration = Duration::from_secs(2);

/// A stored format: add variants, rename nothing.
///
/// An entry is written before its change, and after a lapse two processes may undo it at once. So
/// undoing must succeed when the change was never made, or has been undone already.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Undo {
    /// Kills what runs in a cgroup of our making, and removes it.
    Cgroup(Cgroup),
    Folder(PathBuf),
    /// Lets a postmaster release its shared memory before its cgroup is killed.
    Server(ProcessId),
    Rollback(Box<RunOnce>),
    /// Resets a connection that was left half open, or resumes a stopped backend.
    Fault(Box<UndoEntry>),
    /// Thaws, resumes, lifts a limit, or moves processes back to their own cgroup.
    Claim(Box<Claim>),
    /// As `Cgroup`, for processes whose running is a fault.
    #[serde(rename = "nuisance")]
    FaultProcess(Cgroup),
    /// A fault's `undo` command.
    #[serde(rename = "errand")]
    Command(Box<RunOnce>),
    OnServer(Box<ServerChange>),
}

impl UndoJournal for Journal {
    fn record(&self, entry: &UndoEntry) -> Result<RemoveEntry> {
        let ticket = self.record(Undo::Fault(Box::new(entry.clone())))?;
        let journal = self.clone();
        Ok(Box::new(move || journal.done(ticket)))
    }

    fn path_beside(&self, name: &str) -> PathBuf {
        self.path().with_file_name(name)
    }

    fn is_kept_stopped(&self, process: &crate::target::Process) -> Result<bool> {
        is_kept_stopped(process)
    }
}

impl Undo {
    pub(super) fn can_be_retried(&self) -> bool {
        !matches!(self, Self::Rollback(_) | Self::Command(_))
    }

    /// Whether it lifts a fault, and so must not wait for a user's command to end.
    pub(super) fn is_urgent(&self) -> bool {
        use Undo::{Claim, Fault, FaultProcess};
        matches!(self, Fault(_) | Claim(_) | FaultProcess(_))
    }

    /// The entry, if undoing it resets connections.
    pub(super) fn cuts(&self) -> Option<&UndoEntry> {
        match self {
            Self::Fault(entry) if entry.resets_connections() => Some(entry),
            _ => None,
        }
    }

    /// Blocks.
    pub(super) fn perform(&self) -> Result<()> {
        match self {
            Self::Cgroup(cgroup) | Self::FaultProcess(cgroup) => cgroup.destroy(),
            Self::Claim(claim) => claim.withdraw(Wait::Yes),
            Self::Command(command) => command.run_outside(),
            Self::OnServer(change) => change.undo(),
            Self::Folder(path) => match fs::remove_dir_all(path) {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
                outcome => outcome.with_context(|| format!("cannot remove {}", path.display())),
            },
            Self::Server(postmaster) => {
                if let Some(postmaster) = postmaster.open()? {
                    postmaster.send(libc::SIGQUIT)?;
                    // One that takes longer is ended with its cgroup.
                    postmaster.ends_within(SERVER_STOP_LIMIT);
                }
                Ok(())
            }
            Self::Rollback(command) => command.run_as_rollback(),
            Self::Fault(entry) => entry.undo(&is_kept_stopped),
        }
    }
}

/// What was done, once it has been.
impl fmt::Display for Undo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Claim(it) => write!(f, "restored {} in {}", it.setting.name(), it.cgroup),
            Self::Command(_) => f.write_str("ran a fault's undo command"),
            Self::Cgroup(cgroup) | Self::FaultProcess(cgroup) => {
                write!(f, "removed the cgroup {cgroup}")
            }
            Self::OnServer(change) => write!(f, "took {} off the server", change.name),
            Self::Folder(path) => write!(f, "removed {}", path.display()),
            Self::Server(postmaster) => write!(f, "stopped Postgres (PID {})", postmaster.pid),
            Self::Rollback(_) => f.write_str("ran the rollback command"),
            Self::Fault(_) => f.write_str("let go of what a fault was holding"),
        }
    }
}

/// A dead run's journal may be undone by a later release.
#[test]
fn each_kind_of_entry_that_a_release_wrote_is_still_read() {
    for line in include_str!("released-journal.jsonl").lines() {
        let entry = serde_json::from_str::<Undo>(line);
        assert!(entry.is_ok(), "{line}: {entry:?}");
    }
}
