//! Samples `pg_stat_activity`, `pg_locks` and `pg_prepared_xacts`.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::observer::Watcher;
use super::{ClockWatch, Database, mask_literals};
use crate::experiment::Plan;
use crate::history::{Backend, Client, Event, PreparedTransaction, ServerView};
use crate::kernel::now;

const QUERY: &str = include_str!("backends.sql");
/// Between samples that say the same.
const REMINDER: Duration = Duration::from_secs(1);
/// A backend is listed once it has logged in, which may be this long after its start.
const TIME_TO_LOG_IN: Duration = Duration::from_secs(10);

pub struct BackendWatcher {
    database: Database,
    /// With `$1` for how recent a client must be to be listed.
    query: &'static str,
    show_literals: bool,
    is_lost: bool,
    clock: ClockWatch,
    /// When the server started, in its own words.
    started: Option<String>,
    /// When the history last got a sample, and how many connections and holders that had.
    last_recorded: Option<(Duration, u32, usize)>,
    /// The clients of the sample before, by PID and port.
    listed: HashSet<(u32, u16)>,
    /// By database: the server's latest count of sessions, and how much it has grown.
    begun: HashMap<String, (u64, u64)>,
}

/// As the query gives it. An aggregate of nothing is null.
#[derive(Deserialize)]
struct Answer {
    connections: u32,
    slots: u32,
    clock: f64,
    started: String,
    database: String,
    address: String,
    port: u16,
    hidden: u32,
    untracked: u32,
    open: Option<BTreeMap<String, u64>>,
    begun: HashMap<String, u64>,
    clients: Option<Vec<Listed>>,
    allows_two_phase: bool,
    prepared: Option<Vec<PreparedTransaction>>,
    holder_count: u32,
    holders: Option<Vec<Holder>>,
}

#[derive(Deserialize)]
struct Listed {
    pid: u32,
    #[serde(flatten)]
    client: Client,
}

#[derive(Deserialize)]
struct Holder {
    pid: u32,
    host: Option<String>,
    port: Option<i32>,
    application: String,
    state: String,
    age: f64,
    state_age: f64,
    transaction_age: Option<f64>,
    statement: String,
    locks: Option<Vec<String>>,
    blocks: u32,
}

impl BackendWatcher {
    pub fn new(database: Database, plan: &Plan) -> Self {
        // To plan the query costs more than to run it, and the disposable server has no pooler.
        let (database, query) = match plan.postgres.is_thrown_away() {
            true => (
                database.preparing("backends", QUERY),
                "execute backends($1)",
            ),
            false => (database, QUERY),
        };
        Self {
            database: database.for_own_queries(),
            query,
            show_literals: plan.show_literals,
            is_lost: false,
            clock: ClockWatch::default(),
            started: None,
            last_recorded: None,
            listed: HashSet::new(),
            begun: HashMap::new(),
        }
    }

    async fn ask(&self) -> Result<Answer> {
        let recent = self.last_recorded.map_or(u64::from(u32::MAX), |(at, ..)| {
            (now() - at + TIME_TO_LOG_IN).as_secs()
        });
        let sql = self.query.replace("$1", &recent.to_string());
        let mut rows = self.database.rows(&sql, 1).await?.sample;
        let text = rows.pop().and_then(|mut row| row.pop()?);
        serde_json::from_str(&text.unwrap_or_default()).context("cannot read pg_stat_activity")
    }

