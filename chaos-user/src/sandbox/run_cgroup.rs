//! The cgroup that holds all that a run starts, and the journal that removes what is made in it.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::cgroup::Cgroup;
use super::undo::Undo;
use super::undo_journal::Journal;

#[derive(Clone)]
pub struct RunCgroup {
    pub root: Cgroup,
    pub journal: Journal,
    /// Exists once the guardian has undone the journal, after which nothing may be started.
    pub lapse_path: PathBuf,
}

impl RunCgroup {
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
