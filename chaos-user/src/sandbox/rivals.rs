//! Tells runs that aim at the same processes of each other.
//!
//! Each keeps a list of its target's PIDs in its folder. Whoever changes its own reads the others'
//! next, so of two that meet at least one sees it, and it leaves a mark in both folders.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::Sandbox;

/// Native 32-bit words, so that a read during a write still finds whole PIDs.
const LIST: &str = "pids-1";
const MARK: &str = "rival-";

pub struct Rivals {
    run_id: String,
    folder: PathBuf,
    /// Locked for as long as pgchaos itself lives, which is less long than its folder.
    list: Option<File>,
}

impl Sandbox {
    pub fn rivals(&self) -> Rivals {
        Rivals {
            run_id: self.run_id.clone(),
            folder: self.folder.path().to_owned(),
            list: None,
        }
    }
}

impl Rivals {
    /// `homes` are the target's cgroups, of which some may be another run's.
    pub fn declare(&mut self, pids: &[u32], homes: &[PathBuf]) {
        if let Err(error) = self.write(pids) {
            tracing::debug!(%error, "cannot tell other runs of the target");
        }
        let pids: HashSet<_> = pids.iter().map(|pid| pid.to_ne_bytes()).collect();
        let others = self.folder.parent().into_iter().flat_map(names_in);
        for other in others.filter(|other| *other != self.run_id) {
            let (folder, cgroup) = (
                self.folder.with_file_name(&other),
                format!("/pgchaos-{other}"),
            );
            let is_rival = read_if_alive(&folder.join(LIST)).is_some_and(|list| {
                list.as_chunks().0.iter().any(|pid| pids.contains(pid))
                    || homes.iter().any(|home| home.starts_with(&cgroup))
            });
            if is_rival {
                for (folder, run) in [(&self.folder, &other), (&folder, &self.run_id)] {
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
                let list = File::create(self.folder.join(LIST))?;
                list.lock()?;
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
