//! The state folder: `runs/ID/` for each run, and `metrics.json`.

use std::fs::{self, DirBuilder, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::metrics::Totals;
use super::run::{Run, Stage};
use super::run_tracker::RunTracker;
use crate::experiment::Refusal;
use crate::history::reader;
use crate::report::FILE_NAMES;

/// The version of `run.json` and of `metrics.json`.
const FORMAT: u32 = 1;
const RUN: &str = "run.json";
const METRICS: &str = "metrics.json";

/// How much of the runs that have ended is kept.
#[derive(Clone, Copy)]
pub struct Retention {
    pub runs: usize,
    pub bytes: u64,
}

pub struct Store {
    path: PathBuf,
    _lock: File,
}

/// A run that has ended, with the size of its folder.
pub struct StoredRun {
    pub run: Run,
    pub bytes: u64,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    content: T,
}

impl Store {
    pub fn open(path: &Path) -> Result<Self, Refusal> {
        let open = || {
            let path = std::path::absolute(path)?;
            let runs = path.join("runs");
            let mut folders = DirBuilder::new();
            folders.recursive(true).mode(0o700).create(&runs)?;
            let found = runs.symlink_metadata()?;
            ensure!(
                found.uid() == nix::unistd::geteuid().as_raw() && found.mode() & 0o022 == 0,
                "others can write to {}",
                runs.display()
            );
            let lock = File::open(&runs)?;
            ensure!(lock.try_lock().is_ok(), "another daemon uses it");
            Ok(Self { path, _lock: lock })
        };
        open().map_err(|error| {
            let path = path.display();
            Refusal(format!("cannot use the state folder {path}: {error:#}"))
        })
    }

    pub fn folder_of(&self, id: &str) -> PathBuf {
        self.path.join("runs").join(id)
    }

    /// The runs that it can read, and the metrics. One that it cannot read is left as it is.
    pub fn load(&self) -> Result<(Vec<StoredRun>, Totals)> {
        let refusal = |error| Refusal(format!("{error:#}. Move it away to count from zero."));
        let totals = read::<Totals>(&self.path.join(METRICS)).map_err(refusal)?;
        let mut totals = totals.unwrap_or_default();
        let mut kept = Vec::new();
        for entry in self.path.join("runs").read_dir()?.flatten() {
            let path = entry.path().join(RUN);
            match read::<Run>(&path) {
                Ok(Some(run)) if entry.file_name() != run.id.as_str() => {
                    tracing::warn!("passing over {}: it is of another run", path.display());
                }
                Ok(Some(run)) if run.state.has_ended() => kept.push(self.measure(run)),
                Ok(Some(run)) => {
                    let (run, its_totals) = self.mark_interrupted(run);
                    self.save(&run)?;
                    totals.add(&its_totals);
                    self.save_totals(&totals)?;
                    kept.push(self.measure(run));
                }
                Ok(None) => tracing::warn!("passing over {}: it is no run", entry.path().display()),
                Err(error) => tracing::warn!("passing over a run: {error:#}"),
            }
        }
        Ok((kept, totals))
    }

    /// `run.json` is as old as the run's start, so the rest is taken from its history.
    fn mark_interrupted(&self, stored: Run) -> (Run, Totals) {
        const WHY: &str = "the daemon died during the run";
        let replay = || {
            let history = self.folder_of(&stored.id).join(reader::FILE_NAME);
            let (first, mut history) = reader::open(&history).ok()?;
            let mut tracker = RunTracker::begin(&first, stored.r#type, &stored.caller)?;
            let mut last = first.time;
            while let Ok(Some(record)) = history.next_record() {
                tracker.take(&record);
                last = record.time;
            }
            tracker.end(last, WHY);
            Some((tracker.view(), tracker.totals()))
        };
        replay().unwrap_or_else(|| {
            let run = Run {
                state: Stage::Interrupted,
                ended: Some(stored.started.clone()),
                errors: vec![WHY.into()],
                ..stored.clone()
            };
            (run, Totals::default())
        })
    }

    pub fn measure(&self, run: Run) -> StoredRun {
        let files = self.folder_of(&run.id).read_dir().into_iter().flatten();
        let sizes = files.filter_map(|file| Some(file.ok()?.metadata().ok()?.len()));
        let bytes = sizes.sum();
        StoredRun { run, bytes }
    }

    /// The history, the reports and the agents' logs, as far as they exist.
    pub fn files_of(&self, id: &str) -> Vec<String> {
        let entries = self.folder_of(id).read_dir().into_iter().flatten();
        let is_served = |name: &str| {
            name == reader::FILE_NAME || FILE_NAMES.contains(&name) || name.ends_with(".log")
        };
        let names = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        names.filter(|name| is_served(name)).sorted().collect()
    }

    pub fn save(&self, run: &Run) -> Result<()> {
        write(&self.folder_of(&run.id).join(RUN), run)
    }

    pub fn save_totals(&self, totals: &Totals) -> Result<()> {
        write(&self.path.join(METRICS), totals)
    }

    pub fn remove(&self, id: &str) {
        match fs::remove_dir_all(self.folder_of(id)) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                tracing::warn!("cannot remove the run {id}: {error}");
            }
            _ => {}
        }
    }
}

impl Retention {
    /// How many of the oldest runs must go. The last one stays, however large.
    pub fn excess(self, kept: &[StoredRun]) -> usize {
        let mut bytes = 0;
        let fitting = kept.iter().rev().take(self.runs).take_while(|kept| {
            bytes += kept.bytes;
            bytes <= self.bytes
        });
        kept.len().saturating_sub(fitting.count().max(1))
    }
}

fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let parse = || {
        let text = match fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            text => text?,
        };
        let Versioned::<serde_json::Map<_, _>> { format, .. } = serde_json::from_slice(&text)?;
        ensure!(
            format <= FORMAT,
            "it has format {format}, and this pgchaos reads up to format {FORMAT}"
        );
        Ok(Some(serde_json::from_slice(&text)?))
    };
    parse().with_context(|| format!("cannot read {}", path.display()))
}

/// All or nothing, should the daemon die or the disk fill.
fn write(path: &Path, content: impl Serialize) -> Result<()> {
    let replace = || {
        let folder = path.parent().context("it is in no folder")?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        let format = FORMAT;
        file.write_all(&serde_json::to_vec(&Versioned { format, content })?)?;
        file.persist(path)?;
        anyhow::Ok(())
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}
