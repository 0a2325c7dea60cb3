//! Files and folders that root makes for the invoker, in places that others may write to.
//!
//! Paths are walked a descriptor at a time, so nothing can be swapped between check and use.

use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, open, openat, readlinkat};
use nix::sys::stat::{Mode, fstat, mkdirat};
use nix::unistd::fchownat;

use super::Invoker;

/// The kernel's own limit.
const MAX_LINK_DEPTH: u32 = 40;
const HANDLE: OFlag = OFlag::O_PATH
    .union(OFlag::O_NOFOLLOW)
    .union(OFlag::O_CLOEXEC);

impl Invoker {
    /// Makes the missing folders of `path`, and gives only those to the user.
    pub fn create_dir_all(&self, path: &Path) -> Result<()> {
        current_folder(path)
            .and_then(|start| walk(start, path, Some(self), 0))
            .map(drop)
            .with_context(|| format!("cannot make the folder {}", path.display()))
    }

    /// An empty file. One that was there before keeps its owner.
    pub fn create(&self, path: &Path) -> Result<File> {
        let file = self.append(path)?;
        file.set_len(0)
            .with_context(|| format!("cannot empty {}", path.display()))?;
        Ok(file)
    }

    pub(super) fn append(&self, path: &Path) -> Result<File> {
        self.open_plain_file(path)
            .with_context(|| format!("cannot write {}", path.display()))
    }

    fn open_plain_file(&self, path: &Path) -> Result<File> {
        let parts = path.parent().zip(path.file_name());
        let (parent, name) = parts.context("it names no file")?;
        let parent = walk(current_folder(path)?, parent, None, 0)?;
        // Without O_NONBLOCK, a FIFO in the file's place would hang the run.
        let careful = OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC;
        let flags = OFlag::O_WRONLY | OFlag::O_APPEND | careful;
        let fresh = flags | OFlag::O_CREAT | OFlag::O_EXCL;
        match openat(&parent, name, fresh, Mode::from_bits_truncate(0o666)) {
            Ok(file) => return self.own_handle(&file).map(|()| file.into()),
            Err(Errno::EEXIST) => {}
            Err(error) => return Err(error.into()),
        }
        let file = match openat(&parent, name, flags, Mode::empty()) {
            Err(Errno::ELOOP) => bail!("it is a symbolic link; remove it, or write elsewhere"),
            opened => File::from(opened?),
        };
        let found = file.metadata()?;
        ensure!(
            found.is_file() && found.nlink() == 1,
            "it is a hard link or a special file; remove it, or write elsewhere"
        );
        Ok(file)
    }

    pub fn own_handle(&self, handle: impl AsFd) -> Result<()> {
        if !self.is_ourselves() {
            let (uid, gid) = (Some(self.uid()), Some(self.gid()));
            match fchownat(handle, "", uid, gid, AtFlags::AT_EMPTY_PATH) {
                // FAT and the shared folders of virtual machines have no owners to change.
                Ok(()) | Err(Errno::EPERM | Errno::EOPNOTSUPP) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }
}

fn current_folder(path: &Path) -> Result<OwnedFd> {
    let start = if path.is_absolute() { "/" } else { "." };
    Ok(open(start, HANDLE, Mode::empty())?)
}

/// Opens the folder `path`. With a `maker`, missing folders are made for that user.
fn walk(mut folder: OwnedFd, path: &Path, maker: Option<&Invoker>, depth: u32) -> Result<OwnedFd> {
    ensure!(depth < MAX_LINK_DEPTH, Errno::ELOOP);
    for name in path {
        let made =
            maker.filter(|_| mkdirat(&folder, name, Mode::from_bits_truncate(0o777)).is_ok());
        let next = match openat(&folder, name, HANDLE, Mode::empty()) {
            // Asking again tells why it could not be made.
            Err(Errno::ENOENT) if maker.is_some() => {
                mkdirat(&folder, name, Mode::from_bits_truncate(0o777))?;
                bail!("{} vanished while it was being made", name.display());
            }
            opened => opened?,
        };
        let found = fstat(&next)?;
        folder = match found.st_mode & libc::S_IFMT {
            libc::S_IFDIR => {
                made.map_or(Ok(()), |maker| maker.own_handle(&next))?;
                next
            }
            libc::S_IFLNK => {
                let target = walk(folder, Path::new(&readlinkat(&next, "")?), None, depth + 1)?;
                // A link to its maker's own folder leads nowhere that they could not write anyway.
                ensure!(
                    found.st_uid == 0 || found.st_uid == fstat(&target)?.st_uid,
                    "{} is a symbolic link to someone else's folder; give the real path instead",
                    name.display()
                );
                target
            }
            _ => bail!("{} is not a folder", name.display()),
        };
    }
    Ok(folder)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::io::Write;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn new_folders_and_files_belong_to_the_invoker() {
        let (top, user) = (tempfile::tempdir().unwrap(), Invoker::detect());
        let file = top.path().join("a/b/file");
        user.create_dir_all(file.parent().unwrap()).unwrap();
        for text in ["a longer text", "short"] {
            write!(user.create(&file).unwrap(), "{text}").unwrap();
        }
        assert_eq!(fs::read(&file).unwrap(), b"short");
        for made in file.ancestors().take(3) {
            assert_eq!(made.metadata().unwrap().uid(), user.uid().as_raw());
        }
    }

    #[test]
    fn a_link_in_place_of_the_file_is_not_written_through() {
        let top = tempfile::tempdir().unwrap();
        let [precious, soft, hard] = ["precious", "soft", "hard"].map(|name| top.path().join(name));
        fs::write(&precious, "kept").unwrap();
        symlink(&precious, &soft).unwrap();
        fs::hard_link(&precious, &hard).unwrap();
        for link in [soft, hard] {
            let error = Invoker::detect().create(&link).unwrap_err();
            assert!(format!("{error:#}").contains("link"), "{error:#}");
        }
        assert_eq!(fs::read(&precious).unwrap(), b"kept");
    }

    #[test]
    fn a_link_to_ones_own_folder_is_followed_and_a_loop_is_not() {
        let (top, user) = (tempfile::tempdir().unwrap(), Invoker::detect());
        fs::create_dir(top.path().join("real")).unwrap();
        symlink("real", top.path().join("link")).unwrap();
        symlink("loop", top.path().join("loop")).unwrap();
        user.create_dir_all(&top.path().join("link/out")).unwrap();
        assert!(top.path().join("real/out").is_dir());
        assert!(user.create_dir_all(&top.path().join("loop/out")).is_err());
    }
}
