//! The table of the agents' connections, and the kernel's entries for them.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use anyhow::{Context, Result};
use aya::maps::{self, Array, MapData};
use chaos_ebpf::wire::Session;
use chaos_ebpf::{Connection, Event, Membership, TCP_ESTABLISHED, Totals, UprobeSite};

use super::maps::Plain;
use super::network::Networks;
use super::notice::Notice;
use super::programs::Programs;
use super::scope::membership;
use super::tracked::{Opening, Tracked};
use super::unix::is_unix;
use crate::experiment::ServiceId;
use crate::target::{AgentId, Route, TargetAgents};

type Map<V> = maps::HashMap<MapData, u64, V>;

pub struct ActiveAgents {
    /// They sent a request, or connected.
    pub sent: BTreeSet<AgentId>,
    /// They did not, but await the answer to an earlier request.
    pub waiting: BTreeSet<AgentId>,
    /// How many connections are open, of which each may have cost a system call.
    pub connections: usize,
}

/// All are keyed by socket cookie.
pub struct Connections {
    pub networks: Networks,
    open: HashMap<u64, Tracked>,
    /// Those over a Unix socket. Their own part says when the kernel's entries for them can go.
    open_unix: HashMap<u64, Opening>,
    /// Hit connections whose agents have yet to close their descriptors.
    unreleased: HashMap<u64, (AgentId, ServiceId)>,
    /// Connections that no rule could be applied to, for want of room in a table.
    left_alone: HashSet<u64>,
    /// The agents that have opened a connection since [`Self::take_active_agents`] last ran.
    openers: BTreeSet<AgentId>,
    entries: Map<Plain<Connection>>,
    decided: Map<Plain<Membership>>,
    sites: Map<Plain<UprobeSite>>,
    isn_keys: Map<u64>,
    /// Only its keys are used here. A session has two words of the hooks' own after it.
    sessions: Map<[u8; size_of::<Session>() + 16]>,
    totals: Array<MapData, Plain<Totals>>,
}

impl Connections {
    pub fn new(programs: &mut Programs) -> Result<Self> {
        Ok(Self {
            networks: Networks::default(),
            open: HashMap::new(),
            open_unix: HashMap::new(),
            unreleased: HashMap::new(),
            left_alone: HashSet::new(),
            openers: BTreeSet::new(),
            entries: programs.take_map("CONNECTIONS")?,
            decided: programs.take_map("DECIDED")?,
            sites: programs.take_map("UPROBE_SITES")?,
            isn_keys: programs.take_map("ISN_KEYS")?,
            sessions: programs.take_map("WIRE_SESSIONS")?,
            totals: programs.take_map("TOTALS")?,
        })
    }

    /// `None` for one over a Unix socket too.
    pub fn get(&self, cookie: u64) -> Option<&Tracked> {
        self.open.get(&cookie)
    }

    pub fn opening(&self, cookie: u64) -> Option<&Opening> {
        (self.get(cookie).map(|it| &it.opening)).or_else(|| self.open_unix.get(&cookie))
    }

    pub fn count(&self) -> usize {
        self.open.len() + self.open_unix.len()
    }

    /// In the order of their opening.
    pub fn in_order(&self, is_wanted: impl Fn(&Opening) -> bool) -> Vec<&Opening> {
        let mut wanted = Vec::from_iter(self.all().filter(|it| is_wanted(it)));
        wanted.sort_by_key(|connection| connection.ordinal);
        wanted
    }

    fn all(&self) -> impl Iterator<Item = &Opening> {
        let over_tcp = self.open.values().map(|it| &it.opening);
        over_tcp.chain(self.open_unix.values())
    }

    pub fn add_unix(&mut self, opening: Opening) {
        self.openers
            .extend(opening.reports_close.then_some(opening.agent));
        self.open_unix.insert(opening.cookie, opening);
    }

