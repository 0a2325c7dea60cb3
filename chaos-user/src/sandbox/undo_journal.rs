//! The undo journal: a JSON object a line, only ever appended to.
//!
//! Nothing is synced. The journal must outlive a process, not the kernel. It is read through its
//! descriptor, and so outlives its name too.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::cgroup::Cgroup;
use super::locked;
use super::undo::Undo;
use crate::kernel::{Resets, UndoEntry};

const FORMAT: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Ticket(u64);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Line {
    /// Always the first, and written again once the cgroup is made. That cgroup holds the
    /// guardian, so it goes after every entry.
    Run {
        format: u32,
        cgroup: Cgroup,
        #[serde(default)]
        ownership: Ownership,
    },
    Entry(Ticket, Undo),
    Done(Ticket),
}

/// Whether the cgroup with the run's name is the run's own, or that of another with the same id.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Ownership {
    /// In the journal of a release that did not record it.
    #[default]
    Assumed,
    Pending,
    /// The run made the cgroup that has this inode.
    Inode(u64),
}

/// Clones write to the same journal.
#[derive(Clone)]
pub struct Journal(Arc<Shared>);

struct Shared {
    path: PathBuf,
    file: File,
    next_ticket: AtomicU64,
    /// Done, though the disk had no room to say so.
    unmarked: Mutex<Vec<Ticket>>,
}

#[derive(Default)]
pub(super) struct Contents {
    pub cgroup: Option<Cgroup>,
    pub ownership: Ownership,
    pub pending: BTreeMap<Ticket, Undo>,
}

#[derive(Default)]
pub(super) struct UndoSummary {
    pub undone: Vec<String>,
    pub failures: Vec<String>,
}

impl Journal {
    pub(super) fn create(path: &Path, cgroup: Cgroup) -> Result<Self> {
        let journal = Self::with(path, File::options().create_new(true).mode(0o600))?;
        journal.name_cgroup(cgroup, Ownership::Pending)?;
        Ok(journal)
    }

    pub(super) fn name_cgroup(&self, cgroup: Cgroup, ownership: Ownership) -> Result<()> {
        self.append(&Line::Run {
            format: FORMAT,
            cgroup,
            ownership,
        })
    }

    /// For undoing only: tickets are the creator's to give out.
    pub(super) fn reopen(path: &Path) -> Result<Self> {
        Self::with(path, &mut File::options())
    }

    fn with(path: &Path, options: &mut fs::OpenOptions) -> Result<Self> {
        let file = options.read(true).append(true).open(path);
        let cannot = || format!("cannot open the undo journal {}", path.display());
        Ok(Self::inherit(path, file.with_context(cannot)?))
    }

    /// For undoing only, from what [`Self::clone_file`] gave.
    pub(super) fn inherit(path: &Path, file: File) -> Self {
        Self(Arc::new(Shared {
            path: path.to_owned(),
            file,
            next_ticket: AtomicU64::new(1),
            unmarked: Mutex::default(),
        }))
    }

    pub(super) fn clone_file(&self) -> std::io::Result<File> {
        self.0.file.try_clone()
    }

    pub(super) fn path(&self) -> &Path {
        &self.0.path
    }

    /// Call this before making a change, and do not make it if this fails.
    pub fn record(&self, undo: Undo) -> Result<Ticket> {
        let ticket = Ticket(self.0.next_ticket.fetch_add(1, Ordering::Relaxed));
        self.append(&Line::Entry(ticket, undo))?;
        Ok(ticket)
    }

    /// The entry needs no undoing any more.
    pub fn done(&self, ticket: Ticket) {
        // Another process will undo it again, which is harmless.
        if let Err(error) = self.append(&Line::Done(ticket)) {
            tracing::debug!("{error:#}");
            locked(&self.0.unmarked).push(ticket);
        }
    }

    /// Marks an entry as done, unless undoing it failed and may be tried again.
    pub(super) fn settle(&self, ticket: Ticket, undo: &Undo, undone: Result<()>) -> Result<()> {
        if undone.is_ok() || !undo.can_be_retried() {
            self.done(ticket);
        }
        undone
    }

    fn append(&self, line: &Line) -> Result<()> {
        // One write keeps two processes' lines apart. The newline leads, so that a line cut short
        // by a kill or a full disk does not take the next one with it.
        let mut bytes = vec![b'\n'];
        serde_json::to_writer(&mut bytes, line)?;
        (&self.0.file)
            .write_all(&bytes)
            .with_context(|| format!("cannot write the undo journal {}", self.0.path.display()))
    }

    pub(super) fn read(&self) -> Result<Contents> {
        let path = self.0.path.display();
        let cannot = || format!("cannot read {path}");
        let mut bytes = vec![0; self.0.file.metadata().with_context(cannot)?.len() as usize];
        (self.0.file.read_exact_at(&mut bytes, 0)).with_context(cannot)?;
        let mut contents = Contents::default();
        for line in bytes.split(|byte| *byte == b'\n') {
            match serde_json::from_slice(line) {
                Ok(Line::Run {
                    format: FORMAT,
                    cgroup,
                    ownership,
                }) => (contents.cgroup, contents.ownership) = (Some(cgroup), ownership),
                Ok(Line::Entry(ticket, undo)) => drop(contents.pending.insert(ticket, undo)),
                Ok(Line::Done(ticket)) => drop(contents.pending.remove(&ticket)),
                // Cut short, so its change was never made.
                Err(error) if !error.is_data() => {}
                Ok(Line::Run { .. }) | Err(_) => {
                    bail!("{path} is from another version of pgchaos; run that one to clear it")
                }
            }
        }
        for ticket in locked(&self.0.unmarked).iter() {
            contents.pending.remove(ticket);
        }
        Ok(contents)
    }

