//! Tells of each file that this process and its descendants open, and of nobody else's.
//!
//! The marks are on mounts, and a mount namespace of our own has copies that no other process uses.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::fd::{AsFd, AsRawFd, FromRawFd};
use std::path::Path;

use anyhow::{Context, Result, bail};
use libc::{FAN_CLOSE_WRITE, FAN_MARK_ADD, FAN_ONDIR, FAN_OPEN, fanotify_event_metadata};
use nix::NixPath;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sched::{CloneFlags, unshare};

/// File systems that hold no programs, or that a look would mount.
const UNWATCHED: &str = "autofs binfmt_misc bpf cgroup cgroup2 configfs debugfs devpts devtmpfs \
    efivarfs fusectl hugetlbfs mqueue nsfs proc pstore securityfs selinuxfs sysfs tracefs";
/// Each takes a descriptor until it is dropped.
const EVENTS_A_READ: usize = 64;

pub struct Fanotify(File);

pub struct Access {
    pub file: File,
    pub pid: u32,
    pub has_written: bool,
}

impl Fanotify {
    /// Only what the calling thread starts from now on is seen. Whatever holds `folder` must be.
    pub fn start(folder: &Path) -> Result<Self> {
        let flags = libc::FAN_CLOEXEC | libc::FAN_NONBLOCK | libc::FAN_UNLIMITED_QUEUE;
        let opening = libc::O_RDONLY | libc::O_CLOEXEC | libc::O_NONBLOCK | libc::O_LARGEFILE;
        // SAFETY: the call takes no pointer.
        let group = unsafe { libc::fanotify_init(flags, opening.cast_unsigned()) };
        let group = Errno::result(group).context("cannot use fanotify")?;
        // SAFETY: the descriptor is new, and has no other owner.
        let group = Self(unsafe { File::from_raw_fd(group) });

        unshare(CloneFlags::CLONE_NEWNS).context("cannot make a mount namespace")?;
        for mount in procfs::process::Process::myself()?.mountinfo()? {
            if UNWATCHED.split(' ').any(|it| it == mount.fs_type) {
                continue;
            }
            // The kernel escapes spaces in that table.
            let point = mount.mount_point.to_string_lossy().replace("\\040", " ");
            let marked = point.as_str().with_nix_path(|path| {
                let (flags, events) = (
                    FAN_MARK_ADD | libc::FAN_MARK_MOUNT,
                    FAN_OPEN | FAN_CLOSE_WRITE | FAN_ONDIR,
                );
                let group = group.0.as_raw_fd();
                // SAFETY: the path is a C string that outlives the call.
                Errno::result(unsafe {
                    libc::fanotify_mark(group, flags, events, libc::AT_FDCWD, path.as_ptr())
                })
            })?;
            // Another user's FUSE mount is closed even to root.
            if marked.is_err() && folder.starts_with(&point) {
                marked.with_context(|| format!("cannot watch {point}"))?;
            }
        }
        Ok(group)
    }

    /// Spares further events for opening this file, until it is modified.
    pub fn ignore_opens(&self, file: &File) {
        let flags = FAN_MARK_ADD | libc::FAN_MARK_IGNORED_MASK;
        let (group, file) = (self.0.as_raw_fd(), file.as_raw_fd());
        // SAFETY: a null path means the descriptor itself. A failure only costs more events.
        unsafe { libc::fanotify_mark(group, flags, FAN_OPEN, file, std::ptr::null()) };
    }

    pub fn wait(&self) {
        let mut group = [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)];
        let _the_read_tells = poll(&mut group, PollTimeout::NONE);
    }

    /// `None` when no event is waiting.
    pub fn read(&self) -> Result<Option<Vec<Access>>> {
        const SIZE: usize = size_of::<fanotify_event_metadata>();
        let mut buffer = [0; SIZE * EVENTS_A_READ];
        let length = match (&self.0).read(&mut buffer) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
            Err(error) if is_gone(&error) => 0,
            length => length.context("cannot read from fanotify")?,
        };
        let mut accesses = Vec::new();
        for bytes in buffer[..length].chunks_exact(SIZE) {
            // SAFETY: the bytes are as many as the struct has, and all of its fields are integers.
            let event = unsafe {
                bytes
                    .as_ptr()
                    .cast::<fanotify_event_metadata>()
                    .read_unaligned()
            };
            if event.fd < 0 || event.event_len as usize != SIZE {
                bail!("fanotify lost events");
            }
            accesses.push(Access {
                // SAFETY: the kernel opened it for this event, and left it to us to close.
                file: unsafe { File::from_raw_fd(event.fd) },
                pid: event.pid.cast_unsigned(),
                has_written: event.mask & FAN_CLOSE_WRITE != 0,
            });
        }
        Ok(Some(accesses))
    }
}

/// The event's file could not be opened again.
fn is_gone(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ESTALE))
}
