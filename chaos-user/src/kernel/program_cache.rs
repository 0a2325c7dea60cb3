//! Keeps loaded programs between the runs of one process. Verifying them and making their maps costs
//! several times as much as all the rest of a short run.
//!
//! What is kept is attached to nothing and is not pinned, so it ends with the process.

use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::ptr::null;

use anyhow::Result;
use aya::maps::{Map, MapData};
use chaos_ebpf::Settings;

use super::programs::Programs;

/// Each takes some 50 MB of the kernel's memory.
const MOST_KEPT: usize = 2;

/// The commands of bpf(2).
const MAP_UPDATE_ELEM: i32 = 2;
const MAP_DELETE_ELEM: i32 = 3;
const MAP_GET_NEXT_KEY: i32 = 4;

/// The arrays that the kernel or an earlier run has written, and that a run does not write anew.
const COUNTERS: [&str; 3] = ["RULES", "RULE_COUNTS", "TOTALS"];

/// The latest is last.
#[derive(Default)]
pub struct ProgramCache(Vec<Programs>);

impl ProgramCache {
    pub(super) fn load(&mut self, settings: &Settings, diverts: bool) -> Result<Programs> {
        let found = self.0.iter().position(|it| it.suits(settings, diverts));
        match found.map(|index| self.0.remove(index)) {
            Some(programs) if reset(&programs).is_ok() => Ok(programs),
            _ => Programs::load(settings, diverts),
        }
    }

    pub(super) fn keep(&mut self, programs: Programs) {
        if self.0.len() == MOST_KEPT {
            self.0.remove(0);
        }
        self.0.push(programs);
    }
}

fn reset(programs: &Programs) -> Result<()> {
    programs.maps().try_for_each(|(name, map)| match map {
        Map::HashMap(map) | Map::LruHashMap(map) => empty(map),
        Map::Array(map) if COUNTERS.contains(&name) => fill_with_zeros(map),
        _ => Ok(()),
    })
}

fn empty(map: &MapData) -> Result<()> {
    let mut key = vec![0_u8; map.info()?.key_size() as usize];
    loop {
        // SAFETY: the kernel writes one key, for which there is room.
        match unsafe { call(MAP_GET_NEXT_KEY, map, null(), key.as_mut_ptr()) } {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            found => found?,
        }
        // SAFETY: the kernel reads one key.
        unsafe { call(MAP_DELETE_ELEM, map, key.as_ptr(), null()) }?;
    }
}

fn fill_with_zeros(map: &MapData) -> Result<()> {
    let info = map.info()?;
    let zeros = vec![0_u8; info.value_size() as usize];
    for index in 0..info.max_entries() {
        // SAFETY: the kernel reads an array's key, which is a `u32`, and one value.
        unsafe {
            call(
                MAP_UPDATE_ELEM,
                map,
                (&raw const index).cast(),
                zeros.as_ptr(),
            )
        }?;
    }
    Ok(())
}

/// aya reaches a map only through the types of its keys and values, which most have in the programs alone.
///
/// # Safety
///
/// Both pointers must be valid for what the command reads and writes through them.
unsafe fn call(command: i32, map: &MapData, key: *const u8, value: *const u8) -> io::Result<()> {
    #[repr(C)]
    struct Element {
        map_fd: u32,
        padding: u32,
        key: u64,
        value: u64,
        flags: u64,
    }
    let element = Element {
        map_fd: map.fd().as_fd().as_raw_fd().cast_unsigned(),
        padding: 0,
        key: key.expose_provenance() as u64,
        value: value.expose_provenance() as u64,
        flags: 0,
    };
    // SAFETY: the caller's promise, and the structure is the kernel's `bpf_attr` for these commands.
    let outcome = unsafe {
        libc::syscall(
            libc::SYS_bpf,
            command,
            &raw const element,
            size_of::<Element>(),
        )
    };
    Ok(nix::errno::Errno::result(outcome).map(drop)?)
}