    /// A copy of the kernel's.
    pub fn entry(&self, cookie: u64) -> Option<Connection> {
        Some(self.entries.get(&cookie, 0).ok()?.0)
    }

    /// Only for a connection that the programs do not know yet.
    pub fn write_entry(&mut self, cookie: u64, entry: Connection) -> Result<()> {
        let written = self.entries.insert(cookie, Plain(entry), 0);
        written.context("the target has too many connections")
    }

    /// Counts a connection for which a table had no room.
    pub fn leave_alone(&mut self, cookie: u64) {
        self.left_alone.insert(cookie);
    }

    /// Tracks the connection of an `OPENED` event, if it is an agent's.
    pub fn open(
        &mut self,
        event: &Event,
        target: &mut TargetAgents,
        notices: &mut Vec<Notice>,
    ) -> Option<&Tracked> {
        if event.membership == Membership::NOT_TARGET {
            return None;
        }
        let (cookie, is_decided) = (event.cookie, event.membership != Membership::UNDECIDED);
        let owner = target.owner(event.pid, event.ancestor, event.cgroup, is_decided);
        let chosen = owner.map(|agent| target.agent(agent).chosen);
        let decision = Plain(chosen.map_or(Membership::NOT_TARGET, membership));
        if !is_decided && self.decided.insert(cookie, decision, 0).is_err() && owner.is_some() {
            self.left_alone.insert(cookie);
        }
        let (agent, chosen) = owner.zip(chosen)?;
        let Some(network) = self.networks.find(event.netns_cookie, event.pid) else {
            // Without a namespace the connection is gone already, and its process too.
            if chosen && std::fs::read_link(format!("/proc/{}/ns/net", event.pid)).is_ok() {
                notices.push(Notice::Doubt(format!(
                    "pgchaos could not enter the network namespace of {}, so no fault could be carried out on one of its connections. See that pgchaos has file descriptors to spare (ulimit -n)",
                    target.agent(agent).name
                )));
            }
            return None;
        };
        let route = Route::of(&event.ends);
        let opening = Opening {
            cookie,
            agent,
            pid: event.pid,
            chosen,
            service: event.service,
            ends: route.ends(),
            born: Duration::from_nanos(event.at),
            ordinal: event.ordinal,
            reports_close: true,
        };
        let connection = Tracked {
            opening,
            route,
            network,
        };
        self.openers.insert(agent);
        Some(self.open.entry(cookie).insert_entry(connection).into_mut())
    }

    /// Whether it is tracked, or the programs know it and so have its event on the way.
    pub fn is_known(&self, cookie: u64) -> bool {
        let will_be_reported = |entry: Plain<Connection>| {
            entry.0.membership != Membership::NOT_TARGET && self.decided.get(&cookie, 0).is_err()
        };
        self.open.contains_key(&cookie) || self.entries.get(&cookie, 0).is_ok_and(will_be_reported)
    }

    pub fn adopt(&mut self, connection: Tracked, entry: Connection) -> Result<()> {
        self.write_entry(connection.cookie, entry)?;
        self.open.insert(connection.cookie, connection);
        Ok(())
    }

    /// The adopted connections that have ended, which the programs do not report.
    pub fn closed_unreported(&self, ports: &[u16]) -> Vec<u64> {
        let mut by_namespace: HashMap<u64, Option<HashSet<u64>>> = HashMap::new();
        let is_closed = |it: &&Tracked| {
            let (network, inode) = (&it.network, it.network.namespace.inode());
            let open = by_namespace.entry(inode).or_insert_with(|| {
                let sockets = network.table.borrow_mut().connected_to_any(ports).ok()?;
                Some(sockets.iter().map(|socket| socket.cookie).collect())
            });
            open.as_ref().is_some_and(|open| !open.contains(&it.cookie))
        };
        let adopted = self.open.values().filter(|it| !it.reports_close);
        adopted.filter(is_closed).map(|it| it.cookie).collect()
    }

