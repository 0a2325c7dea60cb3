//! What the samples of the backends could see, taken together.

use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;

use super::Connection;
use super::backends::BACKEND_START_LAG;
use crate::history::{ClientId, PreparedTransaction, ServerView};

#[derive(Default)]
pub struct View {
    pub database: String,
    pub reached_at: Option<SocketAddr>,
    pub address: Option<SocketAddr>,
    /// These four are the most that any sample had.
    pub sessions: BTreeMap<String, u64>,
    pub hidden: u32,
    pub untracked: u32,
    pub unlisted: u32,
    /// These two are of the latest sample.
    pub allows_two_phase: bool,
    pub prepared: Vec<Prepared>,
    /// When each client's backend started, and its database.
    clients: HashMap<ClientId, Vec<(f64, String)>>,
}

pub struct Prepared {
    pub transaction: PreparedTransaction,
    pub since: f64,
}

impl View {
    pub fn sessions_in(&self, database: &str) -> u64 {
        self.sessions.get(database).copied().unwrap_or(0)
    }

    /// `None` if no sample listed the connection's backend.
    pub fn database_of(&self, connection: &Connection) -> Option<&str> {
        let is_its = |started: f64| match connection.existing {
            true => started < connection.opened + BACKEND_START_LAG,
            false => (started - connection.opened).abs() < BACKEND_START_LAG,
        };
        let mut clients = self.clients.get(&connection.client?)?.iter();
        clients
            .rfind(|(started, _)| is_its(*started))
            .map(|(_, name)| name.as_str())
    }

    pub(super) fn take(&mut self, sample: ServerView) {
        (self.reached_at, self.address) = (sample.reached_at, sample.address);
        (self.database, self.allows_two_phase) = (sample.database, sample.allows_two_phase);
        self.hidden = self.hidden.max(sample.hidden);
        self.untracked = self.untracked.max(sample.untracked);
        self.unlisted = self.unlisted.max(sample.unlisted);
        for (database, count) in sample.sessions {
            let most = self.sessions.entry(database).or_default();
            *most = count.max(*most);
        }
        for client in sample.arrivals {
            let started = sample.asked - client.age;
            (self.clients.entry(client.id()).or_default()).push((started, client.database));
        }
        let prepared = sample.prepared.into_iter().map(|transaction| Prepared {
            since: sample.asked - transaction.age,
            transaction,
        });
        self.prepared = prepared.collect();
    }
}
