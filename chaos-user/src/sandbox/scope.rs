//! What each part of the sandbox needs to start a program: where, as whom, and in which journal.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::Invoker;
use super::cgroup::Cgroup;
use super::undo::Undo;
use super::undo_journal::Journal;

#[derive(Clone)]
pub struct Scope {
    /// Holds all that the run starts.
    pub root: Cgroup,
    pub invoker: Invoker,
    pub journal: Journal,
    /// Exists once the guardian has undone the journal, after which nothing may be started.
    pub lapse_path: PathBuf,
}

impl Scope {
    pub fn make_child(&self, name: &str) -> Result<Cgroup> {
        self.ensure_not_lapsed()?;
        let cgroup = self.root.child(name);
        self.journal.record(Undo::Cgroup(cgroup.clone()))?;
        cgroup.create()?;
        Ok(cgroup)
    }

    pub fn ensure_not_lapsed(&self) -> Result<()> {
        ensure!(
            !self.lapse_path.exists(),
            "pgchaos stood still for too long, so its guardian ended the run"
        );
        Ok(())
    }
}
