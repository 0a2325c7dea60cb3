//! Backends that a probe has stopped, to hold back a request that they have already decrypted.

use std::path::PathBuf;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::now;
use crate::target::Process;
use crate::target::symbols::{FileId, file_id};

/// The probe sends its signal a moment after its event.
const TIME_TO_STOP: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Pauses(Vec<Pause>);

struct Pause {
    backend: Process,
    fault: usize,
    until: Duration,
    /// The connection is gone, so the request must never run.
    terminates: bool,
}

impl Pauses {
    pub fn add(&mut self, pid: u32, fault: usize, until: Duration, terminates: bool) {
        self.0.extend(Process::get(pid).map(|backend| Pause {
            backend,
            fault,
            until,
            terminates,
        }));
    }

    pub fn next_due(&self) -> Option<Duration> {
        self.0.iter().map(|pause| pause.until).min()
    }

    /// Resumes those whose time is up, or whose fault is no longer among `active`.
    pub fn resume_due(&mut self, now: Duration, active: u32) {
        self.0
            .retain(|pause| pause.until > now && active >> pause.fault & 1 != 0);
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        let current = || {
            Process::get(self.backend.pid)
                .filter(|found| found.start_time == self.backend.start_time)
        };
        let patience = now() + TIME_TO_STOP;
        while current().is_some_and(|backend| !backend.is_stopped) && now() < patience {
            std::thread::yield_now();
        }
        if let Some(backend) = current() {
            if self.terminates {
                signal(&backend, Signal::SIGTERM);
            }
            signal(&backend, Signal::SIGCONT);
        }
    }
}

pub fn program_of(pid: u32) -> PathBuf {
    format!("/proc/{pid}/exe").into()
}

pub fn resume_all(program: FileId, postmaster: Option<u32>) {
    let is_backend = |process: &Process| {
        postmaster.is_none_or(|postmaster| process.parent == postmaster)
            && file_id(&program_of(process.pid)) == Some(program)
    };
    // Not only the stopped: SIGCONT also takes back a SIGSTOP that is still pending.
    let backends = Process::all().into_iter().filter(is_backend);
    backends.for_each(|backend| signal(&backend, Signal::SIGCONT));
}

/// It fails only if the backend has just ended.
fn signal(backend: &Process, signal: Signal) {
    let _ = kill(Pid::from_raw(backend.pid as i32), signal);
}
