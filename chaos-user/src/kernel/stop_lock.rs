//! Shows every pgchaos on the host that a run keeps a backend stopped.
//!
//! It is a lock on the backend's `/proc/PID/fd`, which only root and the server's user can open.
//! So it needs no folder that the runs agree on, and it ends with its holder.

use std::fs::File;
use std::io;

use nix::fcntl::{FcntlArg, fcntl};

use crate::target::Process;

/// Each run locks the byte whose offset is its own PID.
pub struct StopLock(File);

impl StopLock {
    /// `None` if the backend is gone.
    pub fn take(backend: u32) -> io::Result<Option<Self>> {
        let Some(file) = open(backend)? else {
            return Ok(None);
        };
        let own = range(libc::F_RDLCK, std::process::id(), 1);
        fcntl(&file, FcntlArg::F_OFD_SETLK(&own))?;
        Ok(Some(Self(file)))
    }

    /// Whether any run has the lock, other than the one whose PID is `except`.
    pub fn is_held(backend: u32, except: Option<u32>) -> io::Result<bool> {
        let Some(file) = open(backend)? else {
            return Ok(false);
        };
        let is_locked = |start, length| {
            let mut asked = range(libc::F_WRLCK, start, length);
            fcntl(&file, FcntlArg::F_OFD_GETLK(&mut asked))?;
            io::Result::Ok(i32::from(asked.l_type) != libc::F_UNLCK)
        };
        match except {
            Some(pid) => Ok(is_locked(0, pid)? || is_locked(pid + 1, TO_THE_END)?),
            None => is_locked(0, TO_THE_END),
        }
    }
}

/// Closing would not do: a child that is being forked has a copy of the descriptor.
impl Drop for StopLock {
    fn drop(&mut self) {
        let all = range(libc::F_UNLCK, 0, TO_THE_END);
        let _closing_unlocks_too = fcntl(&self.0, FcntlArg::F_OFD_SETLK(&all));
    }
}

const TO_THE_END: u32 = 0;

fn open(backend: u32) -> io::Result<Option<File>> {
    Process::unless_gone(File::open(format!("/proc/{backend}/fd")))
}

fn range(kind: i32, start: u32, length: u32) -> libc::flock {
    libc::flock {
        l_type: kind as _,
        l_whence: libc::SEEK_SET as _,
        l_start: start.into(),
        l_len: length.into(),
        l_pid: 0,
    }
}

#[test]
fn it_is_held_until_its_last_holder_lets_go_but_not_against_its_own_run() {
    let own = std::process::id();
    let is_held = |except| StopLock::is_held(own, except).unwrap();
    let [first, second] = [(); 2].map(|()| StopLock::take(own).unwrap().unwrap());
    assert!(is_held(Some(own - 1)) && is_held(Some(own + 1)) && !is_held(Some(own)));
    drop(first);
    assert!(is_held(None));
    drop(second);
    assert!(!is_held(None));
}
