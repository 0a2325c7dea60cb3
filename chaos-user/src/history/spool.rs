//! Standard output and standard error, each written by a thread of its own.
//!
//! A pager that waits, or a terminal after Ctrl-S, must not hold up the lease or a rollback.

use std::collections::VecDeque;
use std::io;
use std::os::fd::BorrowedFd;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

const MOST_WAITING_BYTES: usize = 64 << 20;

// SAFETY: Rust opens the standard descriptors before `main` if need be, and nothing closes them.
pub static STDOUT: Spool = Spool::new(unsafe { BorrowedFd::borrow_raw(libc::STDOUT_FILENO) });
// SAFETY: as above.
pub static STDERR: Spool = Spool::new(unsafe { BorrowedFd::borrow_raw(libc::STDERR_FILENO) });

pub struct Spool {
    descriptor: BorrowedFd<'static>,
    backlog: Mutex<Backlog>,
    changed: Condvar,
}

struct Backlog {
    /// What is being written stays here until it has been.
    waiting: VecDeque<u8>,
    /// Since when the first of those bytes have been waiting for the reader.
    since: Option<Instant>,
    has_thread: bool,
    /// The reader has gone, as `head` does, or is not waited for any more.
    is_closed: bool,
}

impl Spool {
    const fn new(descriptor: BorrowedFd<'static>) -> Self {
        Self {
            descriptor,
            backlog: Mutex::new(Backlog {
                waiting: VecDeque::new(),
                since: None,
                has_thread: false,
                is_closed: false,
            }),
            changed: Condvar::new(),
        }
    }

    /// Never blocks. Takes all of the bytes or none.
    pub fn push(&'static self, bytes: &[u8]) -> io::Result<()> {
        let mut backlog = self.backlog();
        if backlog.is_closed || bytes.is_empty() {
            return Ok(());
        }
        if backlog.waiting.len() > MOST_WAITING_BYTES {
            let limit = MOST_WAITING_BYTES >> 20;
            return Err(io::Error::other(format!(
                "its reader is over {limit} MiB behind"
            )));
        }
        if !backlog.has_thread {
            let thread = std::thread::Builder::new().name("output".into());
            thread.spawn(|| self.write_for_ever())?;
            backlog.has_thread = true;
        }
        backlog.waiting.extend(bytes);
        backlog.since.get_or_insert_with(Instant::now);
        self.changed.notify_all();
        Ok(())
    }

    /// Blocks until all is written, or the reader has taken nothing for `patience`. Says which.
    pub fn drain(&self, patience: Duration) -> bool {
        let mut backlog = self.backlog();
        while let Some(since) = backlog.since {
            let Some(left) = patience.checked_sub(since.elapsed()) else {
                return false;
            };
            let woken = self.changed.wait_timeout(backlog, left);
            backlog = woken.unwrap_or_else(PoisonError::into_inner).0;
        }
        true
    }

    /// For how long the reader has taken nothing; `None` if all is written.
    pub fn stalled_for(&self) -> Option<Duration> {
        self.backlog().since.map(|since| since.elapsed())
    }

    /// Drops what is unwritten, and all that comes later.
    pub fn close(&self) {
        let mut backlog = self.backlog();
        (backlog.waiting, backlog.since, backlog.is_closed) = (VecDeque::new(), None, true);
        self.changed.notify_all();
    }

    fn write_for_ever(&self) {
        loop {
            let is_idle = |backlog: &mut Backlog| backlog.waiting.is_empty();
            let backlog = self.changed.wait_while(self.backlog(), is_idle);
            let lines = first_lines(&backlog.unwrap_or_else(PoisonError::into_inner).waiting);
            if self.write_all(&lines).is_err() {
                return self.close();
            }
            let mut backlog = self.backlog();
            if !backlog.is_closed {
                backlog.waiting.drain(..lines.len());
                backlog.since = (!backlog.waiting.is_empty()).then(Instant::now);
                self.changed.notify_all();
            }
        }
    }

    fn write_all(&self, mut bytes: &[u8]) -> nix::Result<()> {
        while !bytes.is_empty() {
            match nix::unistd::write(self.descriptor, bytes) {
                Ok(written) => bytes = &bytes[written..],
                Err(Errno::EINTR) => {}
                // An agent that shares the stream may have made it non-blocking.
                Err(Errno::EAGAIN) => {
                    let writable = PollFd::new(self.descriptor, PollFlags::POLLOUT);
                    let _the_write_tells = poll(&mut [writable], PollTimeout::NONE);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn backlog(&self) -> MutexGuard<'_, Backlog> {
        self.backlog.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// As many as a pipe takes whole or not at all, and at least one. So a reader that is given up
/// on is not left with half a line, unless that line is longer than this.
fn first_lines(waiting: &VecDeque<u8>) -> Vec<u8> {
    let is_end = |byte: &u8| *byte == b'\n';
    let last = waiting.iter().take(libc::PIPE_BUF).rposition(is_end);
    let last = last.or_else(|| waiting.iter().position(is_end));
    let length = last.map_or(waiting.len(), |last| last + 1);
    waiting.iter().take(length).copied().collect()
}

#[cfg(test)]
mod tests {
    use std::io::{PipeReader, Read};
    use std::os::fd::AsFd;

    use super::*;

    fn spool() -> (&'static Spool, PipeReader) {
        let (reader, writer) = io::pipe().unwrap();
        let writer: &'static _ = Box::leak(Box::new(writer));
        (Box::leak(Box::new(Spool::new(writer.as_fd()))), reader)
    }

    #[test]
    fn a_reader_that_pauses_gets_every_line_later() {
        let (spool, mut reader) = spool();
        let lines = Vec::from_iter((0..50_000).map(|number| format!("line {number}\n")));
        for line in &lines {
            spool.push(line.as_bytes()).unwrap();
        }
        assert!(!spool.drain(Duration::from_millis(10)));
        let mut read = vec![0; lines.concat().len()];
        reader.read_exact(&mut read).unwrap();
        assert!(read == lines.concat().as_bytes());
        assert!(spool.drain(Duration::MAX));
    }

    #[test]
    fn a_reader_that_is_too_far_behind_is_an_error_and_one_that_has_gone_is_none() {
        let (spool, reader) = spool();
        let too_much = b"a line\n".repeat(MOST_WAITING_BYTES / 6);
        spool.push(&too_much).unwrap();
        let error = spool.push(b"more\n").unwrap_err();
        assert_eq!(error.to_string(), "its reader is over 64 MiB behind");
        drop(reader);
        assert!(spool.drain(Duration::MAX));
        spool.push(b"more\n").unwrap();
        assert_eq!(spool.stalled_for(), None);
    }
}
