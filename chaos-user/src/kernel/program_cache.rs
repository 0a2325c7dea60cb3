//! Keeps loaded programs between the runs of one process. Verifying them and making their maps costs
//! several times as much as all the rest of a short run.
//!
//! What is kept is attached to nothing and is not pinned, so it ends with the process.

use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::ptr::null;

use anyhow::Result;
use aya::maps::{Map, MapData};
use aya_obj::generated::bpf_attr;
use aya_obj::generated::bpf_cmd::{
    self, BPF_MAP_DELETE_ELEM, BPF_MAP_GET_NEXT_KEY, BPF_MAP_UPDATE_ELEM,
};
use chaos_ebpf::Settings;

use super::bpf_syscall::{address, bpf};
use super::programs::Programs;

/// Each takes some 50 MB of the kernel's memory.
const MOST_KEPT: usize = 2;

/// The arrays that the kernel or an earlier run has written, and that a run does not write anew.
const WRITTEN_ARRAYS: [&str; 4] = ["RULES", "RULE_COUNTS", "TOTALS", "WIRE_SLOTS"];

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
        Map::Array(map) if WRITTEN_ARRAYS.contains(&name) => fill_with_zeros(map),
        _ => Ok(()),
    })
}

fn empty(map: &MapData) -> Result<()> {
    let mut key = vec![0_u8; map.info()?.key_size() as usize];
    loop {
        // SAFETY: the kernel writes one key, for which there is room.
        match unsafe { call(BPF_MAP_GET_NEXT_KEY, map, null(), key.as_mut_ptr()) } {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            found => found?,
        }
        // SAFETY: the kernel reads one key.
        unsafe { call(BPF_MAP_DELETE_ELEM, map, key.as_ptr(), null()) }?;
    }
}

fn fill_with_zeros(map: &MapData) -> Result<()> {
    let info = map.info()?;
    let zeros = vec![0_u8; info.value_size() as usize];
    for index in 0..info.max_entries() {
        // SAFETY: the kernel reads an array's key, which is a `u32`, and one value.
        unsafe {
            call(
                BPF_MAP_UPDATE_ELEM,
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
unsafe fn call(
    command: bpf_cmd,
    map: &MapData,
    key: *const u8,
    value: *const u8,
) -> io::Result<()> {
    let fill = |attributes: &mut bpf_attr| {
        attributes.__bindgen_anon_2.map_fd = map.fd().as_fd().as_raw_fd().cast_unsigned();
        attributes.__bindgen_anon_2.key = address(key);
        attributes.__bindgen_anon_2.__bindgen_anon_1.value = address(value);
    };
    // SAFETY: the caller's promise.
    unsafe { bpf(command, fill) }.map(drop)
}
