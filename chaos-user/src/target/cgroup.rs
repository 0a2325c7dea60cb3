//! The cgroup v2 hierarchy.

use std::fmt;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};

#[derive(Clone, Debug)]
pub struct Hierarchy {
    mount: PathBuf,
}

/// A cgroup made again under the same name has another `id`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cgroup {
    /// As `/proc/PID/cgroup` gives it.
    pub name: PathBuf,
    pub folder: PathBuf,
    pub id: u64,
}

impl Hierarchy {
    /// On a host that also has cgroup v1, the mount is not `/sys/fs/cgroup`.
    pub fn find() -> Result<Self> {
        let mounts = procfs::process::Process::myself()?.mountinfo()?;
        let mount = mounts
            .into_iter()
            .filter(|mount| mount.fs_type == "cgroup2" && mount.root == "/")
            .map(|mount| mount.mount_point)
            // A later mount on /sys, as `ip netns exec` makes, hides what the table still lists.
            .find(|folder| folder.join("cgroup.procs").exists())
            .context(
                "cgroup v2 is not mounted, and pgchaos attaches to cgroups.\n\
                 Mount it: mkdir -p /mnt/cgroup2 && mount -t cgroup2 none /mnt/cgroup2\n\
                 (`ip netns exec` hides it; `nsenter --net` does not.)",
            )?;
        Ok(Self { mount })
    }

    pub fn mount(&self) -> &Path {
        &self.mount
    }

    pub fn has_controller(&self, controller: &str) -> bool {
        let all = fs::read_to_string(self.mount.join("cgroup.controllers")).unwrap_or_default();
        all.split_whitespace().any(|name| name == controller)
    }

    /// The folder of a cgroup given by its name or by its path in the file system.
    pub fn folder_of(&self, given: &Path) -> PathBuf {
        let name = given.strip_prefix(&self.mount).unwrap_or(given);
        let inside = name.components().filter(|part| *part != Component::RootDir);
        inside.fold(self.mount.clone(), |folder, part| folder.join(part))
    }

    pub fn get(&self, given: &Path) -> Option<Cgroup> {
        let folder = self.folder_of(given).canonicalize().ok()?;
        let name = Path::new("/").join(folder.strip_prefix(&self.mount).ok()?);
        let metadata = folder.metadata().ok().filter(fs::Metadata::is_dir)?;
        Some(Cgroup {
            name,
            folder,
            id: metadata.ino(),
        })
    }

    pub fn of_process(&self, pid: u32) -> Option<Cgroup> {
        let lines = fs::read_to_string(format!("/proc/{pid}/cgroup")).ok()?;
        self.get(Path::new(
            lines.lines().find_map(|line| line.strip_prefix("0::"))?,
        ))
    }

    pub fn all(&self) -> Vec<Cgroup> {
        self.get(Path::new("/"))
            .map_or_else(Vec::new, |root| root.with_descendants())
    }
}

impl Cgroup {
    pub fn is_root(&self) -> bool {
        self.name == Path::new("/")
    }

    pub fn contains(&self, other: &Self) -> bool {
        other.name.starts_with(&self.name)
    }

    pub fn exists(&self) -> bool {
        self.folder
            .metadata()
            .is_ok_and(|metadata| metadata.ino() == self.id)
    }

    /// Parents come before their children.
    pub fn with_descendants(&self) -> Vec<Self> {
        let mut found = vec![self.clone()];
        let mut next = 0;
        while let Some(parent) = found.get(next).cloned() {
            next += 1;
            for entry in fs::read_dir(&parent.folder).into_iter().flatten().flatten() {
                if entry.file_type().is_ok_and(|kind| kind.is_dir())
                    && let Ok(metadata) = entry.metadata()
                {
                    let name = parent.name.join(entry.file_name());
                    found.push(Self {
                        name,
                        folder: entry.path(),
                        id: metadata.ino(),
                    });
                }
            }
        }
        found
    }

    /// Those of its descendants too.
    pub fn pids(&self) -> Vec<u32> {
        let mut pids = Vec::new();
        for cgroup in self.with_descendants() {
            let lines = fs::read_to_string(cgroup.folder.join("cgroup.procs")).unwrap_or_default();
            pids.extend(lines.lines().filter_map(|line| line.parse::<u32>().ok()));
        }
        pids
    }
}

impl fmt::Display for Cgroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.display().fmt(f)
    }
}
