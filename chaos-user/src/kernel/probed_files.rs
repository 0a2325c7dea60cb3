//! Attaches uprobes to each file once, and takes them off before the file is written over.

use std::collections::HashMap;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::Result;

use super::same_file::is_same_file;
use super::tls_libraries::Contents;
use super::uprobe_programs::UprobePrograms;
use crate::target::symbols::FileId;

/// What a file is searched for.
pub type Purpose = &'static str;

/// With the time of the file's last change, since a rebuilt program can have the old one's inode.
type Key = (Purpose, FileId, (i64, i64));

#[derive(Default)]
pub struct ProbedFiles {
    /// Those whose uprobes wait for the verifier.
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
}

impl ProbedFiles {
    /// Gives what is attached, or `None` while the verifier is at work on it.
    pub fn attach(
        &mut self,
        file: File,
        purpose: Purpose,
        search: impl FnOnce(&File) -> Contents,
        programs: &mut UprobePrograms,
    ) -> Result<Option<Contents>> {
        let found = file.metadata()?;
        let changed = (found.ctime(), found.ctime_nsec());
        let key = (purpose, (found.dev(), found.ino()), changed);
        if let Some(contents) = self.done.get(&key) {
            return Ok(Some(contents.clone()));
        }
        let mut contents = self.searched.remove(&key).unwrap_or_else(|| search(&file));
        for library in contents.uprobes.clone().into_iter().map(|it| it.library) {
            if let Err(error) = library.require_safe_probes() {
                contents.uprobes.retain(|it| it.library != library);
                contents.obstacles = vec![format!("is not probed, since {error:#}")];
            }
        }
        let prefixes = contents.uprobes.iter().map(|it| it.library.prefix());
        if prefixes.filter(|prefix| !programs.prepare(prefix)).count() != 0 {
            self.searched.insert(key, contents);
            return Ok(None);
        }
        if !contents.uprobes.is_empty() {
            contents = self.attach_once(key, file, contents, programs)?;
        }
        self.done.insert(key, contents.clone());
        Ok(Some(contents))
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
            std::thread::spawn(move || drop((links, file)));
            released.push(inode);
        }
        released
    }

    fn attach_once(
        &mut self,
        key: Key,
        file: File,
        contents: Contents,
        programs: &mut UprobePrograms,
    ) -> Result<Contents> {
        for earlier in self.probed.iter().filter(|it| it.key.0 == key.0) {
            if is_same_file(&file, &earlier.file)? {
                return Ok(self.done.get(&earlier.key).cloned().unwrap_or_default());
            }
        }
        let (path, is_leased) = (path_of(&file), take_lease(&file));
        self.probed.push(Probed {
            key,
            file,
            is_leased,
        });
        let mut uprobes = contents.uprobes.iter();
        let attached = uprobes.try_for_each(|it| programs.attach(it.program, &path, it.offset));
        Ok(match attached {
            Ok(()) => contents,
            // It counts as done, since a second try must not attach anything twice.
            Err(error) => Contents {
                uprobes: Vec::new(),
                obstacles: vec![format!("cannot be probed: {error:#}")],
            },
        })
    }
}

/// It outlasts the process through which the file was found.
fn path_of(file: &File) -> PathBuf {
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
    fn has_writer(&self) -> bool {
        // SAFETY: the call takes only numbers.
        let lease = || unsafe { libc::fcntl(self.file.as_raw_fd(), libc::F_GETLEASE) };
        self.is_leased && lease() == libc::F_UNLCK
    }
}
