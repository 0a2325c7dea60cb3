//! A network namespace, in which pgchaos can open sockets.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::sched::{CloneFlags, setns};
use nix::sys::statfs::NSFS_MAGIC;

use super::{Process, joined, subfolders};

#[derive(Debug)]
pub struct Namespace {
    file: File,
    inode: u64,
}

impl Namespace {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let inode = file.metadata()?.ino();
        Ok(Self { file, inode })
    }

    pub fn of_process(pid: u32) -> io::Result<Self> {
        Self::open(Path::new(&format!("/proc/{pid}/ns/net")))
    }

    pub fn inode_of(pid: u32) -> Option<u64> {
        Some(std::fs::metadata(format!("/proc/{pid}/ns/net")).ok()?.ino())
    }

    /// A thread may be in another namespace than its process.
    pub fn of_threads(pid: u32) -> impl Iterator<Item = Self> {
        let threads = subfolders(Path::new(&format!("/proc/{pid}/task")));
        threads.filter_map(|thread| Self::open(&thread.join("ns/net")).ok())
    }

    /// Those that a process is in, and those that `ip netns` and Docker keep by a mount.
    pub fn all() -> Vec<Self> {
        let paths = Self::paths().unwrap_or_default().into_iter();
        let with_inode = |path: PathBuf| Some((path.metadata().ok()?.ino(), path));
        let paths = BTreeMap::from_iter(paths.filter_map(with_inode)).into_values();
        paths.filter_map(|path| Self::open(&path).ok()).collect()
    }

    /// `None` only if no process is in it any more, and no mount keeps it.
    pub fn find(inode: u64) -> io::Result<Option<Self>> {
        for path in Self::paths()? {
            match Process::unless_gone(Self::open(&path)) {
                Ok(Some(namespace)) if namespace.inode == inode => return Ok(Some(namespace)),
                // The kernel also says this of a process that has just been reaped.
                Err(error) if error.kind() != io::ErrorKind::PermissionDenied => return Err(error),
                _ => {}
            }
        }
        Ok(None)
    }

    fn paths() -> io::Result<Vec<PathBuf>> {
        let of_process = |pid| PathBuf::from(format!("/proc/{pid}/ns/net"));
        let mut paths = Vec::from_iter(Process::all_pids()?.into_iter().map(of_process));
        for folder in ["/run/netns", "/run/docker/netns"] {
            let entries = match std::fs::read_dir(folder) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                // Only root may list Docker's, and `ps` needs no root.
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => continue,
                entries => entries?,
            };
            for entry in entries {
                let path = entry?.path();
                // Docker unmounts a stopped container's namespace, and removes the file later.
                let file_system = nix::sys::statfs::statfs(&path);
                if !file_system.is_ok_and(|it| it.filesystem_type() != NSFS_MAGIC) {
                    paths.push(path);
                }
            }
        }
        Ok(paths)
    }

    pub fn inode(&self) -> u64 {
        self.inode
    }

    /// A socket stays in the namespace that it was made in, so `make` need only open it.
    pub fn enter<T: Send>(&self, make: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
        if Path::new("/proc/thread-self/ns/net").metadata()?.ino() == self.inode {
            return make();
        }
        // A thread of its own cannot fail to come back.
        std::thread::scope(|scope| {
            joined(scope.spawn(|| {
                setns(&self.file, CloneFlags::CLONE_NEWNET)?;
                make()
            }))
        })
    }
}
