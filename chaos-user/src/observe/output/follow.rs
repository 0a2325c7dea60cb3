//! Follows log files as `tail -F` does: from their present ends, and through rotation.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::task::{self, Poll};
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::FutureExt;
use tokio::sync::oneshot;

use super::LineSink;
use crate::history::Event;

const BETWEEN_READS: Duration = Duration::from_millis(10);
const READS_BETWEEN_SEARCHES: u64 = 10;
const LONGEST_LINE: u64 = 256 * 1024;

/// The following ends when this is dropped.
pub struct Follower {
    /// Dropped to have the rest read.
    running: Option<mpsc::Sender<()>>,
    unmatched: oneshot::Receiver<Vec<String>>,
}

struct Files {
    patterns: Vec<PathBuf>,
    /// Those of the patterns that have matched no file so far.
    unmatched: Vec<PathBuf>,
    /// By device and inode, so that a file that is renamed is not read again.
    open: HashMap<(u64, u64), Followed>,
}

struct Followed {
    name: String,
    reader: BufReader<File>,
    unfinished: Vec<u8>,
}

impl Follower {
    pub fn start(patterns: Vec<PathBuf>, sink: LineSink) -> Result<Self> {
        let mut files = Files {
            unmatched: patterns.clone(),
            patterns,
            open: HashMap::new(),
        };
        files.search(SeekFrom::End(0), &sink);
        let ((stop, stopping), (report, unmatched)) = (mpsc::channel(), oneshot::channel());
        let follow = move || {
            for round in 1.. {
                let is_last =
                    stopping.recv_timeout(BETWEEN_READS) != Err(RecvTimeoutError::Timeout);
                if is_last || round % READS_BETWEEN_SEARCHES == 0 {
                    files.search(SeekFrom::Start(0), &sink);
                }
                for file in files.open.values_mut() {
                    file.read(is_last, &sink);
                }
                if is_last {
                    break;
                }
            }
            let unmatched = files.unmatched.iter().map(|it| it.display().to_string());
            let _nobody_waits = report.send(unmatched.collect());
        };
        let thread = std::thread::Builder::new().name("agent-logs".into());
        thread
            .spawn(follow)
            .context("cannot follow the agents' logs")?;
        Ok(Self {
            running: Some(stop),
            unmatched,
        })
    }

    pub fn finish(&mut self) {
        self.running = None;
    }

    /// Once it has finished: the patterns that matched no file. `None` if it broke off.
    pub fn poll_unmatched(&mut self, cx: &mut task::Context) -> Poll<Option<Vec<String>>> {
        self.unmatched.poll_unpin(cx).map(Result::ok)
    }
}

impl Files {
    fn search(&mut self, from: SeekFrom, sink: &LineSink) {
        let matches = self.patterns.iter().flat_map(|pattern| {
            let paths = glob::glob(&pattern.to_string_lossy()).into_iter().flatten();
            paths.flatten().map(move |path| (pattern, path))
        });
        for (pattern, path) in matches {
            // Opening a pipe would wait for a writer, and take the lines from its reader.
            let Some(found) = path.metadata().ok().filter(|found| found.is_file()) else {
                continue;
            };
            self.unmatched.retain(|it| it != pattern);
            let identity = (found.dev(), found.ino());
            if self.open.contains_key(&identity) {
                continue;
            }
            match File::open(&path).and_then(|mut file| file.seek(from).map(|_| file)) {
                Ok(file) => {
                    let name = path.file_stem().unwrap_or_default().to_string_lossy();
                    let followed = Followed {
                        name: name.into(),
                        reader: BufReader::new(file),
                        unfinished: Vec::new(),
                    };
                    self.open.insert(identity, followed);
                }
                Err(error) => sink.tell(Event::Doubt {
                    text: format!("cannot read {}: {error}", path.display()),
                }),
            }
        }
    }
}

impl Followed {
    fn read(&mut self, is_last: bool, sink: &LineSink) {
        let reader = &mut self.reader;
        let length = reader.get_ref().metadata().map_or(u64::MAX, |it| it.len());
        let was_truncated = reader.stream_position().is_ok_and(|at| at > length);
        if was_truncated && reader.rewind().is_ok() {
            self.unfinished.clear();
        }
        // No further than its present end, since a running agent may write faster than this reads.
        let position = reader.stream_position().unwrap_or(0);
        let mut rest = reader.take(length.saturating_sub(position));
        loop {
            let mut line = rest.by_ref().take(LONGEST_LINE);
            let read = line.read_until(b'\n', &mut self.unfinished);
            let is_at_end = !matches!(read, Ok(1..));
            let is_whole =
                self.unfinished.ends_with(b"\n") || self.unfinished.len() as u64 >= LONGEST_LINE;
            if is_whole || is_last && is_at_end && !self.unfinished.is_empty() {
                sink.take_line(&self.name, &String::from_utf8_lossy(&self.unfinished));
                self.unfinished.clear();
            }
            if let (Err(error), true) = (read, is_last) {
                let text = format!("cannot read the log {}: {error}", self.name);
                sink.tell(Event::Doubt { text });
            }
            if is_at_end {
                return;
            }
        }
    }
}
