//! Starts the guardian, and shows it that pgchaos is still running.

use std::io::{ErrorKind, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::signal::Signal::{self, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU};
use nix::sys::signal::{SigHandler, signal};
use nix::unistd::setsid;

use super::guardian::{ARMED, DISARMED};
use crate::sandbox::process::ProcessId;
use crate::sandbox::undo_journal::Journal;

/// What a terminal sends, or a kill aimed at everything called pgchaos. The guardian must outlast
/// these to clear up after them.
const IGNORED: [Signal; 7] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU];

pub struct Heartbeat {
    run_folder: PathBuf,
    journal: Journal,
    guardian: Child,
    socket: UnixStream,
    pub armed: bool,
}

impl Heartbeat {
    /// Does not wait for the guardian: whatever happens meanwhile is in the journal for it to find.
    pub fn start(run_folder: &Path, journal: &Journal) -> Result<Self> {
        let (socket, far_end) = UnixStream::pair()?;
        socket.set_nonblocking(true)?;
        // Unlike the program's path, this is still the same version after an upgrade or a rebuild.
        let mut command = Command::new("/proc/self/exe");
        command
            .arg0("pgchaos")
            .arg("guardian")
            .arg(run_folder)
            .current_dir("/")
            .stdin(OwnedFd::from(far_end))
            .stdout(journal.clone_file()?)
            .stderr(Stdio::null());
        // SAFETY: the closure makes only async-signal-safe calls, and installs no handler.
        unsafe {
            command.pre_exec(|| {
                for ignored in IGNORED {
                    signal(ignored, SigHandler::SigIgn)?;
                }
                setsid()?;
                let flags = libc::CLOSE_RANGE_CLOEXEC;
                libc::syscall(libc::SYS_close_range, 3, libc::c_uint::MAX, flags);
                Ok(())
            });
        }
        let cannot = "cannot start the guardian; is /proc mounted?";
        Ok(Self {
            run_folder: run_folder.to_owned(),
            journal: journal.clone(),
            guardian: command.spawn().context(cannot)?,
            socket,
            armed: false,
        })
    }

    /// Never blocks. Each beat repeats whether we are armed, so a dropped one does no harm.
    pub fn beat(&mut self) {
        let beat = [if self.armed { ARMED } else { DISARMED }];
        match self.socket.write(&beat) {
            Err(error) if error.kind() != ErrorKind::WouldBlock => self.replace_guardian(beat),
            _ => {}
        }
    }

    /// On the lease's thread: the program is in memory, and the child enters no cgroup before its exec.
    fn replace_guardian(&mut self, beat: [u8; 1]) {
        let Ok(Some(status)) = self.guardian.try_wait() else {
            return;
        };
        tracing::warn!("the guardian ended ({status}); starting another");
        match Self::start(&self.run_folder, &self.journal) {
            Ok(fresh) => {
                (self.guardian, self.socket) = (fresh.guardian, fresh.socket);
                let _next_beat_retries = self.socket.write(&beat);
            }
            Err(error) => tracing::warn!("{error:#}"),
        }
    }

    /// Closes the socket, which tells the guardian to finish, and reaps it. Blocks.
    pub fn hang_up(&mut self, limit: Duration) {
        let _hung_up_already = self.socket.shutdown(Shutdown::Both);
        if let Ok(None) = self.guardian.try_wait() {
            let process = ProcessId::identify(self.guardian.id());
            match process.and_then(|process| process.open()) {
                Ok(Some(guardian)) => {
                    let _ended_already = guardian.send(libc::SIGCONT);
                    guardian.ends_within(limit);
                }
                Ok(None) => {}
                // It may be undoing what we could not, so it is left to end by itself.
                Err(error) => return tracing::debug!("{error:#}"),
            }
        }
        let _ended_already = self.guardian.kill();
        let _status = self.guardian.wait();
    }
}
