//! Writes the history, a JSON object a line, to its file and to standard output.

use std::fs::File;
use std::io::{self, Write};

use super::Record;
use super::spool::STDOUT;

pub struct Writer {
    file: Option<File>,
    streams: bool,
    /// Whole lines only, so that a history cut short by a crash still ends on one.
    unwritten: Vec<u8>,
}

impl Writer {
    pub fn new(file: Option<File>, streams: bool) -> Self {
        Self {
            file,
            streams,
            unwritten: Vec::new(),
        }
    }

    pub fn push(&mut self, record: &Record) {
        if self.file.is_some() || self.streams {
            serde_json::to_writer(&mut self.unwritten, record).expect("a record is plain data");
            self.unwritten.push(b'\n');
        }
    }

    /// Never waits for the stream's reader. Fails once if either does; the other goes on.
    pub fn flush(&mut self) -> io::Result<()> {
        let lines = std::mem::take(&mut self.unwritten);
        if lines.is_empty() {
            return Ok(());
        }
        let stored = (self.file.as_mut()).map_or(Ok(()), |file| file.write_all(&lines));
        if stored.is_err() {
            self.file = None;
        }
        if self.streams
            && let Err(error) = STDOUT.push(&lines)
        {
            self.streams = false;
            let cause = format!("the stream on standard output stops here: {error}");
            return stored.and(Err(io::Error::other(cause)));
        }
        stored
    }
}