    /// `since` is the time of the previous call.
    pub fn take_active_agents(&mut self, since: Duration) -> ActiveAgents {
        let (mut sent, mut waiting) = (std::mem::take(&mut self.openers), BTreeSet::new());
        for connection in self.all() {
            if sent.contains(&connection.agent) {
                continue;
            }
            let Some(entry) = self.entry(connection.cookie) else {
                continue;
            };
            let is_recent = Duration::from_nanos(entry.last_request) >= since;
            // A pool's goodbye on an idle connection is no sign of work.
            if (is_recent || entry.awaits_reply != 0 && entry.cut_by == 0)
                && (self.get(connection.cookie))
                    .is_none_or(|it| matches!(it.state(), Ok(Some(TCP_ESTABLISHED))))
            {
                if is_recent { &mut sent } else { &mut waiting }.insert(connection.agent);
            }
        }
        ActiveAgents {
            waiting: &waiting - &sent,
            sent,
            connections: self.count(),
        }
    }

    pub fn note_hit(&mut self, cookie: u64, ends: (AgentId, ServiceId)) {
        self.unreleased.insert(cookie, ends);
    }

    pub fn is_hit(&self, cookie: u64) -> bool {
        self.unreleased.contains_key(&cookie)
    }

    pub fn last_packet(&self, cookie: u64) -> Option<Duration> {
        Some(Duration::from_nanos(self.entry(cookie)?.last_packet))
    }

    /// The rule that the kernel's entry says has cut it.
    pub fn cut_by(&self, cookie: u64) -> Option<u8> {
        Some(self.entry(cookie)?.cut_by.checked_sub(1)? as u8)
    }

    /// False if the table is full, in which case the connection is left alone.
    pub fn set_uprobe_site(&mut self, cookie: u64, site: UprobeSite) -> bool {
        let is_set = self.sites.insert(cookie, Plain(site), 0).is_ok();
        self.left_alone.extend((!is_set).then_some(cookie));
        is_set
    }

    /// The parser says only that it has lost its place, also when it never had room for a session.
    pub fn note_if_unread(&mut self, cookie: u64) {
        const NO_COOKIE: u64 = 0;
        if self.sessions.insert(NO_COOKIE, [0; _], 0).is_err() {
            self.left_alone.insert(cookie);
        }
        let _ = self.sessions.remove(&NO_COOKIE);
    }

    pub fn totals(&self) -> Result<Totals> {
        let mut totals = self.totals.get(&0, 0)?.0;
        totals.untracked += self.left_alone.len() as u64;
        Ok(totals)
    }

    pub fn close(&mut self, cookie: u64) -> Option<(AgentId, ServiceId)> {
        let closed = self.open.remove(&cookie).map(|it| it.opening);
        let closed = closed.or_else(|| self.open_unix.remove(&cookie));
        self.forget_if_done(cookie);
        closed.map(|it| (it.agent, it.service))
    }

    /// The agent has closed its descriptor. `None` unless the connection was hit.
    pub fn release(&mut self, cookie: u64) -> Option<(AgentId, ServiceId)> {
        let released = self.unreleased.remove(&cookie);
        self.forget_if_done(cookie);
        released
    }

    fn forget_if_done(&mut self, cookie: u64) {
        if !is_unix(cookie) && !self.open.contains_key(&cookie) && !self.is_hit(cookie) {
            self.forget(cookie);
        }
    }

    /// Removes what the kernel keeps for a connection, if it has not done so itself.
    pub fn forget(&mut self, cookie: u64) {
        if let Some(Connection { tls, .. }) = self.entry(cookie) {
            let _ = self.entries.remove(&cookie);
            let _ = self.isn_keys.remove(&tls.isn_key);
            let _ = [cookie, tls.session].map(|key| self.sessions.remove(&key));
        }
        let _ = (self.decided.remove(&cookie), self.sites.remove(&cookie));
    }
}
