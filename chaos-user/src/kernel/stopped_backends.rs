//! Backends that a uprobe has stopped, to hold back a request that they have read or a reply.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;
use std::{io, thread};

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::notice::Notice;
use super::now;
use super::stop_lock::StopLock;
use super::undo_entry::{RemoveEntry, UndoEntry, UndoJournal};
use crate::target::Process;
use crate::target::symbols::{FileId, file_id};

/// The uprobe sends its signal a moment after its event.
const TIME_TO_STOP: Duration = Duration::from_millis(100);
/// The most that the run's loop waits for all backends together in a second, as it renews the lease.
const WAITING_A_SECOND: Duration = Duration::from_millis(400);
/// A run locks a backend only when it hears that its uprobe has stopped it.
const TIME_TO_LOCK: Duration = Duration::from_millis(250);

/// Whether a fault on processes keeps this one stopped.
pub type IsKeptStopped<'a> = &'a dyn Fn(&Process) -> Result<bool>;

pub struct StoppedBackends {
    stops: Vec<(Stop, Process, StopLock)>,
    journal: Rc<dyn UndoJournal>,
    /// A backend may still be stopped, so its server's entry must stay in the journal.
    has_failed: bool,
    may_stop_any: bool,
    /// When the current second of waiting began, and how much of it has been spent.
    waiting: (Duration, Duration),
    /// By the postmaster whose backends may be stopped.
    journalled: HashMap<u32, RemoveEntry>,
    pub notices: Vec<Notice>,
}

/// Why a backend stays stopped, and for how long at most.
pub struct Stop {
    /// `None` if it waits for no fault's sake.
    pub fault: Option<usize>,
    pub connection: u64,
    pub until: Duration,
}

impl StoppedBackends {
    pub fn new(may_stop_any: bool, journal: Rc<dyn UndoJournal>) -> Self {
        Self {
            stops: Vec::new(),
            journal,
            has_failed: false,
            may_stop_any,
            waiting: Default::default(),
            journalled: HashMap::new(),
            notices: Vec::new(),
        }
    }

    /// Journals that this backend, or any other of its server, may have to be resumed.
    pub fn journal_server_of(&mut self, backend: u32) -> Result<()> {
        let backend = Process::try_get(backend)?;
        backend.map_or(Ok(()), |it| self.journal_server(it.parent))
    }

    pub fn journal_server(&mut self, postmaster: u32) -> Result<()> {
        if self.may_stop_any
            && let Entry::Vacant(entry) = self.journalled.entry(postmaster)
            && let Some(program) = file_id(&program_of(postmaster))
        {
            entry.insert(self.journal.record(&UndoEntry::StoppedBackends {
                program,
                postmaster: Some(postmaster),
                owner: Some(std::process::id()),
            })?);
        }
        Ok(())
    }

    /// Call it once no rule can stop a backend any more.
    pub fn unjournal(&mut self) {
        if !self.has_failed {
            (self.journalled.drain()).for_each(|(_, remove_entry)| remove_entry());
        }
    }

    /// `terminates` if the connection is about to be cut, so that the request must never run.
    pub fn add(&mut self, pid: u32, stop: Stop, terminates: bool) {
        let locked = self.lock(pid, stop);
        // The signal waits while the backend is stopped. Whoever resumes it then ends it.
        let outcome = match locked {
            Ok(Some(backend)) if terminates => {
                let stopped = self.await_stop(&backend);
                stopped.and(terminate(pid))
            }
            Err(error) if terminates => terminate(pid).and(Err(error)),
            locked => locked.map(drop),
        };
        self.note_failure(pid, outcome);
    }

    /// Gives the backend, unless it has ended.
    fn lock(&mut self, pid: u32, stop: Stop) -> Result<Option<Process>> {
        let Some((backend, lock)) = Process::try_get(pid)?.zip(StopLock::take(pid)?) else {
            return Ok(None);
        };
        self.stops.push((stop, backend.clone(), lock));
        Ok(Some(backend))
    }

    /// Those whose backends are kept stopped.
    pub fn connections(&self) -> HashSet<u64> {
        self.stops.iter().map(|(it, ..)| it.connection).collect()
    }

    /// Has the next [`Self::resume_due`] end this connection's stops for the faults that `ends` picks.
    pub fn end_holds(&mut self, connection: u64, ends: impl Fn(Option<usize>) -> bool) {
        let stops = self.stops.iter_mut().map(|(stop, ..)| stop);
        let own = stops.filter(|it| it.connection == connection && ends(it.fault));
        own.for_each(|it| it.until = Duration::ZERO);
    }

    pub fn next_due(&self) -> Option<Duration> {
        let ends = self.stops.iter().map(|(stop, ..)| stop.until);
        ends.filter(|&it| it != Duration::MAX).min()
    }

    /// Resumes those whose time is up, or whose fault is no longer among `active`.
    pub fn resume_due(&mut self, now: Duration, active: u32) {
        let is_due = |(stop, ..): &mut (Stop, _, _)| {
            stop.until <= now || stop.fault.is_some_and(|fault| active >> fault & 1 == 0)
        };
        for (_, backend, lock) in Vec::from_iter(self.stops.extract_if(.., is_due)) {
            let resumed = self.resume(&backend, lock);
            self.note_failure(backend.pid, resumed);
        }
    }

    /// Resumes every one, and any of `unheard` that has stopped though its event was not read.
    pub fn resume_all(&mut self, unheard: Vec<u32>) {
        self.resume_due(Duration::MAX, 0);
        for pid in unheard {
            let resume = || match Process::try_get(pid)? {
                Some(backend) if is_stopped(&backend)? => {
                    resume_unless_held(&backend, None, &|it| self.journal.is_kept_stopped(it))
                }
                _ => Ok(()),
            };
            let resumed = resume();
            self.note_failure(pid, resumed);
        }
    }

