//! What each part of the sandbox needs to start a program: where, as whom, and in which journal.

use std::fs::DirBuilder;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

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

    /// A folder in `parent` that only its owner can enter, and that goes with the run.
    pub fn make_private_folder(&self, parent: &Path, label: &str) -> Result<PathBuf> {
        // Nobody can guess the name, so the journal cannot come to name a folder of theirs.
        let folder = parent.join(format!("pgchaos-{label}-{:08x}", getrandom::u32()?));
        self.journal.record(Undo::Folder(folder.clone()))?;
        let cure = "name a writable folder in TMPDIR";
        let made = DirBuilder::new().mode(0o700).create(&folder);
        made.with_context(|| format!("cannot make {}; {cure}", folder.display()))?;
        Ok(folder)
    }

    pub fn ensure_not_lapsed(&self) -> Result<()> {
        ensure!(
            !self.lapse_path.exists(),
            "pgchaos stood still for too long, so its guardian ended the run"
        );
        Ok(())
    }
}

/// Root's own TMPDIR may be closed to other users.
pub fn shared_temp_folder() -> PathBuf {
    let open_to_all = |path: &Path| path.metadata().is_ok_and(|found| found.mode() & 0o001 != 0);
    match std::env::temp_dir().canonicalize() {
        Ok(chosen) if chosen.ancestors().all(open_to_all) => chosen,
        _ => "/tmp".into(),
    }
}
