//! The process that undoes the journal when pgchaos dies or stops.
//!
//! Its standard input is a socket on which pgchaos sends a byte for each heartbeat. Its standard
//! output is the journal, which it therefore has even if the run's folder is deleted.

use std::ffi::{CString, OsString};
use std::io::{ErrorKind, Read};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;
use std::{fs, io};

use anyhow::{Context, Result};
use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};

use crate::kernel::LEASE;
use crate::sandbox::claims::lock::Lock;
use crate::sandbox::process::ProcessId;
use crate::sandbox::run_folder::RunFolder;
use crate::sandbox::undo_journal::Journal;

pub const ARMED: u8 = b'A';
pub const DISARMED: u8 = b'D';
/// The name of the guardian's cgroup, inside the run's.
pub const CGROUP: &str = "guardian";

/// Beyond the kernel rules' lease, so that no rule can do again what has been undone.
const SILENCE_LIMIT: Duration = Duration::from_millis(2500);

#[derive(Debug, PartialEq)]
enum Alarm {
    Silence,
    /// No fault is live, but a backend may be waiting for pgchaos to attach its probes.
    SilenceUnarmed,
    HungUp,
    HungUpArmed,
}

/// `pgchaos guardian RUN_FOLDER`; `args` is what follows the word `guardian`.
pub fn guardian_main(args: &[OsString]) -> ExitCode {
    let (Some(socket), [folder]) = (heartbeat_socket(), args) else {
        eprintln!("pgchaos starts its guardian itself; it is not a command to type");
        return ExitCode::from(2);
    };
    match guard(Path::new(folder), socket) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            log_error(&format!("{error:#}"));
            ExitCode::from(5)
        }
    }
}

fn heartbeat_socket() -> Option<UnixStream> {
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned().ok()?);
    socket.local_addr().is_ok().then_some(socket)
}

fn guard(path: &Path, mut socket: UnixStream) -> Result<()> {
    // Started through /proc/self/exe, it would show as "exe".
    let _cosmetic = nix::sys::prctl::set_name(c"pgchaos-guard");
    Lock::use_guardians_limit();
    // The out-of-memory killer is one of the deaths to clear up after.
    let _needs_privilege = fs::write("/proc/self/oom_score_adj", "-1000");
    let folder = RunFolder::join_if_there(path)?;
    let journal = io::stdout().as_fd().try_clone_to_owned()?;
    let journal = Journal::inherit(&folder.journal_path(), journal.into());
    let pgchaos = getsockopt(&socket, PeerCredentials)?.pid().cast_unsigned();
    let pgchaos = ProcessId::identify(pgchaos).and_then(|it| it.open());
    let contents = journal.read()?;
    let run_cgroup = contents.cgroup.context("the journal names no cgroup")?;
    // A move between cgroups waits out an RCU grace period, which is why pgchaos leaves it to us.
    if let Err(error) = run_cgroup.child(CGROUP).enter() {
        log_error(&format!("{error:#}"));
    }

    // A pgchaos that wakes after a lapse may record more, so only hanging up ends the watch.
    let mut alarm = listen(&mut socket, SILENCE_LIMIT);
    while matches!(alarm, Alarm::Silence | Alarm::SilenceUnarmed) {
        if alarm == Alarm::Silence {
            let _undo_regardless = fs::write(folder.lapse_path(), "");
            let failures = undo(&journal)?;
            let _told_in_the_log = fs::write(folder.lapse_path(), failures.join("\n"));
        } else if let Err(error) = journal.resume_backends() {
            log_error(&format!("{error:#}"));
        }
        alarm = listen(&mut socket, SILENCE_LIMIT);
    }
    // Its descriptors close one by one. Until the last has, a probe could stop another backend.
    if alarm == Alarm::HungUpArmed
        && let Ok(Some(pgchaos)) = pgchaos
    {
        pgchaos.ends_within(LEASE);
    }
    undo(&journal)?;
    // A cgroup cannot be removed from inside.
    run_cgroup.outside_any_run()?.enter()?;
    folder.retire(&journal)
}

fn listen(socket: &mut UnixStream, silence_limit: Duration) -> Alarm {
    // Each silence is one alarm.
    let (mut armed, mut has_beaten) = (false, false);
    let mut beats = [0; 512];
    loop {
        let timed = socket.set_read_timeout(has_beaten.then_some(silence_limit));
        let read = timed.and_then(|()| socket.read(&mut beats));
        match read.map_err(|error| error.kind()) {
            Ok(count @ 1..) => (armed, has_beaten) = (beats[count - 1] == ARMED, true),
            Err(ErrorKind::Interrupted) => {}
            Err(ErrorKind::WouldBlock) if armed => return Alarm::Silence,
            Err(ErrorKind::WouldBlock) => return Alarm::SilenceUnarmed,
            Ok(0) | Err(_) if armed => return Alarm::HungUpArmed,
            Ok(0) | Err(_) => return Alarm::HungUp,
        }
    }
}

fn undo(journal: &Journal) -> Result<Vec<String>> {
    let failures = journal.undo_all()?.failures;
    failures.iter().for_each(|failure| log_error(failure));
    Ok(failures)
}

/// The system log is the only place left for messages once pgchaos is dead.
fn log_error(text: &str) {
    if let Ok(text) = CString::new(text) {
        // SAFETY: both strings end in NUL, and the format takes exactly one string.
        unsafe { libc::syslog(libc::LOG_ERR, c"guardian: %s".as_ptr(), text.as_ptr()) };
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::net::Shutdown;

    use super::*;

    const BRIEF: Duration = Duration::from_millis(1);

    #[test]
    fn silence_while_armed_is_an_alarm() {
        let (mut pgchaos, mut guardian) = UnixStream::pair().unwrap();
        pgchaos.write_all(&[DISARMED, ARMED]).unwrap();
        assert_eq!(listen(&mut guardian, BRIEF), Alarm::Silence);
    }

    #[test]
    fn once_disarmed_it_tells_of_one_silence_and_then_waits_without_a_limit() {
        let (mut pgchaos, mut guardian) = UnixStream::pair().unwrap();
        pgchaos.write_all(&[ARMED, DISARMED]).unwrap();
        assert_eq!(listen(&mut guardian, BRIEF), Alarm::SilenceUnarmed);
        pgchaos.shutdown(Shutdown::Both).unwrap();
        assert_eq!(listen(&mut guardian, BRIEF), Alarm::HungUp);
        assert_eq!(guardian.read_timeout().unwrap(), None);
    }
}
