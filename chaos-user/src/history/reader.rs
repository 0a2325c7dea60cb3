//! Reads a stored history a line at a time, also one that a crash cut short.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;

use super::{Event, FORMAT, Record, Verdict};

pub const FILE_NAME: &str = "history.jsonl";

/// Keeps a large file of another sort, with no line breaks, out of memory.
const LONGEST_LINE: u64 = 256 << 20;
/// Ten years, in seconds.
const LATEST_TIME: f64 = 3.2e8;

pub struct Reader<R> {
    source: R,
    line: Vec<u8>,
    number: u64,
    now: f64,
    /// What the run itself concluded. `None` at the end means that the history was cut short.
    pub finished: Option<Verdict>,
    /// Events that a later pgchaos added.
    pub unknown_events: u64,
    /// How many fewer records there are than `finished` says.
    pub missing_records: u64,
    records: u64,
}

/// What every format's lines have in common.
#[derive(Deserialize)]
struct Head {
    event: String,
    format: Option<u32>,
    version: Option<String>,
}

/// Gives the first record, `started`, and a reader of the rest.
pub fn open(path: &Path) -> Result<(Record, Reader<impl BufRead + use<>>)> {
    // Root reads here on behalf of a user, who could point a link at what only root may read.
    let is_root = nix::unistd::geteuid().is_root();
    ensure!(
        !(is_root && path.is_symlink()),
        "it is a symbolic link, which root does not follow"
    );
    // Without O_NONBLOCK, a FIFO in the file's place would hang.
    let flags = libc::O_NONBLOCK | if is_root { libc::O_NOFOLLOW } else { 0 };
    let file = File::options().read(true).custom_flags(flags).open(path)?;
    ensure!(file.metadata()?.is_file(), "it is not a plain file");
    Reader::begin(BufReader::with_capacity(1 << 16, file))
}

impl<R: BufRead> Reader<R> {
    fn begin(source: R) -> Result<(Record, Self)> {
        let mut reader = Self {
            source,
            line: Vec::new(),
            number: 0,
            now: 0.0,
            finished: None,
            unknown_events: 0,
            missing_records: 0,
            records: 0,
        };
        ensure!(
            reader.read_line()?,
            "it is empty: the run ended before it recorded anything"
        );
        match serde_json::from_slice(&reader.line) {
            Ok(Head {
                event,
                format: Some(format),
                version,
            }) if event == "started" => ensure!(
                format <= FORMAT,
                "it has format {format}, and this pgchaos reads up to format {FORMAT}; use pgchaos {} or later",
                version.as_deref().unwrap_or("of the version that wrote it")
            ),
            _ if reader.line.starts_with(br#"{"event":"started","#) => {}
            _ => bail!("it is not a pgchaos history, whose first line is a `started` event"),
        }
        let first = serde_json::from_slice(&reader.line).map_err(|error| reader.damage(error))?;
        Ok((first, reader))
    }

    /// The next record. `finished` is not given but kept, so that a report made before that line
    /// was written is the same as one made after.
    pub fn next_record(&mut self) -> Result<Option<Record>> {
        while self.read_line()? {
            if self.finished.is_some() {
                return Err(self.damage("it comes after the run's `finished`"));
            }
            self.records += 1;
            let mut record: Record = match serde_json::from_slice(&self.line) {
                Ok(record) => record,
                Err(error) if self.is_unknown_event(&error) => {
                    self.unknown_events += 1;
                    continue;
                }
                // Half a line, or the zeros that a file system leaves after a power cut.
                Err(_) if !self.line.ends_with(b"\n") => break,
                Err(error) => return Err(self.damage(error)),
            };
            if !(0.0..LATEST_TIME).contains(&record.at) {
                return Err(self.damage("its `at` is no time in a run"));
            }
            self.now = self.now.max(record.at);
            record.at = self.now;
            match record.event {
                Event::Started { .. } => return Err(self.damage("a second run starts there")),
                Event::Finished {
                    verdict, records, ..
                } => {
                    self.finished = Some(verdict);
                    self.missing_records = records.saturating_sub(self.records);
                }
                _ => return Ok(Some(record)),
            }
        }
        Ok(None)
    }

    /// Passes over blank lines. False at the end.
    fn read_line(&mut self) -> Result<bool> {
        loop {
            self.line.clear();
            self.number += 1;
            let length = (self.source.by_ref().take(LONGEST_LINE))
                .read_until(b'\n', &mut self.line)
                .with_context(|| format!("at line {}", self.number))?;
            if length as u64 == LONGEST_LINE {
                return Err(self.damage("it has no end"));
            }
            if length == 0 || !self.line.trim_ascii().is_empty() {
                return Ok(length > 0);
            }
        }
    }

    /// serde tells an unknown event from a damaged one only in its message.
    fn is_unknown_event(&self, error: &serde_json::Error) -> bool {
        serde_json::from_slice(&self.line).is_ok_and(|Head { event, .. }| {
            let unknown = format!("unknown variant `{event}`");
            error.to_string().starts_with(&unknown)
        })
    }

    fn damage(&self, why: impl ToString) -> anyhow::Error {
        // serde counts lines from the start of this one.
        let why = why.to_string().replace(" at line 1 column ", " at column ");
        anyhow!("line {} is damaged: {why}", self.number)
    }
}
