//! Runs a program that may never answer.

use std::io::{self, ErrorKind};
use std::os::unix::process::CommandExt;
use std::process::{Command, Output, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

/// As `Command::output`, but the program is killed after `limit`, which is `ErrorKind::TimedOut`.
pub fn output_within(command: &mut Command, limit: Duration) -> io::Result<Output> {
    command.stdin(Stdio::null());
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    // Or Ctrl-C would reach it too, and read as a failure of the program's.
    command.process_group(0);
    // No `pre_exec`: that takes a real fork, during which the run's loop cannot allocate.
    let child = command.spawn()?;
    let handle = pidfd_open(Pid::from_child(&child), PidfdFlags::empty());
    let (sender, output) = mpsc::channel();
    std::thread::spawn(move || sender.send(child.wait_with_output()));
    output.recv_timeout(limit).or_else(|_| {
        pidfd_send_signal(handle?, Signal::KILL)?;
        Err(io::Error::from(ErrorKind::TimedOut))
    })?
}

#[test]
fn a_program_that_hangs_is_given_up_on() {
    let within = |seconds, limit| output_within(Command::new("sleep").arg(seconds), limit);
    let hung = within("600", Duration::from_millis(10));
    assert_eq!(hung.unwrap_err().kind(), ErrorKind::TimedOut);
    let ended = within("0", Duration::from_secs(600));
    assert!(ended.unwrap().status.success());
}
