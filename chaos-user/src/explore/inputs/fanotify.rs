//! Tells of each file that this process and its descendants open, and of nobody else's.
//!
//! The marks are on mounts, and a mount namespace of our own has copies that no other process uses.

use std::fs::File;
use std::os::fd::AsFd;
use std::path::Path;

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::fcntl::AT_FDCWD;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sched::{CloneFlags, unshare};
use nix::sys::fanotify::{self, EventFFlags as Open, InitFlags as Init, MarkFlags, MaskFlags};

/// File systems that hold no programs, or that a look would mount.
const UNWATCHED: &str = "autofs binfmt_misc bpf cgroup cgroup2 configfs debugfs devpts devtmpfs \
    efivarfs fusectl hugetlbfs mqueue nsfs proc pstore securityfs selinuxfs sysfs tracefs";

pub struct Fanotify(fanotify::Fanotify);

pub struct Access {
    pub file: File,
    pub pid: u32,
    pub has_written: bool,
}

impl Fanotify {
    /// Only what the calling thread starts from now on is seen. Whatever holds `folder` must be.
    pub fn start(folder: &Path) -> Result<Self> {
        let flags = Init::FAN_CLOEXEC | Init::FAN_NONBLOCK | Init::FAN_UNLIMITED_QUEUE;
        let opening = Open::O_RDONLY | Open::O_CLOEXEC | Open::O_NONBLOCK | Open::O_LARGEFILE;
        let group = fanotify::Fanotify::init(flags, opening).context("cannot use fanotify")?;
        unshare(CloneFlags::CLONE_NEWNS).context("cannot make a mount namespace")?;
        for mount in procfs::process::Process::myself()?.mountinfo()? {
            if UNWATCHED.split(' ').any(|it| it == mount.fs_type) {
                continue;
            }
            // The kernel escapes spaces in that table.
            let point = mount.mount_point.to_string_lossy().replace("\\040", " ");
            let flags = MarkFlags::FAN_MARK_ADD | MarkFlags::FAN_MARK_MOUNT;
            let events = MaskFlags::FAN_OPEN | MaskFlags::FAN_CLOSE_WRITE | MaskFlags::FAN_ONDIR;
            let marked = group.mark(flags, events, AT_FDCWD, Some(point.as_str()));
            // Another user's FUSE mount is closed even to root.
            if marked.is_err() && folder.starts_with(&point) {
                marked.with_context(|| format!("cannot watch {point}"))?;
            }
        }
        Ok(Self(group))
    }

    /// Spares further events for opening this file, until it is modified.
    pub fn ignore_opens(&self, file: &File) {
        let flags = MarkFlags::FAN_MARK_ADD | MarkFlags::FAN_MARK_IGNORED_MASK;
        let _else_more_events = self.0.mark(flags, MaskFlags::FAN_OPEN, file, None::<&str>);
    }

    pub fn wait(&self) {
        let mut group = [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)];
        let _the_read_tells = poll(&mut group, PollTimeout::NONE);
    }

    /// `None` when no event is waiting.
    pub fn read(&self) -> Result<Option<Vec<Access>>> {
        let events = match self.0.read_events() {
            Err(Errno::EAGAIN) => return Ok(None),
            // The event's file could not be opened again.
            Err(Errno::ENOENT | Errno::ESTALE) => Vec::new(),
            events => events.context("cannot read from fanotify")?,
        };
        let accesses = events.into_iter().map(|event| {
            let file = event.fd().context("fanotify lost events")?;
            Ok(Access {
                file: file.try_clone_to_owned()?.into(),
                pid: event.pid().cast_unsigned(),
                has_written: event.mask().contains(MaskFlags::FAN_CLOSE_WRITE),
            })
        });
        accesses.collect::<Result<_>>().map(Some)
    }
}
