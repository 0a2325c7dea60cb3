//! What started programs print, with the passwords taken out.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::FileExt;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::Invoker;
use crate::experiment::{Dsn, scrub};

/// A longer line is passed on in pieces.
const LONGEST_LINE: u64 = 256 * 1024;
const TAIL_BYTES: u64 = 8 * 1024;
const TAIL_LINES: usize = 12;

/// Is shown each line, on the thread that copies it.
pub type Tap = Arc<dyn Fn(&str) + Send + Sync>;

/// The passwords that a program started with `environment` may print.
pub fn secrets(environment: &[(String, String)]) -> Vec<String> {
    let urls = environment.iter().filter(|it| it.0 == "DATABASE_URL");
    let dsns = urls.flat_map(|(_, url)| Dsn::as_written(url));
    let all = (dsns.flat_map(|dsn| dsn.secrets())).chain(std::env::var("PGPASSWORD"));
    all.filter(|secret| !secret.is_empty()).collect()
}

/// Copies `from` to its end, a line at a time so that no password straddles two reads.
pub fn copy_scrubbed(
    from: impl Read,
    mut to: impl Write,
    secrets: &[String],
    tap: &dyn Fn(&str),
) -> io::Result<()> {
    let overlap = secrets.iter().map(String::len).max().unwrap_or(0);
    let mut from = BufReader::new(from);
    let mut line = Vec::new();
    let mut outcome = Ok(());
    loop {
        let mut piece = from.by_ref().take(LONGEST_LINE);
        let read = piece.read_until(b'\n', &mut line)?;
        let mut clean = scrub_bytes(&line, secrets);
        let unfinished = read > 0 && !line.ends_with(b"\n");
        let held_back = if unfinished { overlap } else { 0 };
        line = clean.split_off(clean.len().saturating_sub(held_back));
        // Reading goes on after a failed write: a full disk must not stall or kill the agent.
        outcome = outcome.and(to.write_all(&clean));
        if !clean.is_empty() {
            tap(&String::from_utf8_lossy(&clean));
        }
        if read == 0 {
            return outcome;
        }
    }
}

fn scrub_bytes(bytes: &[u8], secrets: &[String]) -> Vec<u8> {
    let mut clean = Vec::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        clean.extend_from_slice(scrub(chunk.valid(), secrets).as_bytes());
        clean.extend_from_slice(chunk.invalid());
    }
    clean
}

/// A command's output, kept to explain a failure. It is a nameless file and not a pipe, so the
/// command can finish after pgchaos has died, and what it leaves in the background holds nobody up.
pub struct Capture {
    file: File,
    secrets: Vec<String>,
}

impl Capture {
    pub fn attach(command: &mut Command, user: &Invoker, secrets: Vec<String>) -> Result<Self> {
        let file = tempfile::tempfile()
            .context("cannot make a temporary file; name a writable folder in TMPDIR")?;
        // Otherwise a script could not open /dev/stderr.
        user.own_handle(&file)?;
        command.stdin(Stdio::null());
        command.stdout(file.try_clone()?).stderr(file.try_clone()?);
        Ok(Self { file, secrets })
    }

    /// The last lines, each indented on a line of its own, to follow a sentence.
    pub fn tail(&self) -> String {
        let length = self.file.metadata().map_or(0, |found| found.len());
        let start = length.saturating_sub(TAIL_BYTES);
        let mut bytes = vec![0; (length - start) as usize];
        let read = self.file.read_at(&mut bytes, start).unwrap_or(0);
        let text = String::from_utf8_lossy(&bytes[..read]);
        // A line that began earlier may start with the end of a password.
        let whole = text.lines().skip(usize::from(start > 0));
        let lines: Vec<_> = whole.filter(|line| !line.trim().is_empty()).collect();
        let last = &lines[lines.len().saturating_sub(TAIL_LINES)..];
        last.iter()
            .map(|line| format!("\n  {}", scrub(line, &self.secrets)))
            .collect()
    }

    /// `status` is `None` for a command that ran out of time.
    pub fn judge(&self, what: &str, status: Option<ExitStatus>, limit: Duration) -> Result<()> {
        match status {
            Some(status) if status.success() => Ok(()),
            Some(status) => bail!(CommandFailed(format!(
                "{what} failed ({status}){}",
                self.tail()
            ))),
            None => {
                let limit = humantime::format_duration(limit);
                bail!("{what} did not end within {limit}{}", self.tail())
            }
        }
    }
}

/// A command ran to its end, and said that it had failed.
#[derive(Debug)]
pub struct CommandFailed(String);

impl std::fmt::Display for CommandFailed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECRET: &str = "hunter2hunter2";

    fn copied(from: impl Read) -> Vec<u8> {
        let mut to = Vec::new();
        copy_scrubbed(from, &mut to, &[SECRET.into()], &|_| {}).unwrap();
        to
    }

    #[test]
    fn other_bytes_pass_unchanged_to_the_last() {
        let bytes = b"one\r\n\xff\xfe two\n\nno newline";
        assert_eq!(copied(&bytes[..]), bytes);
    }

    #[test]
    fn a_password_is_caught_across_reads_and_across_the_pieces_of_a_long_line() {
        for padding in [0, LONGEST_LINE as usize - 5] {
            let first = format!("{} {}", ".".repeat(padding), &SECRET[..7]);
            let second = format!("{} end", &SECRET[7..]);
            let text =
                String::from_utf8(copied(first.as_bytes().chain(second.as_bytes()))).unwrap();
            assert!(!text.contains("hunter") && text.ends_with(" end"));
        }
    }

    #[test]
    fn a_failure_shows_the_last_lines_without_the_password() {
        let mut command = Command::new("sh");
        command.args(["-c", "seq 5000; echo \"bad $0\" >&2; exit 3", SECRET]);
        let (user, secrets) = (Invoker::detect(), vec![SECRET.into()]);
        let capture = Capture::attach(&mut command, &user, secrets).unwrap();
        let judged = capture.judge("it", command.status().ok(), Duration::ZERO);
        let text = judged.unwrap_err().to_string();
        let start = "it failed (exit status: 3)\n  4990\n";
        assert!(text.starts_with(start), "{text}");
        assert!(text.contains("\n  bad "), "{text}");
        assert!(!text.contains(SECRET), "{text}");
    }
}
