//! A network namespace, in which pgchaos can open sockets.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::sched::{CloneFlags, setns};

#[derive(Debug)]
pub struct Namespace {
    file: File,
    inode: u64,
}

impl Namespace {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        Ok(Self {
            inode: file.metadata()?.ino(),
            file,
        })
    }

    pub fn of_process(pid: u32) -> io::Result<Self> {
        Self::open(Path::new(&format!("/proc/{pid}/ns/net")))
    }

    /// A thread may be in another namespace than its process.
    pub fn of_threads(pid: u32) -> impl Iterator<Item = Self> {
        let threads = std::fs::read_dir(format!("/proc/{pid}/task"))
            .into_iter()
            .flatten();
        threads.filter_map(|thread| Self::open(&thread.ok()?.path().join("ns/net")).ok())
    }

    /// Those that a process is in, and those that `ip netns` and Docker keep by a mount.
    pub fn all() -> Vec<Self> {
        let list = |folder| {
            std::fs::read_dir(folder)
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.path())
        };
        let paths = list("/proc")
            .map(|process| process.join("ns/net"))
            .chain(list("/run/netns"))
            .chain(list("/run/docker/netns"));
        let by_inode: std::collections::BTreeMap<_, _> = paths
            .filter_map(|path| Some((path.metadata().ok()?.ino(), path)))
            .collect();
        by_inode
            .values()
            .filter_map(|path| Self::open(path).ok())
            .collect()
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
            let visit = scope.spawn(|| {
                setns(&self.file, CloneFlags::CLONE_NEWNET)?;
                make()
            });
            visit
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}
