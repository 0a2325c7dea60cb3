//! The state that the programs share with each other and with user space.

use aya_ebpf::bindings::BPF_F_NO_PREALLOC;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, HashMap, LruHashMap, RingBuf};
use chaos_ebpf::{
    Connection, Endpoint, MAX_CONNECTIONS, MAX_ENDPOINTS, MAX_RULES, MAX_TLS_READERS, Record, Rule,
    Settings, Standing, Switch, Tally, Tap, Totals,
};

/// The loader overwrites this, and the verifier then treats it as constant.
// SAFETY: no other symbol has this name, and all zeros are a valid `Settings`.
#[unsafe(no_mangle)]
pub static SETTINGS: Settings = unsafe { core::mem::zeroed() };

/// Reads a field of [`SETTINGS`] in a way that the compiler cannot fold to zero.
macro_rules! setting {
    ($($field:tt)+) => {{
        let field = &$crate::maps::SETTINGS.$($field)+;
        // SAFETY: it is a reference.
        unsafe { core::ptr::read_volatile(field) }
    }};
}
pub(crate) use setting;

#[map]
pub static SWITCH: Array<Switch> = Array::with_max_entries(1, 0);

#[map]
pub static RULES: Array<Rule> = Array::with_max_entries(MAX_RULES as u32, 0);

#[map]
pub static TALLIES: Array<Tally> = Array::with_max_entries(MAX_RULES as u32, 0);

#[map]
pub static TOTALS: Array<Totals> = Array::with_max_entries(1, 0);

/// The service at each endpoint. A connection keeps the one that it was opened to.
#[map]
pub static ENDPOINTS: HashMap<Endpoint, u8> =
    HashMap::with_max_entries(MAX_ENDPOINTS, BPF_F_NO_PREALLOC);

/// By socket cookie. A socket that is not here is never touched.
#[map]
pub static CONNECTIONS: HashMap<u64, Connection> =
    HashMap::with_max_entries(MAX_CONNECTIONS, BPF_F_NO_PREALLOC);

/// User space's word on undecided connections. It cannot write to [`CONNECTIONS`] itself
/// without undoing what another CPU writes there meanwhile.
#[map]
pub static DECIDED: HashMap<u64, Standing> = HashMap::with_max_entries(1 << 15, BPF_F_NO_PREALLOC);

/// User space's word on who reads a TLS connection, by socket cookie.
#[map]
pub static TAPS: HashMap<u64, Tap> = HashMap::with_max_entries(1 << 15, BPF_F_NO_PREALLOC);

/// The cookie of the agent's end of each connection that a server's probes read, by its tie.
#[map]
pub static TIES: HashMap<u64, u64> = HashMap::with_max_entries(1 << 15, BPF_F_NO_PREALLOC);

/// The processes whose TLS library is read.
#[map]
pub static TAPPED: LruHashMap<u32, u8> = LruHashMap::with_max_entries(MAX_TLS_READERS, 0);

/// What an agent's probes made of a TLS record, by its token, until the record leaves.
#[map]
pub static RECORDS: LruHashMap<u64, Record> = LruHashMap::with_max_entries(1 << 14, 0);

/// By [`chaos_ebpf::process_key`].
#[map]
pub static PROCESSES: HashMap<u64, Standing> =
    HashMap::with_max_entries(1 << 15, BPF_F_NO_PREALLOC);

#[map]
pub static CGROUPS: HashMap<u64, Standing> = HashMap::with_max_entries(1 << 13, BPF_F_NO_PREALLOC);

#[map]
pub static EVENTS: RingBuf = RingBuf::with_byte_size(1 << 22, 0);

/// The loader makes it large when a rule diverts.
#[map]
pub static SEGMENTS: RingBuf = RingBuf::with_byte_size(1 << 17, 0);

#[inline(always)]
pub fn slot<T>(array: &Array<T>, index: u32) -> Option<&'static mut T> {
    // SAFETY: the kernel keeps the value for as long as the program runs. Other CPUs write it
    // too, but any bits are a valid value, and the counters that must be exact are atomic.
    array.get_ptr_mut(index).map(|value| unsafe { &mut *value })
}

#[inline(always)]
pub fn entry<K, V>(map: &HashMap<K, V>, key: &K) -> Option<&'static mut V> {
    // SAFETY: as for `slot`; the memory of a deleted entry stays the map's while a program runs.
    map.get_ptr_mut(key).map(|value| unsafe { &mut *value })
}

#[inline(always)]
pub fn recent<K, V>(map: &LruHashMap<K, V>, key: &K) -> Option<&'static mut V> {
    // SAFETY: as for `entry`.
    map.get_ptr_mut(key).map(|value| unsafe { &mut *value })
}
