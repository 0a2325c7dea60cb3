//! The maps that user space shares with the programs.

use std::collections::HashMap as Table;
use std::hash::Hash;

use anyhow::{Context, Result};
use aya::Ebpf;
use aya::maps::{Array, HashMap, Map, MapData, MapError, RingBuf};
use chaos_ebpf::{Connection, Rule, Standing, Switch, Totals};

/// Lets the shared types into aya's maps without their crate depending on aya.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Plain<T>(pub T);

// SAFETY: `bytemuck::Pod` promises what aya's trait asks: no padding, and any bits are valid.
unsafe impl<T: bytemuck::Pod> aya::Pod for Plain<T> {}

pub struct Maps {
    pub switch: Array<MapData, Plain<Switch>>,
    pub rules: Array<MapData, Plain<Rule>>,
    pub totals: Array<MapData, Plain<Totals>>,
    pub connections: HashMap<MapData, u64, Plain<Connection>>,
    pub decided: HashMap<MapData, u64, Plain<Standing>>,
    pub processes: Mirror<u32>,
    pub cgroups: Mirror<u64>,
    pub events: RingBuf<MapData>,
    pub segments: RingBuf<MapData>,
}

impl Maps {
    pub fn take(ebpf: &mut Ebpf) -> Result<Self> {
        Ok(Self {
            switch: take(ebpf, "SWITCH")?,
            rules: take(ebpf, "RULES")?,
            totals: take(ebpf, "TOTALS")?,
            connections: take(ebpf, "CONNECTIONS")?,
            decided: take(ebpf, "DECIDED")?,
            processes: Mirror {
                map: take(ebpf, "PROCESSES")?,
                written: Table::new(),
            },
            cgroups: Mirror {
                map: take(ebpf, "CGROUPS")?,
                written: Table::new(),
            },
            events: take(ebpf, "EVENTS")?,
            segments: take(ebpf, "SEGMENTS")?,
        })
    }
}

pub fn take<T: TryFrom<Map, Error = MapError>>(ebpf: &mut Ebpf, name: &str) -> Result<T> {
    Ok(ebpf
        .take_map(name)
        .with_context(|| format!("the object has no map {name}"))?
        .try_into()?)
}

/// A map of standings that only user space writes, so that it can write just what changed.
pub struct Mirror<K> {
    map: HashMap<MapData, K, Plain<Standing>>,
    written: Table<K, Standing>,
}

impl<K: aya::Pod + Eq + Hash> Mirror<K> {
    pub fn set_all(&mut self, wanted: Table<K, Standing>) -> Result<()> {
        for key in self.written.keys().filter(|key| !wanted.contains_key(key)) {
            self.map.remove(key)?;
        }
        for (key, &standing) in wanted
            .iter()
            .filter(|(key, standing)| self.written.get(key) != Some(standing))
        {
            self.map
                .insert(key, Plain(standing), 0)
                .context("the target has too many processes or cgroups")?;
        }
        self.written = wanted;
        Ok(())
    }
}
