//! The cgroup v2 hierarchy.

use std::fmt;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};

#[derive(Clone, Debug)]
pub struct Hierarchy {
    mount: PathBuf,
    namespace_root: PathBuf,
}

/// A cgroup made again under the same name has another `id`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cgroup {
    /// Its path below the mount.
    pub name: PathBuf,
    pub folder: PathBuf,
    pub id: u64,
}

impl Hierarchy {
    /// On a host that also has cgroup v1, the mount is not `/sys/fs/cgroup`.
    pub fn find() -> Result<Self> {
        let mounts = procfs::process::Process::myself()?.mountinfo()?;
        let mounts: Vec<_> = (mounts.into_iter())
            .filter(|mount| mount.fs_type == "cgroup2")
            // A later mount on /sys, as `ip netns exec` makes, hides what the table still lists.
            .filter(|mount| mount.mount_point.join("cgroup.procs").exists())
            .collect();
        let mut usable: Vec<_> = (mounts.iter())
            .filter_map(|mount| Some((levels_above(&mount.root)?, &mount.mount_point)))
            .collect();
        // A mount that was made inside the namespace shows names as its processes know them.
        usable.sort_by_key(|(levels, _)| *levels);
        let found = usable.into_iter().find_map(|(levels, mount)| {
            Some(Self {
                mount: mount.clone(),
                namespace_root: find_namespace_root(mount, levels)?,
            })
        });
        found.with_context(|| {
            let cause = match mounts.first() {
                Some(mount) => format!(
                    "{} holds only a part of cgroup v2, without the root of pgchaos's cgroup namespace",
                    mount.mount_point.display()
                ),
                None => "cgroup v2 is not mounted".into(),
            };
            format!(
                "{cause}, and pgchaos attaches to cgroups.\n\
                 Mount it: mkdir -p /mnt/cgroup2 && mount -t cgroup2 none /mnt/cgroup2\n\
                 (`ip netns exec` hides it; `nsenter --net` does not.)"
            )
        })
    }

    pub fn mount(&self) -> &Path {
        &self.mount
    }

    /// The folder of the root of pgchaos's cgroup namespace. With the mount option `nsdelegate`,
    /// pgchaos can move no process out of it.
    pub fn namespace_root(&self) -> &Path {
        &self.namespace_root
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
        let id = folder.metadata().ok().filter(fs::Metadata::is_dir)?.ino();
        Some(Cgroup { name, folder, id })
    }

    pub fn of_process(&self, pid: u32) -> Option<Cgroup> {
        self.get(&self.namespace_root.join(path_in_namespace(pid)?))
    }

    pub fn all(&self) -> Vec<Cgroup> {
        let root = self.get(Path::new("/"));
        root.iter().flat_map(Cgroup::with_descendants).collect()
    }
}

/// None if it is gone.
pub fn subfolders(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    folders.map(|entry| entry.path())
}

/// A process's cgroup, relative to the root of our cgroup namespace. Outside that it starts with `..`.
fn path_in_namespace(pid: impl fmt::Display) -> Option<String> {
    let lines = fs::read_to_string(format!("/proc/{pid}/cgroup")).ok()?;
    let path = lines.lines().find_map(|line| line.strip_prefix("0::/"));
    path.map(str::to_owned)
}

/// How far a mount's root is above that of our cgroup namespace: 2 for `/../..`. `None` if it is
/// below or beside it.
fn levels_above(root: &str) -> Option<usize> {
    let mut parts = root.split('/').filter(|part| !part.is_empty());
    parts.try_fold(0, |levels, part| (part == "..").then_some(levels + 1))
}

/// The kernel does not tell its path. It is the cgroup at that depth from which our own path leads
/// to this process.
fn find_namespace_root(mount: &Path, levels: usize) -> Option<PathBuf> {
    let mut folders = vec![mount.to_owned()];
    if levels == 0 {
        return folders.pop();
    }
    for _ in 0..levels {
        folders = folders.iter().flat_map(|it| subfolders(it)).collect();
    }
    // From outside the namespace's root, the path would lead to us from its siblings too.
    let own = path_in_namespace("self").filter(|path| !Path::new(path).starts_with(".."))?;
    let pid = std::process::id().to_string();
    folders.into_iter().find(|folder| {
        let members = fs::read_to_string(folder.join(&own).join("cgroup.procs"));
        members.is_ok_and(|members| members.lines().any(|member| member == pid))
    })
}

impl Cgroup {
    pub fn is_root(&self) -> bool {
        self.name == Path::new("/")
    }

    pub fn contains(&self, other: &Self) -> bool {
        other.name.starts_with(&self.name)
    }

    pub fn exists(&self) -> bool {
        self.folder.metadata().is_ok_and(|it| it.ino() == self.id)
    }

    /// Parents come before their children.
    pub fn with_descendants(&self) -> Vec<Self> {
        let mut found = vec![self.clone()];
        let mut next = 0;
        while let Some(parent) = found.get(next).cloned() {
            next += 1;
            found.extend(subfolders(&parent.folder).filter_map(|folder| {
                let name = parent.name.join(folder.file_name()?);
                let id = folder.metadata().ok()?.ino();
                Some(Self { name, folder, id })
            }));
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
