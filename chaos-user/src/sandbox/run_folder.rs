//! A run's folder under the runtime directory. A shared lock on it shows that the run is alive.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use nix::unistd::Uid;

use super::cgroup::{Cgroup, is_gone};
use super::undo::Undo;
use super::undo_journal::{Journal, Ownership};

pub struct RunFolder {
    path: PathBuf,
    lock: Option<File>,
}

/// Where every run's folder is.
pub fn runs_path() -> PathBuf {
    let runtime = std::env::var_os("PGCHAOS_RUNTIME_DIR").filter(|path| !path.is_empty());
    PathBuf::from(runtime.unwrap_or("/run/pgchaos".into())).join("runs")
}

/// The folder that holds every run's, made if it is missing.
pub fn runs_folder() -> Result<PathBuf> {
    let runs = std::path::absolute(runs_path())?;
    let runtime = runs.parent().unwrap_or(&runs);
    let make = |path, mode| DirBuilder::new().recursive(true).mode(mode).create(path);
    make(runtime, 0o755).and_then(|()| make(&runs, 0o700)).with_context(|| {
        format!(
            "cannot make {}; run pgchaos with sudo, or name another folder in PGCHAOS_RUNTIME_DIR",
            runs.display()
        )
    })?;
    ensure_private(&runs, &fs::symlink_metadata(&runs)?)?;
    Ok(runs)
}

/// A journal tells root what to run and remove, so nobody else may have had a hand in it.
fn ensure_private(path: &Path, found: &fs::Metadata) -> Result<()> {
    ensure!(
        found.is_dir() && found.uid() == Uid::effective().as_raw() && found.mode() & 0o022 == 0,
        "{} is not a folder that only root can write to; remove it, or name another in \
         PGCHAOS_RUNTIME_DIR",
        path.display()
    );
    Ok(())
}

impl RunFolder {
    pub fn create(path: &Path) -> Result<Self> {
        // Until it is locked, another run's clean-up may take the new folder for a dead run's.
        loop {
            if let Err(error) = DirBuilder::new().mode(0o700).create(path) {
                let is_taken = error.kind() == ErrorKind::AlreadyExists;
                let cause = if is_taken { "; another run has it" } else { "" };
                bail!("cannot make {}: {error}{cause}", path.display());
            }
            if let Some(folder) = Self::join(path)? {
                return Ok(folder);
            }
        }
    }

    /// Keeps the run alive. `None` when it has been cleaned up.
    pub fn join(path: &Path) -> Result<Option<Self>> {
        Self::lock(path, |folder| {
            folder.lock_shared().map_err(TryLockError::Error)
        })
    }

    /// As [`Self::join`], for one who has the journal open and needs no folder to undo it.
    pub fn join_if_there(path: &Path) -> Result<Self> {
        let (joined, path) = (Self::join(path)?, path.to_owned());
        Ok(joined.unwrap_or(Self { path, lock: None }))
    }

    /// `None` while pgchaos or its guardian lives, or when another clean-up was first.
    pub fn claim_if_dead(path: &Path) -> Result<Option<Self>> {
        Self::lock(path, File::try_lock)
    }

    fn lock(path: &Path, how: fn(&File) -> Result<(), TryLockError>) -> Result<Option<Self>> {
        let lock = match File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            opened => opened.with_context(|| format!("cannot open {}", path.display()))?,
        };
        ensure_private(path, &lock.metadata()?)?;
        match how(&lock) {
            Err(TryLockError::WouldBlock) => return Ok(None),
            locked => locked.with_context(|| format!("cannot lock {}", path.display()))?,
        }
        let (path, lock) = (path.to_owned(), Some(lock));
        let folder = Self { path, lock };
        Ok(folder.is_in_place()?.then_some(folder))
    }

    /// False once it is removed, even if another run has made one of the same name.
    fn is_in_place(&self) -> Result<bool> {
        let locked = self.lock.as_ref().map(File::metadata).transpose()?;
        Ok(locked.is_some() && locked.map(|it| it.ino()) == inode_of(&self.path)?)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn journal_path(&self) -> PathBuf {
        self.path.join("journal")
    }

    /// The guardian makes this when the heartbeat stops, and lists in it what it could not undo.
    pub fn lapse_path(&self) -> PathBuf {
        self.path.join("lapsed")
    }

    /// Removes the run's cgroup and then the folder, unless an entry is left for the next start to retry.
    /// The caller must not be inside that cgroup.
    pub fn retire(&self, journal: &Journal) -> Result<()> {
        let contents = journal.read()?;
        if let Some(cgroup) = contents.cgroup {
            retire_cgroup(&cgroup, contents.ownership)?;
        }
        if contents.pending.is_empty() {
            self.remove()?;
        }
        Ok(())
    }

    pub fn remove(&self) -> Result<()> {
        match self.is_in_place()? {
            true => Undo::Folder(self.path.clone()).perform(),
            false => Ok(()),
        }
    }
}

fn retire_cgroup(cgroup: &Cgroup, ownership: Ownership) -> Result<()> {
    let is_own = match ownership {
        Ownership::Assumed => true,
        Ownership::Pending => false,
        Ownership::Inode(inode) => inode_of(cgroup.path())? == Some(inode),
    };
    if is_own {
        return cgroup.destroy();
    }
    // If this run made it after all, it is bare. Another run's holds that run's guardian.
    match fs::remove_dir(cgroup.path()) {
        Err(error) if is_gone(&error) => Ok(()),
        Err(error) if matches!(error.raw_os_error(), Some(libc::EBUSY | libc::ENOTEMPTY)) => Ok(()),
        outcome => outcome.with_context(|| format!("cannot remove the cgroup {cgroup}")),
    }
}

fn inode_of(path: &Path) -> Result<Option<u64>> {
    match path.metadata() {
        Ok(found) => Ok(Some(found.ino())),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error).with_context(|| format!("cannot look at {}", path.display())),
    }
}
