//! Tells runs that aim at the same processes of each other.
//!
//! Each keeps a list of its target's PIDs in its folder. Whoever changes its own reads the others'
//! next, so of two that meet at least one sees it, and it leaves a mark in both folders.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// Native 32-bit words, so that a read during a write still finds whole PIDs.
const LIST: &str = "pids-1";
const MARK: &str = "rival-";

pub struct ConcurrentRuns {
    folder: PathBuf,
    /// Locked for as long as pgchaos itself lives. Its folder may outlive it.
    list: Option<File>,
}

impl ConcurrentRuns {
    /// For the run whose folder this is.
    pub(super) fn beside(folder: &Path) -> Self {
        let (folder, list) = (folder.to_owned(), None);
        Self { folder, list }
    }

    /// `homes` are the target's cgroups, of which some may be another run's.
    pub fn declare(&mut self, pids: &[u32], homes: &[PathBuf]) {
        if let Err(error) = self.write(pids) {
            tracing::debug!(%error, "cannot tell other runs of the target");
        }
        let pids: HashSet<_> = pids.iter().map(|pid| pid.to_ne_bytes()).collect();
        let run_id = self.folder.file_name().unwrap_or_default();
        let run_id = run_id.to_string_lossy().into_owned();
        let others = self.folder.parent().into_iter().flat_map(names_in);
        for other in others.filter(|other| *other != run_id) {
            let folder = self.folder.with_file_name(&other);
            let cgroup = format!("/pgchaos-{other}");
            let shares_target = read_if_alive(&folder.join(LIST)).is_some_and(|list| {
                list.as_chunks().0.iter().any(|pid| pids.contains(pid))
                    || homes.iter().any(|home| home.starts_with(&cgroup))
            });
            if shares_target {
                for (folder, run) in [(&self.folder, &other), (&folder, &run_id)] {
                    let _it_may_have_just_ended = File::create(folder.join(format!("{MARK}{run}")));
                }
            }
        }
    }

    /// The runs that have shared a process with this one.
    pub fn met(&self) -> impl Iterator<Item = String> {
        names_in(&self.folder).filter_map(|name| Some(name.strip_prefix(MARK)?.to_owned()))
    }

    fn write(&mut self, pids: &[u32]) -> io::Result<()> {
        let list = match &self.list {
            Some(list) => list,
            None => {
                // Locked before it has its name, so that no reader can make us wait.
                let list = tempfile::NamedTempFile::new_in(&self.folder)?;
                list.as_file().try_lock()?;
                let list = list.persist(self.folder.join(LIST))?;
                self.list.insert(list)
            }
        };
        list.write_all_at(bytemuck::cast_slice(pids), 0)?;
        list.set_len(size_of_val(pids) as u64)
    }
}

fn read_if_alive(list: &Path) -> Option<Vec<u8>> {
    let is_alive = File::open(list).ok()?.try_lock_shared().is_err();
    fs::read(list).ok().filter(|_| is_alive)
}

fn names_in(folder: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok())
}
