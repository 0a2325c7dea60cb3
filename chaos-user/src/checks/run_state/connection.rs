//! One connection, or one attempt at it, as the kernel saw it.

use std::fmt;
use std::net::SocketAddr;

use itertools::chain;

use super::Hit;
use crate::experiment::ServiceId;
use crate::history::ClientId;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ServerAddress {
    Tcp(SocketAddr),
    Unix(String),
}

impl fmt::Display for ServerAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address) => address.fmt(f),
            Self::Unix(path) => f.write_str(path),
        }
    }
}

#[derive(Default)]
pub struct Connection {
    pub service: ServiceId,
    pub opened: f64,
    pub existing: bool,
    /// These two are `None` in a history from before they were recorded.
    pub client: Option<ClientId>,
    pub server: Option<ServerAddress>,
    /// The agent opened it while it had not recovered from a hit on this service.
    pub in_outage: bool,
    pub was_answered: bool,
    pub first_answer: Option<f64>,
    /// When a fault first took hold, and whether a request was outstanding then.
    pub struck: Option<f64>,
    pub awaiting: bool,
    pub hit: Option<Hit>,
    /// When the first request that met the fault was made, or was found waiting.
    pub asked: Option<f64>,
    /// When the server answered in spite of the fault.
    pub resumed: Option<f64>,
    pub released: Option<f64>,
    pub closed: Option<f64>,
    /// The agent let go before TCP did.
    pub released_first: bool,
    waiting_since: Option<f64>,
    longest_wait: Option<(f64, f64)>,
}

impl Connection {
    /// When it ceased to be of use to the agent.
    pub fn ended(&self) -> Option<f64> {
        chain(self.released, self.closed).reduce(f64::min)
    }

    pub fn outlasts(&self, at: f64) -> bool {
        self.ended().is_none_or(|ended| ended > at)
    }

    /// An attempt to get back in, as opposed to the agent's everyday connecting.
    pub fn is_retry(&self) -> bool {
        !self.existing && (self.in_outage || self.struck.is_some() && !self.was_answered)
    }

    /// Since when a request that met a fault has had no answer, if that was still so at `end`.
    pub fn waiting_at(&self, end: f64) -> Option<f64> {
        let past = self
            .longest_wait
            .filter(|&(from, until)| from < end && until > end);
        self.waiting_since.or(past.map(|(from, _)| from))
    }

    /// The start and the length of the longest such wait up to `end`.
    pub fn longest_wait(&self, end: f64) -> Option<(f64, f64)> {
        let ongoing = self.waiting_since.map(|from| (from, end));
        chain(ongoing, self.longest_wait)
            .map(|(from, until)| (from, until.min(end) - from))
            .max_by(|a, b| a.1.total_cmp(&b.1))
    }

    pub(super) fn new(service: ServiceId, opened: f64, existing: bool, in_outage: bool) -> Self {
        Self {
            service,
            opened,
            existing,
            in_outage,
            was_answered: existing,
            ..Self::default()
        }
    }

    pub(super) fn mark_struck(&mut self, at: f64, awaiting: bool) {
        if self.struck.is_none() {
            (self.struck, self.awaiting) = (Some(at), awaiting);
        }
        if awaiting {
            self.ask(at);
        }
    }

    pub(super) fn ask(&mut self, at: f64) {
        if self.ended().is_none() {
            self.asked.get_or_insert(at);
            self.waiting_since.get_or_insert(at);
        }
    }

    pub(super) fn answer(&mut self, at: f64) {
        self.was_answered = true;
        self.first_answer.get_or_insert(at);
        self.resumed = self.resumed.or(self.struck.and(Some(at)));
        self.stop_waiting(at);
    }

    pub(super) fn release(&mut self, at: f64) {
        (self.released, self.released_first) = (Some(at), self.closed.is_none());
        self.stop_waiting(at);
    }

    pub(super) fn close(&mut self, at: f64) {
        self.closed = Some(at);
        self.stop_waiting(at);
    }

    fn stop_waiting(&mut self, at: f64) {
        self.longest_wait = self
            .longest_wait(at)
            .map(|(from, length)| (from, from + length));
        self.waiting_since = None;
    }
}
