//! What the server's processes held, and for how long.

use std::collections::{BTreeMap, HashMap};

use super::View;
use crate::history::{Backend, ClientId, ServerView};

/// A backend starts within this of its connection, even on a busy host.
pub(super) const BACKEND_START_LAG: f64 = 3.0;

#[derive(Default)]
pub struct Backends {
    /// When the latest sample was asked for, and each of them.
    pub sampled: Option<f64>,
    pub times: Vec<f64>,
    /// `None` in a history from before samples recorded it.
    pub view: Option<View>,
    current: BTreeMap<u32, Holding>,
    past: Vec<Holding>,
    /// The latest connection of each client: its agent, its cookie, and when it opened.
    clients: HashMap<ClientId, (String, u64, Option<f64>)>,
    /// The times for which the server had no free slot.
    pub full: Vec<Full>,
    pub blind: Vec<Gap>,
    /// The times between which the server restarted.
    pub restarts: Vec<(f64, f64)>,
}

/// One backend, for as long as it held an advisory lock or stayed in one transaction.
pub struct Holding {
    /// As it was last seen.
    pub backend: Backend,
    pub seen: f64,
    /// The first sample without it.
    pub gone: Option<f64>,
    pub most_blocked: u32,
    /// The agent and the connection that it serves.
    pub tie: Option<(String, u64)>,
}

pub struct Full {
    pub from: f64,
    pub until: Option<f64>,
    pub slots: u32,
}

/// A time for which the observer had lost the database.
pub struct Gap {
    pub from: f64,
    pub until: Option<f64>,
    pub why: String,
}

impl Backends {
    pub fn holdings(&self) -> impl Iterator<Item = &Holding> {
        self.past.iter().chain(self.current())
    }

    pub fn current(&self) -> impl Iterator<Item = &Holding> {
        self.current.values()
    }

    /// Whether the observer has lost the database, and not found it again.
    pub fn is_blind(&self) -> bool {
        self.blind.last().is_some_and(|blind| blind.until.is_none())
    }

    pub(super) fn expect(
        &mut self,
        client: ClientId,
        agent: &str,
        cookie: u64,
        opened: Option<f64>,
    ) {
        self.clients.insert(client, (agent.into(), cookie, opened));
    }

    pub(super) fn sample(
        &mut self,
        answered: f64,
        (connections, slots): (u32, u32),
        holders: Vec<Backend>,
        view: Option<Box<ServerView>>,
    ) {
        let at = view.as_ref().map_or(answered, |view| view.asked);
        if let Some(view) = view {
            self.view.get_or_insert_default().take(*view);
        }
        self.sampled = Some(at);
        self.times.push(at);
        let ongoing = self.full.last_mut().filter(|full| full.until.is_none());
        match (connections >= slots, ongoing) {
            (true, None) => self.full.push(Full {
                from: at,
                until: None,
                slots,
            }),
            (false, Some(full)) => full.until = Some(at),
            _ => {}
        }
        let mut before = std::mem::take(&mut self.current);
        for backend in holders {
            let same = before
                .get(&backend.pid)
                .is_some_and(|old| continues(&old.backend, &backend));
            let old = same.then(|| before.remove(&backend.pid)).flatten();
            let (blocked, tie) = old.map_or((0, None), |old| (old.most_blocked, old.tie));
            let holding = Holding {
                tie: tie.or_else(|| self.tie(&backend, at)),
                most_blocked: blocked.max(backend.blocks),
                seen: at,
                gone: None,
                backend,
            };
            self.current.insert(holding.backend.pid, holding);
        }
        let ended = before.into_values();
        self.past.extend(ended.map(|old| Holding {
            gone: Some(answered),
            ..old
        }));
    }

    pub(super) fn note_restart(&mut self, at: f64) {
        self.restarts.push((self.sampled.unwrap_or(0.0), at));
    }

    pub(super) fn note_observer(&mut self, at: f64, connected: bool, why: String) {
        let ongoing = self.blind.last_mut().filter(|blind| blind.until.is_none());
        match (connected, ongoing) {
            (false, None) => self.blind.push(Gap {
                from: at,
                until: None,
                why,
            }),
            (true, Some(blind)) => blind.until = Some(at),
            _ => {}
        }
    }

    /// NAT changes the address and mostly keeps the port. The backend's start time tells it from
    /// an earlier one with that port or PID.
    fn tie(&self, backend: &Backend, at: f64) -> Option<(String, u64)> {
        let (agent, cookie, opened) = self.clients.get(&backend.client_id())?;
        let fits =
            opened.is_none_or(|opened| (at - backend.age - opened).abs() < BACKEND_START_LAG);
        fits.then(|| (agent.clone(), *cookie))
    }
}

fn continues(old: &Backend, new: &Backend) -> bool {
    new.age >= old.age && new.transaction_age >= old.transaction_age
}
