//! One agent's part in the run state.

use std::collections::{BTreeSet, HashMap};
use std::fmt;

use super::pace::Pace;
use super::{Connection, Hit};
use crate::experiment::ServiceId;
use crate::history::ClientId;
use crate::history::HealthState;

#[derive(Default)]
pub struct AgentState {
    pub chosen: bool,
    pub hits: u64,
    pub hits_met: Vec<Hit>,
    pub last_hit: Option<Hit>,
    /// The last hit, while no answer has followed it.
    pub(super) unanswered_hit: Option<Hit>,
    /// The services that have not answered it since a fault struck it there.
    unanswered_services: BTreeSet<ServiceId>,
    pub health: Option<HealthState>,
    pub outages: Vec<Outage>,
    /// When it turned healthy, each time.
    recoveries: Vec<f64>,
    pub exits: Vec<Exit>,
    /// pgchaos stopped it at the end, so it had lasted until then.
    pub was_stopped: bool,
    /// A newcomer has taken its place.
    pub(super) is_replaced: bool,
    /// When it exited, unless it has come back.
    pub gone: Option<f64>,
    pub pace: Pace,
    /// In the order of their opening.
    pub connections: Vec<Connection>,
    by_cookie: HashMap<u64, usize>,
}

/// A time for which an agent was unhealthy.
pub struct Outage {
    pub from: f64,
    pub until: Option<f64>,
    /// The first and the last hit before it ended, if a fault had a part in it.
    pub first_hit: Option<Hit>,
    pub hit: Option<Hit>,
}

/// An exit from before pgchaos stopped the agents.
pub struct Exit {
    pub at: f64,
    pub code: Option<i32>,
    pub signal: Option<i32>,
    /// By a `kill`, so it is no crash.
    pub killed: bool,
    /// `code` is only its launcher's.
    pub detached: bool,
    pub after: Option<Hit>,
    /// It had been answered since its last hit, or had none.
    pub had_recovered: bool,
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.code, self.signal) {
            (Some(code), _) => write!(f, "exited with status {code}"),
            (None, signal) => write!(f, "was ended by signal {}", signal.unwrap_or_default()),
        }
    }
}

/// How an agent that a fault has met stands at the end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Recovery {
    Back,
    /// It has not needed the service since.
    Idle,
    /// It is alive, needs the service, and has had no answer.
    Down,
    /// It exited with no answer since.
    Left,
    Killed,
}

impl AgentState {
    pub fn connection(&self, cookie: u64) -> Option<&Connection> {
        self.connections.get(*self.by_cookie.get(&cookie)?)
    }

    /// Each with its connection's cookie.
    pub fn clients(&self) -> impl Iterator<Item = (u64, ClientId)> {
        let cookies = self.by_cookie.keys();
        cookies.filter_map(|&it| Some((it, self.connection(it)?.client?)))
    }

    pub fn connections_to(&self, service: ServiceId) -> impl Iterator<Item = &Connection> {
        self.connections
            .iter()
            .filter(move |it| it.service == service)
    }

    /// Its attempts to connect, between these times, to the service on which it was hit.
    pub fn attempts(&self, hit: Hit, from: f64, until: f64) -> impl Iterator<Item = &Connection> {
        let first = self.connections.partition_point(|it| it.opened < from);
        let within = self.connections[first..].iter();
        within
            .take_while(move |it| it.opened <= until)
            .filter(move |it| !it.existing && it.service == hit.service)
    }

    /// Those in an outage that a fault had a part in, which lasts until `end` if it is not over.
    pub fn attempts_in(&self, outage: &Outage, end: f64) -> impl Iterator<Item = &Connection> {
        let (from, until) = (outage.from, outage.until.unwrap_or(end));
        outage
            .hit
            .into_iter()
            .flat_map(move |hit| self.attempts(hit, from, until))
    }

    /// The outage that a fault began and that has not ended.
    pub fn open_outage(&self) -> Option<(&Outage, Hit)> {
        let outage = self.outages.last().filter(|it| it.until.is_none())?;
        Some((outage, outage.hit?))
    }

