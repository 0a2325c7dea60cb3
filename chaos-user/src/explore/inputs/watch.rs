//! Learns an exploration's inputs from the files that its programs open.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::Metadata;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use anyhow::{Context, Result};

use super::fanotify::{Access, Fanotify};
use super::{Inputs, Listing, digest_of};

/// These change under a running system, and are no part of a worker.
const HOST_STATE: &str = "/etc/group /etc/hosts /etc/ld.so.cache /etc/passwd /etc/resolv.conf \
    /dev/shm /run/nscd /run/systemd /var/cache /var/lib/sss /var/log";
/// These go by the dates of sources that they do not open.
const BUILD_TOOLS: &str = "bazel cabal cargo dotnet go gradle gradlew make mix mvn ninja sbt stack";

#[derive(Clone)]
pub struct Watch {
    fanotify: Arc<Fanotify>,
    seen: Arc<Mutex<Seen>>,
}

#[derive(Default)]
struct Seen {
    /// What pgchaos itself keeps: in these folders, or in one whose name begins so.
    own_folders: Vec<PathBuf>,
    own_prefixes: [String; 2],
    read: BTreeMap<PathBuf, Read>,
    listed: BTreeSet<PathBuf>,
    /// What the programs write is their state, and no input. It may be renamed afterwards.
    written: HashSet<PathBuf>,
    written_inodes: HashSet<Inode>,
    failure: Option<String>,
}

struct Read {
    /// When it was first opened.
    version: Version,
    digest: Option<String>,
}

/// With its creation time, since an inode number is soon used again.
type Inode = (u64, u64, Option<SystemTime>);
type Version = (Inode, u64, Option<SystemTime>);

impl Watch {
    pub fn start(folder: &Path, out: &Path, run_id: &str) -> Result<Self> {
        let runtime = crate::sandbox::runs_path();
        let own = [runtime.parent().unwrap_or(&runtime), out];
        let own = own.into_iter().filter_map(|it| it.canonicalize().ok());
        // A map in the worker's own folder must not hide the worker.
        let own = own.flat_map(|own| match folder.starts_with(&own) {
            true => ["cells", "recording", "runs"].map(|it| own.join(it)).into(),
            false => vec![own],
        });
        let watch = Self {
            fanotify: Arc::new(Fanotify::start(folder)?),
            seen: Arc::new(Mutex::new(Seen {
                own_folders: own.collect(),
                own_prefixes: [run_id, crate::sandbox::HOOKS].map(|it| format!("pgchaos-{it}")),
                ..Seen::default()
            })),
        };
        let reader = watch.clone();
        let read = move || {
            while reader.catch_up().failure.is_none() {
                reader.fanotify.wait();
            }
        };
        let thread = std::thread::Builder::new().name("inputs".into());
        thread.spawn(read).context("cannot start a thread")?;
        Ok(watch)
    }

    /// Adds all that has been read so far. It hashes new files, and so may take seconds.
    pub fn add_to(&self, inputs: &mut Inputs) {
        let mut seen = self.catch_up();
        let Seen {
            read,
            written,
            written_inodes,
            ..
        } = &mut *seen;
        for (path, first) in read {
            let name = path.to_string_lossy().into_owned();
            let now = path.metadata().ok().map(|found| version(&found));
            let is_state =
                |now: &Version| written.contains(path) || written_inodes.contains(&now.0);
            let Some(now) = now.filter(|now| !is_state(now)) else {
                inputs.files.remove(&name);
                continue;
            };
            if now != first.version {
                first.digest = None;
            } else if first.digest.is_none() {
                first.digest = digest_of(path).ok();
            }
            inputs.files.insert(name, first.digest.clone());
            if is_build_tool(path) {
                inputs.unknown = Some(format!(
                    "{} builds from sources that it does not always open; name the built program in the command",
                    path.display()
                ));
            }
        }
        for folder in &seen.listed {
            let listing = Listing::of(folder, &inputs.files);
            let name = folder.to_string_lossy().into_owned();
            inputs.folders.extend(listing.map(|it| (name, it)));
        }
        inputs.unknown = inputs.unknown.take().or(seen.failure.clone());
    }

    fn catch_up(&self) -> MutexGuard<'_, Seen> {
        let mut seen = self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        while seen.failure.is_none() {
            let taken = match self.fanotify.read() {
                Ok(None) => break,
                Ok(Some(all)) => all.iter().try_for_each(|it| self.take(it, &mut seen)),
                Err(error) => Err(error),
            };
            seen.failure = taken.err().map(|error| format!("{error:#}"));
        }
        seen
    }

    fn take(&self, access: &Access, seen: &mut Seen) -> Result<()> {
        let found = access.file.metadata()?;
        if access.pid == std::process::id() && !access.has_written || found.nlink() == 0 {
            return Ok(());
        }
        let path = std::fs::read_link(format!("/proc/self/fd/{}", access.file.as_raw_fd()))?;
        if found.is_file() {
            self.fanotify.ignore_opens(&access.file);
        }
        if seen.is_no_input(&path) {
            return Ok(());
        }
        if found.is_dir() {
            seen.listed.insert(path);
        } else if access.has_written {
            seen.written_inodes.insert(version(&found).0);
            seen.written.insert(path);
        } else if found.is_file() {
            let (path, found) = python_source(&path).unwrap_or((path, found));
            seen.read.entry(path).or_insert(Read {
                version: version(&found),
                digest: None,
            });
        }
        Ok(())
    }
}

impl Seen {
    fn is_no_input(&self, path: &Path) -> bool {
        let is_own = |name: &std::ffi::OsStr| {
            let mut prefixes = self.own_prefixes.iter();
            prefixes.any(|it| name.as_encoded_bytes().starts_with(it.as_bytes()))
        };
        HOST_STATE.split(' ').any(|it| path.starts_with(it))
            || self.own_folders.iter().any(|it| path.starts_with(it))
            || path.iter().any(is_own)
    }
}

fn version(found: &Metadata) -> Version {
    let inode = (found.dev(), found.ino(), found.created().ok());
    (inode, found.len(), found.modified().ok())
}

/// Python opens only the compiled form of a module whose source has not changed.
fn python_source(path: &Path) -> Option<(PathBuf, Metadata)> {
    let cache = path.parent().filter(|it| it.ends_with("__pycache__"))?;
    let (module, _) = path.file_name()?.to_str()?.split_once('.')?;
    let source = cache.with_file_name(format!("{module}.py"));
    let found = source.metadata().ok()?;
    Some((source, found))
}

fn is_build_tool(path: &Path) -> bool {
    BUILD_TOOLS.split(' ').any(|tool| path.ends_with(tool))
        && path.metadata().is_ok_and(|it| it.mode() & 0o111 != 0)
}
