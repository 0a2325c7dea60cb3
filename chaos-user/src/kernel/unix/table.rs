//! Keeps each connection over a Unix socket from its opening until both its ends are gone.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use aya::maps::{self, MapData};
use bytemuck::Zeroable;
use chaos_ebpf::{Connection, DATABASE, Joined, UNIX_COOKIE, UnixBackend};

use super::Context;
use crate::history::{Ends, UnixEnds};
use crate::kernel::maps::Plain;
use crate::kernel::notice::{Activity, Notice};
use crate::kernel::programs::Programs;
use crate::kernel::scope::{FIRST_ADOPTED, membership};
use crate::kernel::tracked::Opening;
use crate::kernel::{Pace, now, visibility};
use crate::target::{AgentId, Namespace, Process, UnixSocket, is_idle_outside_transaction};

/// No probe tells when an agent closes its end. That is looked for often only after a hit.
const CHECKING: Pace = Pace {
    share: 20,
    shortest: Duration::from_millis(10),
    longest: Duration::from_secs(1),
};

/// A connection of an agent's that is yet to be tracked.
pub struct Found {
    pub cookie: u64,
    pub agent: AgentId,
    pub chosen: bool,
    pub pid: u32,
    pub backend: u32,
    pub path: String,
    pub born: Duration,
    /// `None` unless the kernel has given it one.
    pub ordinal: Option<u64>,
    pub was_seen_opening: bool,
}

pub struct Entry {
    agent: AgentId,
    /// `None` once it has exited.
    pub backend: Option<Process>,
    backend_pid: u32,
    /// That of both ends; `None` once the agent has closed its own.
    namespace: Option<Rc<Namespace>>,
    is_hit: bool,
}

pub struct Table {
    entries: HashMap<u64, Entry>,
    namespaces: BTreeMap<u64, Rc<Namespace>>,
    backends: maps::HashMap<MapData, u32, Plain<UnixBackend>>,
    adopted: u64,
    next_check: Duration,
}

impl Table {
    pub fn new(programs: &mut Programs) -> Result<Self> {
        Ok(Self {
            entries: HashMap::new(),
            namespaces: BTreeMap::new(),
            backends: programs.take_map("UNIX_BACKENDS")?,
            adopted: 0,
            next_check: Duration::ZERO,
        })
    }

    pub fn get(&self, cookie: u64) -> Option<&Entry> {
        self.entries.get(&cookie)
    }

    /// The PIDs of those that the probes follow.
    pub fn backends(&self) -> Vec<u32> {
        self.backends.keys().flatten().collect()
    }

    /// Where the bytes are of the write before which the backend has stopped.
    pub fn write_start(&self, backend: u32) -> Option<u64> {
        Some(self.backends.get(&backend, 0).ok()?.0.write_start)
    }

    pub fn note_hit(&mut self, cookie: u64) {
        (self.entries.get_mut(&cookie).into_iter()).for_each(|it| it.is_hit = true);
    }

    pub fn has_unreleased(&self, agent: AgentId) -> bool {
        (self.entries.values()).any(|it| it.agent == agent && it.awaits_release())
    }

    pub fn next_check(&self) -> Option<Duration> {
        (self.entries.values().any(Entry::awaits_release)).then_some(self.next_check)
    }

    /// For a connection that the probes did not see opening. They must be attached by now.
    pub fn adopt(&mut self, cx: &mut Context, found: Found) {
        let is_idle = is_idle_outside_transaction(found.backend);
        self.adopted += 1;
        let ordinal = 2 * FIRST_ADOPTED + self.adopted;
        let mut entry = Connection::adopted(ordinal, membership(found.chosen), 0, false);
        (entry.born, entry.last_packet) = (found.born.as_nanos() as u64, now().as_nanos() as u64);
        if is_idle == Some(true) {
            entry.joined = Joined::IDLE;
        }
        let backend = UnixBackend {
            cookie: found.cookie,
            ..UnixBackend::zeroed()
        };
        // Its backend may have started only now, and then its event is on the way.
        if cx.connections.entry(found.cookie).is_some() {
            return;
        }
        let written = cx.connections.write_entry(found.cookie, entry);
        if written.is_err()
            || self
                .backends
                .insert(found.backend, Plain(backend), 0)
                .is_err()
        {
            cx.connections.forget(found.cookie);
            return cx.connections.leave_alone(found.cookie);
        }
        let ordinal = Some(ordinal);
        self.open(cx, Found { ordinal, ..found });
    }

