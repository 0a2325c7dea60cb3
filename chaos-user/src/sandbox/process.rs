//! A process, named so that another with the same PID is never mistaken for it.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use procfs::{FromRead, process::Stat, sys::kernel::random::boot_id};
use rustix::io::Errno as Error;
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use serde::{Deserialize, Serialize};

use crate::target::Process;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessId {
    pub pid: u32,
    /// In clock ticks since boot.
    started: u64,
    boot: String,
}

/// A pidfd: it stays with its process whatever becomes of the PID.
pub struct PidFd(OwnedFd);

impl ProcessId {
    pub fn identify(pid: u32) -> Result<Self> {
        let stat = Stat::from_file(format!("/proc/{pid}/stat"));
        let stat = stat.with_context(|| format!("cannot look at process {pid}"))?;
        let (started, boot) = (stat.starttime, boot_id()?);
        Ok(Self { pid, started, boot })
    }

    /// As it was when it was found, whoever has its PID now.
    pub fn of(found: &Process) -> Result<Self> {
        let (pid, started, boot) = (found.pid, found.start_time, boot_id()?);
        Ok(Self { pid, started, boot })
    }

    /// `None` once it has exited.
    pub fn look(&self) -> io::Result<Option<Process>> {
        let found = Process::try_get(self.pid)?;
        Ok(found.filter(|found| found.start_time == self.started))
    }

    /// `None` only when the process is gone.
    pub fn open(&self) -> Result<Option<PidFd>> {
        let cannot = || format!("cannot open process {}", self.pid);
        let pid = Pid::from_raw(self.pid.try_into()?).with_context(cannot)?;
        let handle = match pidfd_open(pid, PidfdFlags::empty()) {
            // The other two say that the PID is a thread's by now, or is about to be freed.
            Err(Error::SRCH | Error::INVAL | Error::NOENT) => return Ok(None),
            opened => PidFd(opened.with_context(cannot)?),
        };
        // Compared after opening, so the PID cannot change hands between the check and a signal.
        let is_same = self.look().with_context(cannot)?.is_some()
            && self.boot == boot_id().with_context(cannot)?;
        Ok(is_same.then_some(handle))
    }

    /// A process that has ended is no error.
    pub fn send(&self, signal: i32) -> Result<()> {
        self.open()?.map_or(Ok(()), |handle| handle.send(signal))
    }
}

/// A process that has just ended is no error.
pub fn send_signal(process: &Process, signal: i32) -> Result<()> {
    ProcessId::of(process)?.send(signal)
}

impl PidFd {
    /// A process that has just ended is no error.
    pub fn send(&self, signal: i32) -> Result<()> {
        let (fd, no_info) = (self.0.as_raw_fd(), std::ptr::null::<libc::siginfo_t>());
        // SAFETY: the only pointer is null, which pidfd_send_signal allows.
        let sent = unsafe { libc::syscall(libc::SYS_pidfd_send_signal, fd, signal, no_info, 0) };
        match Errno::result(sent) {
            Ok(_) | Err(Errno::ESRCH) => Ok(()),
            Err(error) => Err(error).with_context(|| format!("cannot send signal {signal}")),
        }
    }

    /// Blocks, and tells whether the process ended in time. It need not be our child.
    pub fn ends_within(&self, limit: Duration) -> bool {
        let limit = PollTimeout::try_from(limit).unwrap_or(PollTimeout::MAX);
        loop {
            match poll(&mut [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)], limit) {
                Err(Errno::EINTR) => {}
                outcome => return outcome == Ok(1),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn only_the_very_process_can_be_signalled() {
        let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let process = ProcessId::identify(child.id()).unwrap();
        let [mut earlier_holder, mut earlier_boot] = [process.clone(), process.clone()];
        earlier_holder.started -= 1;
        earlier_boot.boot = "another".into();
        assert!(earlier_holder.open().unwrap().is_none());
        assert!(earlier_boot.open().unwrap().is_none());

        let handle = process.open().unwrap().unwrap();
        assert!(!handle.ends_within(Duration::ZERO));
        handle.send(libc::SIGKILL).unwrap();
        assert!(handle.ends_within(Duration::from_secs(30)));
        assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGKILL));
        assert!(process.open().unwrap().is_none());
    }
}
