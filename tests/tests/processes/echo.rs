//! A process with no connection, which shows whether it can run.

use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Command;

use pgchaos_tests::*;

pub struct Echo {
    pub process: Process,
    line: UnixStream,
}

impl Echo {
    pub fn start(cgroup: &Cgroup) -> Self {
        Self::from_command(Command::new("cat").in_cgroup(cgroup))
    }

    /// For a command that ends by running `cat`.
    pub fn from_command(command: &mut Command) -> Self {
        let (line, far_end) = UnixStream::pair().unwrap();
        command.stdin(OwnedFd::from(far_end.try_clone().unwrap()));
        let process = Process::spawn(command.stdout(OwnedFd::from(far_end)), Signal::SIGKILL);
        let echo = Self { process, line };
        echo.assert_runs();
        echo
    }

    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    #[track_caller]
    pub fn assert_runs(&self) {
        assert!(self.answers_within(patience()), "it does not run");
    }

    #[track_caller]
    pub fn assert_stands_still(&self) {
        assert!(!self.answers_within(A_WHILE), "it runs");
    }

    /// Each question has a mark of its own, since an earlier one may be answered late.
    fn answers_within(&self, limit: std::time::Duration) -> bool {
        let mark = host::unique_name();
        self.line.set_read_timeout(Some(limit)).unwrap();
        (&self.line).write_all(mark.as_bytes()).unwrap();
        let (mut heard, mut byte) = (Vec::new(), [0]);
        while !heard.ends_with(mark.as_bytes()) && (&self.line).read_exact(&mut byte).is_ok() {
            heard.extend(byte);
        }
        heard.ends_with(mark.as_bytes())
    }
}

/// Returns once the fault is armed.
#[track_caller]
pub fn inject(pgchaos: &Pgchaos, line: &str) -> Run {
    let call = pgchaos.call(&format!("inject {line} --json --out out"));
    call.start().armed()
}
