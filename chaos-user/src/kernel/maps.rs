//! How user space writes to the programs' maps.

use std::collections::HashMap as Table;
use std::os::fd::{AsFd, OwnedFd};

use anyhow::{Context, Result};
use aya::maps::{Array, HashMap, IterableMap, Map, MapData};
use chaos_ebpf::{Membership, RequestPattern};

use super::programs::Programs;
use crate::experiment::{Fault, Refusal};
use crate::faults::matchers::Matchers;

/// Lets the shared types into aya's maps without their crate depending on aya.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Plain<T>(pub T);

// SAFETY: `bytemuck::Pod` promises what aya's trait asks: no padding, and any bits are valid.
unsafe impl<T: bytemuck::Pod> aya::Pod for Plain<T> {}

/// A duplicate of the map's descriptor, which outlasts the map.
pub fn descriptor_of(map: &Map) -> Result<OwnedFd> {
    let (Map::Array(map) | Map::HashMap(map) | Map::LruHashMap(map) | Map::RingBuf(map)) = map
    else {
        anyhow::bail!("the object has a map of an unknown type");
    };
    Ok(map.fd().as_fd().try_clone_to_owned()?)
}

pub fn write_matchers(programs: &mut Programs, matchers: &Matchers) -> Result<()> {
    let mut tables: Array<MapData, _> = programs.take_map("WIRE_TABLES")?;
    tables.set(0, Plain(matchers.on_the_wire.tables), 0)?;
    tables.set(1, Plain(matchers.in_the_agent.tables), 0)?;
    // The texts are the same in both, and so is the automaton.
    let mut states: Array<MapData, _> = programs.take_map("WIRE_STATES")?;
    for (index, &state) in matchers.on_the_wire.states.iter().enumerate() {
        states.set(index as u32, Plain(state), 0)?;
    }
    Ok(())
}

pub fn write_request_patterns(programs: &mut Programs, faults: &[Fault]) -> Result<()> {
    let mut patterns: Array<MapData, _> = programs.take_map("REQUEST_PATTERNS")?;
    for (index, fault) in (0..).zip(faults) {
        if let Some(line) = fault.trigger.request_line() {
            let pattern = RequestPattern::new(&line).context("a fault's `path` is too long")?;
            patterns.set(index, Plain(pattern), 0)?;
        }
    }
    Ok(())
}

/// A map of memberships that only user space writes, so that it can write just what changed.
pub struct Mirror {
    map: HashMap<MapData, u64, Plain<Membership>>,
    written: Table<u64, Membership>,
    what: &'static str,
    room: u32,
}

impl Mirror {
    pub fn take(programs: &mut Programs, name: &str, what: &'static str) -> Result<Self> {
        let map: HashMap<MapData, u64, Plain<Membership>> = programs.take_map(name)?;
        let room = map.map().info()?.max_entries();
        Ok(Self {
            map,
            written: Table::new(),
            what,
            room,
        })
    }

    pub fn set_all(&mut self, wanted: Table<u64, Membership>) -> Result<()> {
        require_room(wanted.len(), self.what, self.room)?;
        for key in self.written.keys().filter(|key| !wanted.contains_key(key)) {
            self.map.remove(key)?;
        }
        let is_new = |(key, it): &(&u64, &Membership)| self.written.get(key) != Some(it);
        let no_room = || format!("the kernel has no room for the target's {}", self.what);
        for (key, &membership) in wanted.iter().filter(is_new) {
            (self.map.insert(key, Plain(membership), 0)).with_context(no_room)?;
        }
        self.written = wanted;
        Ok(())
    }
}

/// The kernel's tables have fixed sizes, and a target that does not fit them is refused.
pub fn require_room(count: usize, what: &str, room: u32) -> Result<(), Refusal> {
    if count <= room as usize {
        return Ok(());
    }
    Err(Refusal(format!(
        "the target has {count} {what}, and the limit is {room}. Aim at a part of it."
    )))
}

#[test]
fn a_table_may_be_full_and_no_more() {
    assert!(require_room(8, "processes", 8).is_ok());
    let refusal = require_room(9, "processes", 8).unwrap_err();
    assert!(refusal.0.contains("9 processes, and the limit is 8"));
}
