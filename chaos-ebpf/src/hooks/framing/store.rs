//! The maps behind the framing's [`Store`].
//!
//! Those that grow with the traffic evict their oldest entries, so a closed connection needs no
//! sweep. The parser notices an entry that is missing, and so a failed update needs no handling.

use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, LruHashMap};
use chaos_ebpf::MAX_NAMES;
use chaos_ebpf::wire::{Change, MAX_STATES, Name, Requests, State, Statement, Store, Tables, Text};

use super::sessions::latest_text;
use crate::global::global;
use crate::maps::{SWITCH, TOTALS, lookup_lru, setting};

/// The second serves the sessions that an agent's TLS library feeds.
#[map]
static WIRE_TABLES: Array<Tables> = Array::with_max_entries(2, 0);

#[map]
static WIRE_STATES: Array<State> = Array::with_max_entries(MAX_STATES as u32, 0);

/// The statements that [matter](Statement::matters), by socket cookie and name.
#[map]
static WIRE_NAMES: LruHashMap<[u64; 2], Statement> = LruHashMap::with_max_entries(MAX_NAMES, 0);

/// Apart from those, which a large pool's hundreds of other statements would wash out.
#[map]
static WIRE_OTHER_NAMES: LruHashMap<[u64; 2], Statement> =
    LruHashMap::with_max_entries(MAX_NAMES, 0);

/// The rules that each prepared transaction's commit trips.
#[map]
static WIRE_PREPARED: LruHashMap<u32, u32> = LruHashMap::with_max_entries(1 << 14, 0);

/// By socket cookie and serial number.
#[map]
static WIRE_SPILLED: LruHashMap<[u64; 2], Change> = LruHashMap::with_max_entries(1 << 16, 0);

/// Apart from the others, whose stream of differing literals would wash them out.
#[map]
static WIRE_NAMED_TEXTS: LruHashMap<u32, Text> = LruHashMap::with_max_entries(1 << 12, 0);

#[map]
static WIRE_OTHER_TEXTS: LruHashMap<u32, Text> = LruHashMap::with_max_entries(1 << 12, 0);

pub struct Maps {
    cookie: u64,
    pub tables: &'static Tables,
}

impl Maps {
    #[inline(always)]
    pub fn of(cookie: u64) -> Option<Self> {
        // Linux 6.1 checks a global function even if nothing calls it.
        (setting!(framing) != 0).then_some(())?;
        Some(Self {
            cookie,
            tables: WIRE_TABLES.get((cookie & chaos_ebpf::AGENT_SESSION != 0).into())?,
        })
    }
}

#[inline(always)]
pub fn text(id: u32) -> Option<&'static Text> {
    lookup_lru(&WIRE_NAMED_TEXTS, &id).or_else(|| lookup_lru(&WIRE_OTHER_TEXTS, &id))
}

impl Store for Maps {
    #[inline(always)]
    fn tables(&self) -> &Tables {
        self.tables
    }

    #[inline(always)]
    fn state(&self, index: u16) -> Option<&State> {
        WIRE_STATES.get(index.into())
    }

    #[inline(always)]
    fn counted(&self) -> u32 {
        (SWITCH.get(0)).map_or(0, |switch| switch.active & switch.run.counted_rules)
    }

    #[inline(always)]
    fn named(&self, name: Name) -> Option<Statement> {
        let key = &[self.cookie, name];
        lookup_lru(&WIRE_OTHER_NAMES, key)
            .or_else(|| lookup_lru(&WIRE_NAMES, key))
            .copied()
    }

    #[inline(always)]
    fn set_name(&self, name: Name, statement: &Statement) {
        let key = &[self.cookie, name];
        let (its, other) = match statement.matters(self.tables) {
            true => (&WIRE_NAMES, &WIRE_OTHER_NAMES),
            false => (&WIRE_OTHER_NAMES, &WIRE_NAMES),
        };
        // Linux 6.1 takes a value only from the stack or a map, and not from a global function's argument.
        let _ = (its.insert(key, *statement, 0), other.remove(key));
        if let Some(totals) = TOTALS.get(0) {
            totals.names.fetch_add(1);
        }
    }

    #[inline(always)]
    fn forget_name(&self, name: Name) {
        let key = &[self.cookie, name];
        let _ = (WIRE_NAMES.remove(key), WIRE_OTHER_NAMES.remove(key));
    }

    #[inline(always)]
    fn prepared(&self, transaction: u32) -> Option<u32> {
        lookup_lru(&WIRE_PREPARED, &transaction).copied()
    }

    #[inline(always)]
    fn set_prepared(&self, transaction: u32, rules: u32) {
        let _ = WIRE_PREPARED.insert(transaction, rules, 0);
    }

    #[inline(always)]
    fn spill(&self, change: &Change) {
        let _ = WIRE_SPILLED.insert([self.cookie, change.serial.into()], change, 0);
    }

    #[inline(always)]
    fn spilled(&self, serial: u32) -> Option<Change> {
        lookup_lru(&WIRE_SPILLED, &[self.cookie, serial.into()]).copied()
    }

    #[inline(always)]
    fn forget_spilled(&self, serial: u32) {
        let _ = WIRE_SPILLED.remove([self.cookie, serial.into()]);
    }

    #[inline(always)]
    fn keep_text(&self, id: u32, _: &Text, named: bool) {
        let map = if named {
            &WIRE_NAMED_TEXTS
        } else {
            &WIRE_OTHER_TEXTS
        };
        // As for a name, but a text does not fit on the stack. So it is found again in its map.
        if lookup_lru(map, &id).is_none()
            && let Some(text) = latest_text(self.cookie)
        {
            let _ = map.insert(id, text, 0);
        }
    }

    #[inline(always)]
    fn read_sql(&self, requests: &mut Requests) {
        read_sql(requests, (self.cookie >> 32) as u32, self.cookie as u32);
    }
}

global! {
    fn read_sql as pgchaos_read_sql(requests: Requests; high, low) {
        requests.read_sql(&Maps::of(u64::from(high) << 32 | u64::from(low))?);
        Some(())
    }
}