    pub fn open(&mut self, cx: &mut Context, found: Found) {
        if self.entries.contains_key(&found.cookie) {
            return;
        }
        let opening = Opening {
            cookie: found.cookie,
            agent: found.agent,
            pid: found.pid,
            chosen: found.chosen,
            service: DATABASE,
            ends: Ends::Unix(UnixEnds {
                path: found.path,
                backend: Process::innermost_pid(found.backend),
            }),
            born: found.born,
            ordinal: found.ordinal.unwrap_or_default(),
            reports_close: found.was_seen_opening,
        };
        let at = if found.was_seen_opening {
            found.born
        } else {
            now()
        };
        tell(cx, found.agent, found.cookie, at, opening.activity());
        if found.chosen {
            cx.notices.extend(visibility::unix_socket(cx.rules));
        }
        cx.connections.add_unix(opening);
        let entry = Entry {
            agent: found.agent,
            backend: Process::get(found.backend),
            backend_pid: found.backend,
            namespace: self.namespace_of(found.pid),
            is_hit: false,
        };
        self.entries.insert(found.cookie, entry);
    }

    /// The connection is of no more use to its agent. Only the first call tells of it.
    pub fn close(&mut self, cx: &mut Context, cookie: u64, at: Duration) {
        if let Some((agent, _)) = cx.connections.close(cookie) {
            (cx.transcript.iter_mut()).for_each(|it| it.note_closed(cookie));
            tell(cx, agent, cookie, at, Activity::Closed);
        }
    }

    pub fn note_exit(&mut self, cx: &mut Context, cookie: u64, at: Duration) {
        self.close(cx, cookie, at);
        cx.connections.forget(cookie);
        if let Some(entry) = self.entries.get_mut(&cookie) {
            entry.backend = None;
            if !entry.awaits_release() {
                self.release(cx, cookie, at);
                self.entries.remove(&cookie);
            }
        }
    }

    /// Removes what the kernel keeps for it, so that the probes leave its backend alone.
    pub fn forget(&mut self, cx: &mut Context, cookie: u64, backend: u32) {
        if (self.backends.get(&backend, 0)).is_ok_and(|it| it.0.cookie == cookie) {
            let _it_has_just_exited = self.backends.remove(&backend);
        }
        cx.connections.forget(cookie);
    }

    /// Notices the agents that have closed their ends, and the backends that were killed. Gives
    /// the connections of the first.
    pub fn close_ended(&mut self, cx: &mut Context, at: Duration) -> Vec<u64> {
        let ((released, lost), next_check) = CHECKING.keep(|| self.ended());
        self.next_check = next_check;
        for &cookie in &released {
            self.release(cx, cookie, at);
            self.close(cx, cookie, at);
        }
        for (cookie, backend) in lost {
            self.forget(cx, cookie, backend);
            self.note_exit(cx, cookie, at);
        }
        self.namespaces.retain(|_, it| Rc::strong_count(it) > 1);
        released
    }

    fn ended(&self) -> (Vec<u64>, Vec<(u64, u32)>) {
        let list = || {
            let sockets = self
                .namespaces
                .values()
                .map(|it| UnixSocket::connected_in(it));
            let sockets = sockets
                .collect::<Result<Vec<_>, _>>()
                .ok()?
                .into_iter()
                .flatten();
            Some(HashMap::<_, _>::from_iter(
                sockets.map(|it| (UNIX_COOKIE | it.inode, it.peer)),
            ))
        };
        let Some(mut peers) = list() else {
            return Default::default();
        };
        let open = || self.entries.iter().filter(|(_, it)| it.namespace.is_some());
        // A table that changes while it is listed may leave a socket out.
        if open().any(|(cookie, _)| !peers.contains_key(cookie)) {
            peers.extend(list().into_iter().flatten());
        }
        let released = open()
            .map(|(&cookie, _)| cookie)
            .filter(|it| !peers.contains_key(it));
        let lost = self.entries.iter().filter(|(cookie, entry)| {
            let has_peer = matches!(peers.get(cookie), Some(Some(_)));
            !has_peer && !entry.backend.as_ref().is_some_and(Process::is_running)
        });
        (
            released.collect(),
            lost.map(|(&cookie, it)| (cookie, it.backend_pid)).collect(),
        )
    }

    fn release(&mut self, cx: &mut Context, cookie: u64, at: Duration) {
        (self.entries.get_mut(&cookie).into_iter()).for_each(|it| it.namespace = None);
        if let Some((agent, _)) = cx.connections.release(cookie) {
            tell(cx, agent, cookie, at, Activity::Released);
        }
    }

    fn namespace_of(&mut self, pid: u32) -> Option<Rc<Namespace>> {
        let namespace = Namespace::of_process(pid).ok()?;
        let known = self.namespaces.entry(namespace.inode());
        Some(known.or_insert(Rc::new(namespace)).clone())
    }
}

impl Entry {
    fn awaits_release(&self) -> bool {
        self.is_hit && self.namespace.is_some()
    }

    pub fn has_client(&self) -> bool {
        self.namespace.is_some()
    }
}

fn tell(cx: &mut Context, agent: AgentId, connection: u64, at: Duration, what: Activity) {
    cx.notices.push(Notice::Activity {
        agent,
        service: DATABASE,
        connection,
        at,
        what,
    });
}