    /// Leaves their entries pending, since the run may go on and stop others. Blocks.
    pub(super) fn resume_backends(&self) -> Result<()> {
        let mut entries = self.read()?.pending.into_values().filter(resumes_backends);
        entries.try_for_each(|undo| undo.perform())
    }

    /// Undoes every pending entry: faults first, and else the newest. Failures stay for a retry. Blocks.
    pub(super) fn undo_all(&self) -> Result<UndoSummary> {
        let mut outcome = UndoSummary::default();
        let mut settle = |(ticket, undo): &(Ticket, Undo), undone| {
            let settled = self.settle(*ticket, undo, undone);
            match settled {
                Ok(()) => outcome.undone.push(undo.to_string()),
                Err(error) => outcome.failures.push(format!("{error:#}")),
            }
        };
        let pending = self.read()?.pending.into_iter().rev();
        let (cuts, rest): (Vec<_>, Vec<_>) = pending.partition(|(_, undo)| undo.cuts().is_some());
        let (mut urgent, rest): (Vec<_>, Vec<_>) =
            rest.into_iter().partition(|(_, undo)| undo.is_urgent());
        // A backend that this run has a claim on is not resumed until that is withdrawn.
        urgent.sort_by_key(|(_, undo)| resumes_backends(undo));

        // The resets leave first, and no other fault waits for the servers' answers to them.
        let resets = Resets::send(cuts.iter().filter_map(|(_, undo)| undo.cuts()));
        for entry in &urgent {
            settle(entry, entry.1.perform());
        }
        for (entry, undone) in cuts.iter().zip(resets.confirm()) {
            settle(entry, undone);
        }
        // Changes to a server wait for no command. They get a second try at the end, since an agent
        // that has been stopped by then may have held a lock, or a command may start the server.
        let (mut on_server, rest): (Vec<_>, Vec<_>) =
            (rest.into_iter()).partition(|(_, undo)| matches!(undo, Undo::OnServer(_)));
        on_server.retain(|entry| entry.1.perform().map(|()| settle(entry, Ok(()))).is_err());
        for entry in rest.iter().chain(&on_server) {
            settle(entry, entry.1.perform());
        }
        Ok(outcome)
    }
}

fn resumes_backends(undo: &Undo) -> bool {
    matches!(undo, Undo::Fault(it) if matches!(**it, UndoEntry::StoppedBackends { .. }))
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;

    fn record(journal: &Journal, folder: impl Into<PathBuf>) -> Ticket {
        journal.record(Undo::Folder(folder.into())).unwrap()
    }

    fn pending(journal: &Journal) -> Vec<Ticket> {
        journal.read().unwrap().pending.into_keys().collect()
    }

    fn journal() -> (TempDir, Journal) {
        let top = tempfile::tempdir().unwrap();
        let cgroup = Cgroup::at(top.path().join("cgroup"));
        let journal = Journal::create(&top.path().join("journal"), cgroup).unwrap();
        (top, journal)
    }

    #[test]
    fn pending_entries_are_undone_newest_first_and_once() {
        let (top, journal) = journal();
        let [first, kept, last] = ["first", "kept", "last"].map(|name| top.path().join(name));
        let tickets = [&first, &kept, &last].map(|path| {
            fs::create_dir(path).unwrap();
            record(&journal, path)
        });
        journal.done(tickets[1]);

        let outcome = Journal::reopen(journal.path()).unwrap().undo_all().unwrap();
        let expected = [&last, &first].map(|path| format!("removed {}", path.display()));
        assert_eq!(outcome.undone, expected);
        assert!(kept.exists() && !first.exists() && !last.exists());
        assert!(journal.read().unwrap().pending.is_empty());
    }

    #[test]
    fn a_failure_stays_pending_and_does_not_stop_the_rest() {
        let (top, journal) = journal();
        record(&journal, top.path().join("never-made"));
        let not_a_folder = record(&journal, journal.path());
        let outcome = journal.undo_all().unwrap();
        assert_eq!((outcome.undone.len(), outcome.failures.len()), (1, 1));
        assert_eq!(pending(&journal), [not_a_folder]);
    }

    #[test]
    fn a_torn_line_spoils_no_other() {
        let (top, journal) = journal();
        write!(&journal.0.file, "\n{{\"entry\":[7,{{\"folder\":\"/t").unwrap();
        let whole = record(&journal, top.path().join("whole"));
        assert_eq!(pending(&journal), [whole]);
    }

    #[test]
    fn another_versions_journal_is_not_acted_on() {
        for line in [
            r#"{"run":{"format":2,"cgroup":"x"}}"#,
            r#"{"entry":[9,{"novelty":1}]}"#,
        ] {
            let (top, journal) = journal();
            record(&journal, top.path());
            write!(&journal.0.file, "\n{line}").unwrap();
            assert!(journal.undo_all().is_err());
            assert!(top.path().exists());
        }
    }
}
