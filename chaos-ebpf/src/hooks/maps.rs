//! The state that the programs share with each other and with user space.

use core::marker::PhantomData;

use aya_ebpf::bindings::BPF_F_NO_PREALLOC;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, HashMap, LruHashMap, RingBuf};
use chaos_ebpf::atomic::Counter;
use chaos_ebpf::{
    Connection, Endpoint, MAX_CONNECTIONS, MAX_ENDPOINTS, MAX_RULES, MAX_TLS_READERS, Membership,
    Record, Rule, RuleCounts, Settings, Switch, Totals, UnixBackend, UprobeSite,
};

use crate::agent_uprobes::Channel;
use crate::server_uprobes::Backend;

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

/// Reads a field of the [`chaos_ebpf::RunSettings`].
macro_rules! run_setting {
    ($field:ident) => {
        $crate::maps::SWITCH
            .get(0)
            .map_or(0, |switch| switch.run.$field)
    };
}
pub(crate) use run_setting;

#[map]
pub static SWITCH: Array<Switch> = Array::with_max_entries(1, 0);

#[map]
pub static RULES: Array<Rule> = Array::with_max_entries(MAX_RULES as u32, 0);

#[map]
pub static RULE_COUNTS: Array<RuleCounts<Counter>> = Array::with_max_entries(MAX_RULES as u32, 0);

#[map]
pub static TOTALS: Array<Totals<Counter>> = Array::with_max_entries(1, 0);

/// The service at each endpoint. A connection keeps the one that it was opened to.
#[map]
pub static ENDPOINTS: HashMap<Endpoint, u8> =
    HashMap::with_max_entries(MAX_ENDPOINTS, BPF_F_NO_PREALLOC);

/// By socket cookie. A socket that is not here is never touched.
#[map]
static CONNECTIONS: HashMap<u64, Connection> =
    HashMap::with_max_entries(MAX_CONNECTIONS, BPF_F_NO_PREALLOC);

/// User space's decision on each undecided connection. It cannot write to [`CONNECTIONS`] itself
/// without undoing what another CPU writes there meanwhile.
#[map]
pub static DECIDED: HashMap<u64, Membership> =
    HashMap::with_max_entries(1 << 15, BPF_F_NO_PREALLOC);

/// User space's decision on which uprobes read a TLS connection, by socket cookie.
#[map]
pub static UPROBE_SITES: HashMap<u64, UprobeSite> =
    HashMap::with_max_entries(1 << 15, BPF_F_NO_PREALLOC);

/// The cookie of the agent's end of each connection that a server's probes read, by its
/// [`chaos_ebpf::isn_key`].
#[map]
pub static ISN_KEYS: HashMap<u64, u64> = HashMap::with_max_entries(1 << 15, BPF_F_NO_PREALLOC);

/// The processes whose TLS library is read.
#[map]
pub static PROBED_PIDS: LruHashMap<u32, u8> = LruHashMap::with_max_entries(MAX_TLS_READERS, 0);

/// What an agent's probes made of a TLS record, by its token, until the record leaves.
#[map]
pub static RECORDS: LruHashMap<u64, Record> = LruHashMap::with_max_entries(1 << 14, 0);

/// By [`chaos_ebpf::process_key`].
#[map]
pub static PROCESSES: HashMap<u64, Membership> =
    HashMap::with_max_entries(1 << 15, BPF_F_NO_PREALLOC);

#[map]
pub static CGROUPS: HashMap<u64, Membership> =
    HashMap::with_max_entries(1 << 13, BPF_F_NO_PREALLOC);

#[map]
pub static EVENTS: RingBuf = RingBuf::with_byte_size(1 << 22, 0);

/// The loader makes it large when a rule diverts.
#[map]
pub static SEGMENTS: RingBuf = RingBuf::with_byte_size(1 << 17, 0);

/// A value that no program changes in place.
///
/// Of the values that programs do change, none that is `Copy` is in a map that others can name.
#[inline(always)]
pub fn lookup<K, V: Copy>(map: &'static HashMap<K, V>, key: &K) -> Option<&'static V> {
    // SAFETY: an update replaces the entry, and the memory of one that is replaced or deleted
    // stays the map's while a program runs. Any bits are a valid value.
    unsafe { map.get(key) }
}

#[inline(always)]
pub fn lookup_lru<K, V: Copy>(map: &'static LruHashMap<K, V>, key: &K) -> Option<&'static V> {
    // SAFETY: as for `lookup`.
    unsafe { map.get(key) }
}

/// The right to change values in place, for one run of a program. It takes no room and no
/// instruction: it is there for the borrow checker, which then refuses a second reference to a
/// value while the first is in use.
///
/// It cannot keep another CPU out. So every field of these values is an integer, for which any
/// bits are valid, and those on which two CPUs must agree change atomically.
pub struct Access {
    pub connections: Exclusive<Connection>,
    pub backends: Exclusive<Backend>,
    pub unix_backends: Exclusive<UnixBackend>,
    pub channels: Exclusive<Channel>,
}

impl Access {
    /// # Safety
    ///
    /// While a reference from this one is in use, the program must use none from another to a
    /// value of the same type.
    #[inline(always)]
    pub unsafe fn new() -> Self {
        Self {
            connections: Exclusive(PhantomData),
            backends: Exclusive(PhantomData),
            unix_backends: Exclusive(PhantomData),
            channels: Exclusive(PhantomData),
        }
    }
}

pub struct Exclusive<V>(PhantomData<V>);

impl<V> Exclusive<V> {
    #[inline(always)]
    pub fn get_in(&mut self, map: &LruHashMap<u64, V>, key: &u64) -> Option<&mut V> {
        // SAFETY: the memory stays the map's while the program runs, and the reference borrows
        // the program's only `Exclusive<V>`.
        map.get_ptr_mut(key).map(|value| unsafe { &mut *value })
    }

    #[inline(always)]
    pub fn get_in_table<K>(&mut self, map: &HashMap<K, V>, key: &K) -> Option<&mut V> {
        // SAFETY: as for `get_in`.
        map.get_ptr_mut(key).map(|value| unsafe { &mut *value })
    }
}

impl Exclusive<Connection> {
    #[inline(always)]
    pub fn get(&mut self, cookie: &u64) -> Option<&mut Connection> {
        self.get_in_table(&CONNECTIONS, cookie)
    }

    /// A failure shows in the next [`Self::get`].
    #[inline(always)]
    pub fn insert(&mut self, cookie: u64, connection: &Connection) {
        let _ = CONNECTIONS.insert(cookie, connection, 0);
    }

    #[inline(always)]
    pub fn remove(&mut self, cookie: u64) {
        let _ = CONNECTIONS.remove(cookie);
    }
}
