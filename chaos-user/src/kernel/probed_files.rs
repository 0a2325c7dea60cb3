//! Attaches uprobes to each file once, and takes them off before the file is written over.
//!
//! The run's loop calls this, and must renew its lease. So a large file is searched on another
//! thread, and the work on a file can take several calls.

use std::collections::HashMap;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::panic::resume_unwind;
use std::path::PathBuf;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Result;

use super::now;
use super::same_file::is_same_file;
use super::tls_libraries::Contents;
use super::uprobe_programs::UprobePrograms;
use crate::target::symbols::FileId;

/// What a file is searched for.
pub type Purpose = &'static str;

/// With the time of the file's last change, since a rebuilt program can have the old one's inode.
type Key = (Purpose, FileId, (i64, i64));

/// A smaller file is searched in less time than it takes to ask again.
const LARGE_FILE: u64 = 1 << 20;

/// No uprobe or file is begun once a call has taken so long. Go needs over a dozen uprobes, and
/// psql maps some thirty small files.
pub const ATTACHING_A_CALL: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct ProbedFiles {
    searching: HashMap<Key, JoinHandle<Contents>>,
    searched: HashMap<Key, Contents>,
    /// What was attached. It is nothing for most files, and for one whose uprobes failed.
    done: HashMap<Key, Contents>,
    probed: Vec<Probed>,
}

/// A file that has uprobes. It stays open for its lease, and to be known under another mount.
struct Probed {
    key: Key,
    file: File,
    is_leased: bool,
    contents: Contents,
    /// How many of its uprobes are attached.
    attached: usize,
}

impl ProbedFiles {
    /// Gives what is attached, or `None` if this must be called again.
    pub fn attach(
        &mut self,
        file: File,
        purpose: Purpose,
        search: impl FnOnce(&File) -> Contents + Send + 'static,
        programs: &mut UprobePrograms,
    ) -> Result<Option<Contents>> {
        let found = file.metadata()?;
        let changed = (found.ctime(), found.ctime_nsec());
        let key = (purpose, (found.dev(), found.ino()), changed);
        if let Some(contents) = self.done.get(&key) {
            return Ok(Some(contents.clone()));
        }
        self.end_searches(JoinHandle::is_finished);
        let contents = match self.searched.get(&key) {
            Some(contents) => contents.clone(),
            None if found.len() < LARGE_FILE => search(&file),
            None => {
                let start = || thread::spawn(move || search(&file));
                self.searching.entry(key).or_insert_with(start);
                return Ok(None);
            }
        };
        let mut contents = without_unsafe_probes(contents);
        let prefixes = contents.uprobes.iter().map(|it| it.library.prefix());
        if prefixes.filter(|prefix| !programs.prepare(prefix)).count() != 0 {
            return Ok(None);
        }
        if !contents.uprobes.is_empty() {
            match self.find_or_add(key, file, contents)?.go_on(programs) {
                Some(attached) => contents = attached,
                None => return Ok(None),
            }
        }
        self.searched.remove(&key);
        self.done.insert(key, contents.clone());
        Ok(Some(contents))
    }

    pub fn files_done(&self) -> usize {
        self.done.len()
    }

    pub fn is_searching(&self) -> bool {
        self.searching.values().any(|it| !it.is_finished())
    }

    /// Waits for those that are chosen.
    pub fn end_searches(&mut self, chosen: impl Fn(&JoinHandle<Contents>) -> bool) {
        for (key, thread) in self.searching.extract_if(|_, it| chosen(it)) {
            let contents = thread.join().unwrap_or_else(|panic| resume_unwind(panic));
            self.searched.insert(key, contents);
        }
    }

    /// A uprobe stays at its offset when a program is copied over the old one, and would break an
    /// instruction of the new. So whoever opens a probed file to write waits until this is called.
    /// Gives the inodes of those that have lost their uprobes.
    pub fn release_overwritten(&mut self, programs: &mut UprobePrograms) -> Vec<u64> {
        let mut released = Vec::new();
        for Probed { key, file, .. } in self.probed.extract_if(.., |it| it.has_writer()) {
            // Under another mount the same file has another device.
            let (_, (_, inode), _) = key;
            self.done.retain(|&(_, (_, other), _), _| other != inode);
            let links = programs.take_links(&path_of(&file));
            // Each link takes the kernel a while. The lease ends with the file, after them.
            thread::spawn(move || drop((links, file)));
            released.push(inode);
        }
        released
    }

    fn find_or_add(&mut self, key: Key, file: File, contents: Contents) -> Result<&mut Probed> {
        for index in 0..self.probed.len() {
            let earlier = &self.probed[index];
            if earlier.key.0 == key.0 && is_same_file(&file, &earlier.file)? {
                return Ok(&mut self.probed[index]);
            }
        }
        Ok(self.probed.push_mut(Probed {
            key,
            is_leased: take_lease(&file),
            file,
            contents,
            attached: 0,
        }))
    }
}

fn without_unsafe_probes(mut contents: Contents) -> Contents {
    contents.uprobes.retain(|uprobe| {
        let verdict = uprobe.library.require_safe_probes();
        if let Err(error) = &verdict {
            contents.obstacles = vec![format!("is not probed, since {error:#}")];
        }
        verdict.is_ok()
    });
    contents
}

/// It outlasts the process through which the file was found.
pub fn path_of(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// False where the file system has no leases, and then nothing holds a writer back.
fn take_lease(file: &File) -> bool {
    const F_SETSIG: i32 = 10;
    // The kernel tells of a writer by SIGIO, which would end pgchaos. SIGURG is ignored.
    // SAFETY: both calls take only numbers.
    unsafe {
        libc::fcntl(file.as_raw_fd(), F_SETSIG, libc::SIGURG) == 0
            && libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_RDLCK) == 0
    }
}

impl Probed {
    /// Attaches more of its uprobes. Gives them once none is left.
    fn go_on(&mut self, programs: &mut UprobePrograms) -> Option<Contents> {
        let (path, until) = (path_of(&self.file), now() + ATTACHING_A_CALL);
        while let Some(uprobe) = self.contents.uprobes.get(self.attached) {
            (now() < until).then_some(())?;
            if let Err(error) = programs.attach(uprobe.program, &path, uprobe.offset) {
                self.contents = Contents {
                    uprobes: Vec::new(),
                    obstacles: vec![format!("cannot be probed: {error:#}")],
                };
            }
            self.attached += 1;
        }
        Some(self.contents.clone())
    }

    fn has_writer(&self) -> bool {
        // SAFETY: the call takes only numbers.
        let lease = || unsafe { libc::fcntl(self.file.as_raw_fd(), libc::F_GETLEASE) };
        self.is_leased && lease() == libc::F_UNLCK
    }
}
