//! Follows log files as `tail -F` does: from their present ends, and through rotation.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};

use super::Ear;
use crate::history::Event;

const BETWEEN_READS: Duration = Duration::from_millis(10);
const READS_BETWEEN_SEARCHES: u32 = 10;
const LONGEST_LINE: u64 = 256 * 1024;

/// By device and inode, so that a file that is renamed is not read again.
#[derive(Default)]
struct Files(HashMap<(u64, u64), Followed>);

struct Followed {
    name: String,
    reader: BufReader<File>,
    unfinished: Vec<u8>,
}

pub fn start(patterns: Vec<PathBuf>, ear: Ear) -> Result<()> {
    let mut files = Files::default();
    files.search(&patterns, SeekFrom::End(0), &ear);
    let follow = move || {
        while !ear.heard.is_closed() {
            for _ in 0..READS_BETWEEN_SEARCHES {
                files.0.values_mut().for_each(|file| file.read(&ear));
                std::thread::sleep(BETWEEN_READS);
            }
            files.search(&patterns, SeekFrom::Start(0), &ear);
        }
    };
    let thread = std::thread::Builder::new().name("agent-logs".into());
    thread
        .spawn(follow)
        .map(drop)
        .context("cannot follow the agents' logs")
}

impl Files {
    fn search(&mut self, patterns: &[PathBuf], from: SeekFrom, ear: &Ear) {
        let matches = patterns
            .iter()
            .flat_map(|pattern| glob::glob(&pattern.to_string_lossy()));
        for path in matches.flatten().flatten() {
            // Opening a pipe would wait for a writer, and take the lines from its reader.
            let Some(found) = path.metadata().ok().filter(|found| found.is_file()) else {
                continue;
            };
            let identity = (found.dev(), found.ino());
            if self.0.contains_key(&identity) {
                continue;
            }
            match File::open(&path).and_then(|mut file| file.seek(from).map(|_| file)) {
                Ok(file) => {
                    let name = path
                        .file_stem()
                        .unwrap_or_default()
                        .to_string_lossy()
                        .into();
                    self.0.insert(
                        identity,
                        Followed {
                            name,
                            reader: BufReader::new(file),
                            unfinished: Vec::new(),
                        },
                    );
                }
                Err(error) => ear.tell(Event::Doubt {
                    text: format!("cannot read {}: {error}", path.display()),
                }),
            }
        }
    }
}

impl Followed {
    fn read(&mut self, ear: &Ear) {
        let length = self
            .reader
            .get_ref()
            .metadata()
            .map_or(u64::MAX, |found| found.len());
        if self
            .reader
            .stream_position()
            .is_ok_and(|position| position > length)
            && self.reader.rewind().is_ok()
        {
            self.unfinished.clear();
        }
        while let Ok(1..) = self
            .reader
            .by_ref()
            .take(LONGEST_LINE)
            .read_until(b'\n', &mut self.unfinished)
        {
            if self.unfinished.ends_with(b"\n") || self.unfinished.len() as u64 >= LONGEST_LINE {
                ear.hear(&self.name, &String::from_utf8_lossy(&self.unfinished));
                self.unfinished.clear();
            }
        }
    }
}
