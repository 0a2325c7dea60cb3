//! A running pgchaos, and what it left when it ended.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::NamedTempFile;

use crate::{Event, Process, Signal, eventually, patience};

pub struct Run {
    // Declared first, so that a failed test's transcript includes the rollback.
    process: Process,
    lines: Receiver<String>,
    transcript: Transcript,
}

impl Run {
    pub(crate) fn start(command: &mut Command) -> Self {
        let stderr = NamedTempFile::with_prefix("pgt-stderr-").unwrap();
        command.stdout(Stdio::piped());
        command.stderr(stderr.as_file().try_clone().unwrap());
        let mut process = Process::spawn(command, Signal::SIGTERM);
        let stdout = BufReader::new(process.child.stdout.take().unwrap());
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            let mut lines = stdout.lines().map_while(Result::ok);
            lines.try_for_each(|line| sender.send(line))
        });
        let transcript = Transcript {
            arguments: format!("{:?}", command.get_args().collect::<Vec<_>>()),
            stdout: Vec::new(),
            stderr,
        };
        Self {
            process,
            lines,
            transcript,
        }
    }

    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    pub(crate) fn has_ended(&mut self) -> bool {
        self.process.has_ended()
    }

    pub(crate) fn stderr(&self) -> String {
        self.transcript.stderr()
    }

    /// The first event of this name, whether it has come already or not.
    #[track_caller]
    pub fn wait_for(&mut self, name: Event) -> Value {
        self.wait_for_many(name, 1).remove(0)
    }

    #[track_caller]
    pub fn wait_for_many(&mut self, name: Event, count: usize) -> Vec<Value> {
        self.wait_until(name, count, |_| true)
    }

    /// The first event of this name whose `field` has this value.
    #[track_caller]
    pub fn wait_for_with(&mut self, name: Event, field: &str, value: impl Into<Value>) -> Value {
        let value = value.into();
        let mut found = self.wait_until(name, 1, |event| event[field] == value);
        found.remove(0)
    }

    #[track_caller]
    fn wait_until(
        &mut self,
        name: Event,
        count: usize,
        fits: impl Fn(&Value) -> bool,
    ) -> Vec<Value> {
        let deadline = Instant::now() + patience();
        let mut found = Vec::new();
        let mut next = 0;
        while found.len() < count {
            if next == self.transcript.stdout.len() && !self.receive(deadline) {
                panic!("pgchaos ended after {} of {count} {name:?}", found.len());
            }
            let event = parse(&self.transcript.stdout[next]);
            if name.is(&event) && fits(&event) {
                found.push(event);
            }
            next += 1;
        }
        found
    }

    /// For an event that may never come: false once the time is up, or pgchaos has ended.
    pub fn tells_within(&mut self, name: Event, time: Duration) -> bool {
        let (deadline, mut next) = (Instant::now() + time, 0);
        loop {
            if next == self.transcript.stdout.len() {
                let left = deadline.saturating_duration_since(Instant::now());
                let Ok(line) = self.lines.recv_timeout(left) else {
                    return false;
                };
                self.transcript.stdout.push(line);
            }
            // A kill may have cut the last line short.
            let event = serde_json::from_str::<Value>(&self.transcript.stdout[next]);
            if event.is_ok_and(|event| name.is(&event)) {
                return true;
            }
            next += 1;
        }
    }

    /// False at the end of stdout.
    #[track_caller]
    fn receive(&mut self, deadline: Instant) -> bool {
        let left = deadline.saturating_duration_since(Instant::now());
        match self.lines.recv_timeout(left) {
            Ok(line) => self.transcript.stdout.push(line),
            Err(RecvTimeoutError::Disconnected) => return false,
            Err(RecvTimeoutError::Timeout) => panic!("gave up waiting for pgchaos"),
        }
        true
    }

    #[track_caller]
    pub fn armed(mut self) -> Self {
        self.wait_for(Event::Armed);
        self
    }

    pub fn signal(&mut self, signal: Signal) {
        self.process.signal(signal);
    }

    /// Returns once SIGSTOP has taken effect, with the process unless it had ended already.
    #[track_caller]
    pub fn stop(&mut self) -> Option<procfs::process::Process> {
        self.signal(Signal::SIGSTOP);
        let process = procfs::process::Process::new(self.pid().cast_signed()).ok()?;
        let has_stopped = || process.stat().is_ok_and(|stat| stat.state == 'T');
        eventually("pgchaos has stopped", || {
            self.process.has_ended() || has_stopped()
        });
        (!self.process.has_ended()).then_some(process)
    }

    /// Ends the run as Ctrl-C does.
    #[track_caller]
    pub fn interrupt(mut self) -> Ended {
        self.signal(Signal::SIGINT);
        self.finish()
    }

    #[track_caller]
    pub fn finish(mut self) -> Ended {
        let deadline = Instant::now() + 2 * patience();
        while self.receive(deadline) {}
        Ended {
            status: self.process.wait(),
            transcript: self.transcript,
        }
    }
}

pub struct Ended {
    pub status: ExitStatus,
    transcript: Transcript,
}

impl Ended {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.status.code(), Some(code), "pgchaos's exit status");
        self
    }

    /// Checks stderr, blind to case.
    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        let said = self.stderr().to_lowercase().contains(&words.to_lowercase());
        assert!(said, "pgchaos did not say {words:?}");
        self
    }

    pub fn stdout(&self) -> String {
        self.transcript.stdout.join("\n")
    }

    pub fn stderr(&self) -> String {
        self.transcript.stderr()
    }

    #[track_caller]
    pub fn events(&self) -> Vec<Value> {
        let lines = self.transcript.stdout.iter();
        lines.map(|line| parse(line)).collect()
    }

    #[track_caller]
    pub fn all(&self, name: Event) -> Vec<Value> {
        let mut events = self.events();
        events.retain(|event| name.is(event));
        events
    }

    #[track_caller]
    pub fn first(&self, name: Event) -> Value {
        let first = self.all(name).into_iter().next();
        first.unwrap_or_else(|| panic!("there was no {name:?}"))
    }
}

/// Shown when the test fails.
struct Transcript {
    arguments: String,
    stdout: Vec<String>,
    stderr: NamedTempFile,
}

impl Transcript {
    fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap_or_default()).into_owned()
    }
}

impl Drop for Transcript {
    fn drop(&mut self) {
        if thread::panicking() {
            let tail = self.stdout.len().saturating_sub(40);
            let (stdout, stderr) = (self.stdout[tail..].join("\n"), self.stderr());
            eprintln!("pgchaos {}\n{stdout}\n{stderr}", self.arguments);
        }
    }
}

#[track_caller]
fn parse(line: &str) -> Value {
    serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON on stdout: {line}"))
}

pub fn seconds_between(earlier: &Value, later: &Value) -> f64 {
    later["at"].as_f64().unwrap() - earlier["at"].as_f64().unwrap()
}
