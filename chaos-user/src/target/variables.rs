//! Reads a backend's exported variables from its memory, without stopping it.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::time::Duration;

use bytemuck::Pod;
use object::{Object, ObjectSymbol, ReadCache};
use procfs::process::Process;

use super::is_idle_outside_transaction;

#[derive(Default)]
pub struct Variables {
    /// How far each lies from the entry point, by the program's device and inode.
    distances: HashMap<((u64, u64), &'static str), Option<u64>>,
}

impl Variables {
    pub fn read<T: Pod>(&mut self, backend: u32, name: &'static str) -> Option<T> {
        let process = Process::new(backend.try_into().ok()?).ok()?;
        let entry_point = *process.auxv().ok()?.get(&libc::AT_ENTRY)?;
        let address = entry_point.wrapping_add(self.distance_in(backend, name)?);
        read_memory(&process.mem().ok()?, address)
    }

    /// After how long the server ends this session, if it sits idle as it is now.
    pub fn idle_timeout(&mut self, backend: u32) -> Option<Duration> {
        let name = match is_idle_outside_transaction(backend)? {
            true => "IdleSessionTimeout",
            false => "IdleInTransactionSessionTimeout",
        };
        let milliseconds = self.read::<u32>(backend, name).filter(|&it| it != 0)?;
        Some(Duration::from_millis(milliseconds.into()))
    }

    fn distance_in(&mut self, backend: u32, name: &'static str) -> Option<u64> {
        let program = File::open(format!("/proc/{backend}/exe")).ok()?;
        let metadata = program.metadata().ok()?;
        let known = self
            .distances
            .entry(((metadata.dev(), metadata.ino()), name));
        *known.or_insert_with(|| {
            let cache = ReadCache::new(program);
            let elf = object::File::parse(&cache).ok().filter(Object::is_64)?;
            let symbol = elf.dynamic_symbols().find(|it| it.name() == Ok(name))?;
            Some(symbol.address().wrapping_sub(elf.entry()))
        })
    }
}

pub fn read_memory<T: Pod>(memory: &File, address: u64) -> Option<T> {
    let mut value = T::zeroed();
    let bytes = bytemuck::bytes_of_mut(&mut value);
    memory.read_exact_at(bytes, address).ok().map(|()| value)
}