    fn resume(&mut self, backend: &Process, lock: StopLock) -> Result<()> {
        self.await_stop(backend)?;
        drop(lock);
        resume_unless_held(backend, None, &|it| self.journal.is_kept_stopped(it))
    }

    fn await_stop(&mut self, backend: &Process) -> Result<()> {
        let began = now();
        if began > self.waiting.0 + Duration::from_secs(1) {
            self.waiting = (began, Duration::ZERO);
        }
        let spent = self.waiting.1;
        let limit = TIME_TO_STOP.min(WAITING_A_SECOND.saturating_sub(spent));
        while !is_stopped(backend)? && backend.refreshed()?.is_some() {
            if now() > began + limit {
                // After a shorter wait its signal may yet come, and then the journal must resume it.
                self.has_failed |= limit < TIME_TO_STOP;
                self.notices.push(Notice::Doubt(
                    "something resumed a backend that a trigger had stopped, so its request may have run early. Over TCP with `--probes agent`, no backend is stopped".into(),
                ));
                break;
            }
            // Yielding would not let the backend run, while this thread has a real-time priority.
            thread::sleep(Duration::from_micros(100));
            self.waiting.1 = spent + (now() - began);
        }
        Ok(())
    }

    fn note_failure(&mut self, pid: u32, outcome: Result<()>) {
        if let Err(error) = outcome {
            self.has_failed = true;
            self.notices.push(Notice::Doubt(format!(
                "the backend with PID {pid} may stay stopped until the run ends: {error:#}"
            )));
        }
    }
}

impl Drop for StoppedBackends {
    fn drop(&mut self) {
        self.resume_all(Vec::new());
    }
}

pub fn program_of(pid: u32) -> PathBuf {
    format!("/proc/{pid}/exe").into()
}

/// Resumes the server's stopped backends, but for those that a run other than `owner` holds.
pub fn resume_all(
    program: FileId,
    postmaster: Option<u32>,
    owner: Option<u32>,
    is_kept_stopped: IsKeptStopped,
) -> Result<()> {
    let stopped_backend = |pid| {
        let is_child = |it: &Process| postmaster.is_none_or(|postmaster| it.parent == postmaster);
        let Some(process) = Process::try_get(pid)?.filter(is_child) else {
            return Ok(None);
        };
        let is_it = is_stopped(&process)?
            && Process::unless_gone(program_of(pid).metadata())?
                .is_some_and(|file| (file.dev(), file.ino()) == program);
        io::Result::Ok(is_it.then_some(process))
    };
    let pids = Process::all_pids().context("cannot look for stopped backends")?;
    let found = pids.into_iter().map(|pid| (pid, stopped_backend(pid)));
    let found = Vec::from_iter(found.filter_map(|(pid, it)| Some((pid, it.transpose()?))));
    if !found.is_empty() {
        thread::sleep(TIME_TO_LOCK);
    }
    // One failure must not keep the others stopped.
    let outcomes = Vec::from_iter(found.into_iter().map(|(pid, backend)| {
        let resume = || resume_unless_held(&backend?, owner, is_kept_stopped);
        resume().with_context(|| format!("cannot resume process {pid}, if it is a stopped backend"))
    }));
    outcomes.into_iter().collect()
}

/// Of those who hold a backend, the last to let go resumes it.
fn resume_unless_held(
    backend: &Process,
    except: Option<u32>,
    is_kept_stopped: IsKeptStopped,
) -> Result<()> {
    let is_held = StopLock::is_held(backend.pid, except)? || is_kept_stopped(backend)?;
    if !is_held && backend.refreshed()?.is_some() {
        signal(backend.pid, Signal::SIGCONT)?;
    }
    Ok(())
}

/// Also if its SIGSTOP is still pending, which is read first since it comes first.
fn is_stopped(process: &Process) -> io::Result<bool> {
    Ok(is_pending(process.pid, Signal::SIGSTOP)?
        || process.refreshed()?.is_some_and(|found| found.is_stopped))
}

/// Whether a signal that was sent to the whole process has yet to be delivered.
pub fn is_pending(pid: u32, signal: Signal) -> io::Result<bool> {
    let status = Process::read(pid, "status")?.unwrap_or_default();
    Ok(String::from_utf8_lossy(&status).lines().any(|line| {
        let mask = line.strip_prefix("ShdPnd:").map(str::trim);
        let mask = mask.and_then(|mask| u64::from_str_radix(mask, 16).ok());
        mask.is_some_and(|mask| mask >> (signal as i32 - 1) & 1 != 0)
    }))
}

/// It goes to the backend's one thread, so that [`is_pending`] shows only a SIGTERM of someone else's.
fn terminate(pid: u32) -> Result<()> {
    // SAFETY: the call takes only numbers.
    match Errno::result(unsafe { libc::syscall(libc::SYS_tgkill, pid, pid, libc::SIGTERM) }) {
        Ok(_) | Err(Errno::ESRCH) => Ok(()),
        Err(error) => Err(error).context("cannot send SIGTERM"),
    }
}

/// A backend that has just ended is no error.
fn signal(pid: u32, signal: Signal) -> Result<()> {
    match kill(Pid::from_raw(pid.cast_signed()), signal) {
        Ok(()) | Err(Errno::ESRCH) => Ok(()),
        Err(error) => Err(error).with_context(|| format!("cannot send {signal}")),
    }
}