    /// `None` if no fault has met it, or another stands for it.
    pub fn recovery(&self) -> Option<Recovery> {
        let was_met = !self.hits_met.is_empty() || self.outages.iter().any(|it| it.hit.is_some());
        let is_in_outage = self.open_outage().is_some();
        (was_met && !self.is_replaced).then_some(match self.gone.and(self.exits.last()) {
            Some(exit) if exit.killed => Recovery::Killed,
            _ if !is_in_outage && self.unanswered_hit.is_none() => Recovery::Back,
            Some(_) => Recovery::Left,
            None if is_in_outage => Recovery::Down,
            None => Recovery::Idle,
        })
    }

    pub fn recovery_after(&self, at: f64) -> Option<f64> {
        let earlier = self.recoveries.partition_point(|&it| it <= at);
        self.recoveries.get(earlier).copied()
    }

    pub(super) fn connection_mut(&mut self, cookie: u64) -> Option<&mut Connection> {
        self.connections.get_mut(*self.by_cookie.get(&cookie)?)
    }

    pub(super) fn open(
        &mut self,
        cookie: u64,
        service: ServiceId,
        existing: bool,
        at: f64,
    ) -> &mut Connection {
        let in_outage = (self.open_outage().is_some() || self.unanswered_hit.is_some())
            && (self.unanswered_services.is_empty() || self.unanswered_services.contains(&service));
        self.by_cookie.insert(cookie, self.connections.len());
        self.connections
            .push_mut(Connection::new(service, at, existing, in_outage))
    }

    pub(super) fn mark_struck(&mut self, cookie: u64, at: f64, awaiting: bool) {
        if let Some(connection) = self.connection_mut(cookie) {
            connection.mark_struck(at, awaiting);
            let service = connection.service;
            self.unanswered_services.insert(service);
        }
    }

    pub(super) fn answer(&mut self, cookie: u64, at: f64) {
        if let Some(connection) = self.connection_mut(cookie) {
            connection.answer(at);
            let service = connection.service;
            self.unanswered_services.remove(&service);
        }
    }

    /// A hit is recorded once its follow-up is done, by when the agent may have exited or even
    /// recovered. Gives it with the time at which it struck.
    pub(super) fn take_hit(&mut self, mut hit: Hit, cookie: Option<u64>) -> Hit {
        if let Some(connection) = cookie.and_then(|cookie| self.connection_mut(cookie)) {
            if connection.hit.is_none() {
                hit.at = connection.struck.unwrap_or(hit.at);
            }
            connection.hit = Some(hit);
        }
        self.hits += 1;
        self.note_exposure(hit);
        self.unanswered_hit = Some(hit).filter(|_| self.health != Some(HealthState::Healthy));
        let is_since = |outage: &&mut Outage| outage.until.is_none_or(|until| until > hit.at);
        if let Some(outage) = self.outages.last_mut().filter(is_since) {
            outage.first_hit.get_or_insert(hit);
            outage.hit = Some(hit);
        }
        if let Some(exit) = self.exits.last_mut().filter(|exit| exit.at >= hit.at) {
            exit.after = Some(hit);
            exit.had_recovered &= self.recoveries.last().is_some_and(|&at| at > hit.at);
        }
        hit
    }

    pub(super) fn note_request(&mut self, at: f64) {
        let recovered = self.outages.last().map_or(0.0, |it| it.until.unwrap_or(at));
        self.pace.note_request(at, recovered);
    }

    /// A hit that may explain what the agent does next, though it may have been on something else.
    pub(super) fn note_exposure(&mut self, hit: Hit) {
        self.hits_met.push(hit);
        self.last_hit = Some(hit);
    }

    pub(super) fn set_health(&mut self, state: HealthState, at: f64) {
        let hit = self.unanswered_hit;
        self.health = Some(state);
        let open = self.outages.last_mut().filter(|it| it.until.is_none());
        match (state, open) {
            (HealthState::Unhealthy, None) => self.outages.push(Outage {
                from: at,
                until: None,
                first_hit: hit,
                hit,
            }),
            (HealthState::Healthy, open) => {
                open.into_iter().for_each(|outage| outage.until = Some(at));
                self.recoveries.push(at);
                self.unanswered_hit = None;
                self.unanswered_services.clear();
            }
            _ => {}
        }
    }
}
