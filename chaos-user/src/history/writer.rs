//! Writes the history, a JSON object a line, to its file and to standard output.

use std::fs::File;
use std::io::{self, Write};

use super::Record;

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

    /// Fails once, if the file does; the stream goes on without it.
    pub fn flush(&mut self) -> io::Result<()> {
        let lines = std::mem::take(&mut self.unwritten);
        if lines.is_empty() {
            return Ok(());
        }
        let stored = self
            .file
            .as_mut()
            .map_or(Ok(()), |file| file.write_all(&lines));
        if stored.is_err() {
            self.file = None;
        }
        // A reader that has gone, such as `head`, is no reason to stop the run.
        self.streams = self.streams && io::stdout().write_all(&lines).is_ok();
        stored
    }
}
