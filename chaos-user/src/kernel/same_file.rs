//! Whether two files are one to a uprobe.
//!
//! Each overlay mount shows a file of an image under a device of its own, while the kernel attaches
//! to the file underneath. Probes that are attached through two containers would each run in both.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::ptr::null_mut;

/// A snapshot's copy of a file has the same inode number and times. Only the file itself has the
/// same pages in the page cache.
pub fn is_same_file(one: &File, other: &File) -> io::Result<bool> {
    let traits = |file: &File| {
        let found = file.metadata()?;
        io::Result::Ok((found.size(), found.ctime(), found.ctime_nsec()))
    };
    if traits(one)? != traits(other)? {
        return Ok(false);
    }
    // The kernel may move a page between two looks.
    for _ in 0..3 {
        match [first_frame(one)?, first_frame(other)?] {
            [Some(one), Some(other)] if one != other => {}
            _ => return Ok(true),
        }
    }
    Ok(false)
}

/// The page frame of the file's start; `None` if the kernel does not tell.
fn first_frame(file: &File) -> io::Result<Option<u64>> {
    const FRAME_BITS: u64 = (1 << 55) - 1;
    const PRESENT: u64 = 1 << 63;
    let pagemap = match File::open("/proc/self/pagemap") {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        opened => opened?,
    };
    let flags = libc::MAP_PRIVATE | libc::MAP_POPULATE;
    // SAFETY: the kernel picks a free address, and the memory is never touched.
    let start = unsafe { libc::mmap(null_mut(), 1, libc::PROT_READ, flags, file.as_raw_fd(), 0) };
    if start == libc::MAP_FAILED {
        return Err(io::Error::last_os_error());
    }
    let mut entry = [0; size_of::<u64>()];
    let offset = start.addr() as u64 / procfs::page_size() * entry.len() as u64;
    let read = pagemap.read_exact_at(&mut entry, offset);
    // SAFETY: it is the mapping from above, which nothing refers to.
    unsafe { libc::munmap(start, 1) };
    let entry = read.map(|()| u64::from_ne_bytes(entry))?;
    Ok(Some(entry & FRAME_BITS).filter(|&frame| entry & PRESENT != 0 && frame != 0))
}
