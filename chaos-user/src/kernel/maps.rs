//! The maps that user space shares with the programs.

use std::collections::HashMap as Table;
use std::hash::Hash;

use anyhow::{Context, Result};
use aya::Ebpf;
use aya::maps::{Array, HashMap, IterableMap, Map, MapData, MapError, RingBuf};
use chaos_ebpf::wire::{Session, State, Tables};
use chaos_ebpf::{Connection, Endpoint, Membership, Rule, RuleCounts, Switch, Totals, UprobeSite};

use super::capacity::require_room;
use crate::faults::matchers::Matchers;

/// Only its keys are used here. A session has two words of the hooks' own after it.
type Sessions = HashMap<MapData, u64, [u8; size_of::<Session>() + 16]>;

/// Lets the shared types into aya's maps without their crate depending on aya.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Plain<T>(pub T);

// SAFETY: `bytemuck::Pod` promises what aya's trait asks: no padding, and any bits are valid.
unsafe impl<T: bytemuck::Pod> aya::Pod for Plain<T> {}

pub struct Maps {
    pub switch: Array<MapData, Plain<Switch>>,
    pub rules: Array<MapData, Plain<Rule>>,
    pub rule_counts: Array<MapData, Plain<RuleCounts>>,
    pub totals: Array<MapData, Plain<Totals>>,
    pub endpoints: HashMap<MapData, Plain<Endpoint>, u8>,
    pub connections: HashMap<MapData, u64, Plain<Connection>>,
    pub decided: HashMap<MapData, u64, Plain<Membership>>,
    pub taps: HashMap<MapData, u64, Plain<UprobeSite>>,
    pub tapped: HashMap<MapData, u32, u8>,
    pub isn_keys: HashMap<MapData, u64, u64>,
    sessions: Sessions,
    tables: Array<MapData, Plain<Tables>>,
    states: Array<MapData, Plain<State>>,
    pub processes: Mirror<u64>,
    pub cgroups: Mirror<u64>,
    pub events: RingBuf<MapData>,
    pub segments: RingBuf<MapData>,
}

impl Maps {
    pub fn take(ebpf: &mut Ebpf) -> Result<Self> {
        Ok(Self {
            switch: take(ebpf, "SWITCH")?,
            rules: take(ebpf, "RULES")?,
            rule_counts: take(ebpf, "RULE_COUNTS")?,
            totals: take(ebpf, "TOTALS")?,
            endpoints: take(ebpf, "ENDPOINTS")?,
            connections: take(ebpf, "CONNECTIONS")?,
            decided: take(ebpf, "DECIDED")?,
            taps: take(ebpf, "UPROBE_SITES")?,
            tapped: take(ebpf, "PROBED_PIDS")?,
            isn_keys: take(ebpf, "ISN_KEYS")?,
            sessions: take(ebpf, "WIRE_SESSIONS")?,
            tables: take(ebpf, "WIRE_TABLES")?,
            states: take(ebpf, "WIRE_STATES")?,
            processes: Mirror::take(ebpf, "PROCESSES", "processes")?,
            cgroups: Mirror::take(ebpf, "CGROUPS", "cgroups")?,
            events: take(ebpf, "EVENTS")?,
            segments: take(ebpf, "SEGMENTS")?,
        })
    }

    pub fn write_matchers(&mut self, matchers: &Matchers) -> Result<()> {
        self.tables.set(0, Plain(matchers.on_the_wire.tables), 0)?;
        self.tables.set(1, Plain(matchers.in_the_agent.tables), 0)?;
        // The texts are the same in both, and so is the automaton.
        for (index, &state) in matchers.on_the_wire.states.iter().enumerate() {
            self.states.set(index as u32, Plain(state), 0)?;
        }
        Ok(())
    }

    pub fn lacks_room_for_sessions(&mut self) -> bool {
        const NO_COOKIE: u64 = 0;
        let is_full = self.sessions.insert(NO_COOKIE, [0; _], 0).is_err();
        let _ = self.sessions.remove(&NO_COOKIE);
        is_full
    }

    /// Removes what the kernel keeps for a connection, if it has not done so itself.
    pub fn forget(&mut self, cookie: u64) {
        if let Ok(Plain(connection)) = self.connections.get(&cookie, 0) {
            let _ = (
                self.connections.remove(&cookie),
                self.isn_keys.remove(&connection.tls.isn_key),
            );
            let _ = (
                self.sessions.remove(&cookie),
                self.sessions.remove(&connection.tls.session),
            );
        }
        let _ = (self.decided.remove(&cookie), self.taps.remove(&cookie));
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
    map: HashMap<MapData, K, Plain<Membership>>,
    written: Table<K, Membership>,
    what: &'static str,
    room: u32,
}

impl<K: aya::Pod + Eq + Hash> Mirror<K> {
    fn take(ebpf: &mut Ebpf, name: &str, what: &'static str) -> Result<Self> {
        let map: HashMap<MapData, K, Plain<Membership>> = take(ebpf, name)?;
        let room = map.map().info()?.max_entries();
        Ok(Self {
            map,
            written: Table::new(),
            what,
            room,
        })
    }

    pub fn set_all(&mut self, wanted: Table<K, Membership>) -> Result<()> {
        require_room(wanted.len(), self.what, self.room)?;
        for key in self.written.keys().filter(|key| !wanted.contains_key(key)) {
            self.map.remove(key)?;
        }
        for (key, &membership) in wanted
            .iter()
            .filter(|(key, membership)| self.written.get(key) != Some(membership))
        {
            self.map
                .insert(key, Plain(membership), 0)
                .with_context(|| {
                    format!("the kernel has no room for the target's {}", self.what)
                })?;
        }
        self.written = wanted;
        Ok(())
    }
}