    async fn read(&mut self, origin: Duration, is_last: bool) -> Result<Vec<Event>> {
        let asked = now();
        let mut answer = self.ask().await?;
        let mut events = self.clock_steps_and_restarts(&answer, asked);
        if answer.hidden > 0 {
            let text = "the dsn's role cannot see other roles' backends, so their locks go unchecked; grant it pg_read_all_stats";
            events.push(Event::Note { text: text.into() });
        }
        let holders = answer.holders.take().into_iter().flatten();
        let holders: Vec<_> = holders.map(|it| it.backend(self.show_literals)).collect();
        let (connections, slots) = (answer.connections, answer.slots);
        let view = ServerView {
            asked: (asked - origin).as_secs_f64(),
            reached_at: self.database.reached_at().await,
            unlisted: answer.holder_count.saturating_sub(holders.len() as u32),
            ..self.view(answer)
        };
        let held = holders.len() + view.prepared.len();
        let is_known = self
            .last_recorded
            .is_some_and(|(at, connections_then, held_then)| {
                asked - at < REMINDER && connections_then == connections && held_then == 0
            });
        if is_last || held > 0 || !view.arrivals.is_empty() || !is_known {
            self.last_recorded = Some((asked, connections, held));
            events.push(Event::Backends {
                connections,
                slots,
                holders,
                view: Some(Box::new(view)),
            });
        }
        Ok(events)
    }

    fn view(&mut self, answer: Answer) -> ServerView {
        let mut sessions = answer.open.unwrap_or_default();
        for (database, count) in answer.begun {
            // A database that is made during the run starts from nothing, as do counts that are reset.
            let first = if self.last_recorded.is_none() {
                count
            } else {
                0
            };
            let (latest, grown) = self.begun.entry(database).or_insert((first, 0));
            *grown += count.checked_sub(*latest).unwrap_or(count);
            *latest = count;
        }
        for (database, &(_, grown)) in self.begun.iter().filter(|(_, it)| it.1 > 0) {
            let open = sessions.entry(database.clone()).or_default();
            *open = grown.max(*open);
        }
        let mut clients = answer.clients.unwrap_or_default();
        let key = |it: &Listed| (it.pid, it.client.port);
        let before = std::mem::replace(&mut self.listed, clients.iter().map(key).collect());
        clients.retain(|it| !before.contains(&key(it)));
        ServerView {
            database: answer.database,
            address: socket_address(&answer.address, answer.port.into()),
            arrivals: clients.into_iter().map(|it| it.client).collect(),
            sessions,
            hidden: answer.hidden,
            untracked: answer.untracked,
            allows_two_phase: answer.allows_two_phase,
            prepared: answer.prepared.unwrap_or_default(),
            ..ServerView::default()
        }
    }

    fn clock_steps_and_restarts(&mut self, answer: &Answer, asked: Duration) -> Vec<Event> {
        let stepped = self.clock.step(asked..now(), answer.clock).map(|step| Event::Doubt {
            text: format!(
                "the server's clock was stepped by {step:+.0} s, so the ages of its locks, transactions and leases cannot be trusted"
            ),
        });
        let earlier = self.started.replace(answer.started.clone());
        let restarted = earlier.filter(|earlier| *earlier != answer.started);
        itertools::chain(stepped, restarted.map(|_| Event::ServerRestarted)).collect()
    }
}

impl Holder {
    fn backend(self, show_literals: bool) -> Backend {
        Backend {
            pid: self.pid,
            client: (self.host.zip(self.port)).and_then(|(host, port)| socket_address(&host, port)),
            application: self.application,
            state: self.state,
            age: self.age,
            state_age: self.state_age,
            transaction_age: self.transaction_age,
            statement: match show_literals {
                true => self.statement,
                false => mask_literals(&self.statement),
            },
            locks: self.locks.unwrap_or_default(),
            blocks: self.blocks,
        }
    }
}

impl Watcher for BackendWatcher {
    async fn sample(&mut self, origin: Duration, is_last: bool) -> Vec<Event> {
        let (mut events, failure) = match self.read(origin, is_last).await {
            Ok(events) => (events, None),
            Err(error) => (Vec::new(), Some(format!("{error:#}"))),
        };
        if std::mem::replace(&mut self.is_lost, failure.is_some()) != self.is_lost {
            let (connected, detail) = (failure.is_none(), failure.unwrap_or_default());
            events.insert(0, Event::Observer { connected, detail });
        }
        events
    }
}

fn socket_address(host: &str, port: i32) -> Option<SocketAddr> {
    Some((host.parse::<IpAddr>().ok()?, port.try_into().ok()?).into())
}
