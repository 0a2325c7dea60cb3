//! Samples `pg_stat_activity` and `pg_locks`.

use std::net::SocketAddr;
use std::str::FromStr;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::observer::Watcher;
use super::{ClockWatch, Database, mask_literals};
use crate::history::{Backend, Event};
use crate::kernel::now;

const QUERY: &str = include_str!("backends.sql");
/// Between samples that say the same.
const REMINDER: Duration = Duration::from_secs(1);

pub struct BackendWatcher {
    database: Database,
    show_literals: bool,
    is_lost: bool,
    clock: ClockWatch,
    /// When the server started, in its own words.
    birth: Option<String>,
    /// When the history was last told, and of how many connections and holders.
    told: Option<(Instant, u32, usize)>,
}

type Row = Vec<Option<String>>;

impl BackendWatcher {
    pub fn new(database: Database, show_literals: bool) -> Self {
        Self {
            database,
            show_literals,
            is_lost: false,
            clock: ClockWatch::default(),
            birth: None,
            told: None,
        }
    }

    async fn read(&mut self, is_last: bool) -> Result<Vec<Event>> {
        let asked = now();
        let rows = self.database.rows(QUERY, usize::MAX).await?.sample;
        let totals = [0, 1, 2, 3].map(|column| value::<u32>(rows.first()?, column));
        let [Some(connections), Some(slots), Some(hidden), Some(visible)] = totals else {
            bail!("pg_stat_activity gave no totals");
        };
        let mut events = self.upheavals(&rows[0], asked);
        if hidden > 0 {
            let text = "the dsn's role cannot see other roles' backends, so their locks go unchecked; grant it pg_read_all_stats";
            events.push(Event::Note { text: text.into() });
        }
        let holders: Vec<_> = rows.iter().filter_map(|row| self.backend(row)).collect();
        let is_known = |(at, told, held): (Instant, u32, usize)| {
            at.elapsed() < REMINDER && told == connections && held == 0
        };
        let is_news = is_last || !holders.is_empty() || !self.told.is_some_and(is_known);
        // A sample that can show none of the agents would pass them all.
        if is_news
            && (visible > 0
                || hidden == 0 && (self.told.is_some() || is_last || self.sees_all().await?))
        {
            self.told = Some((Instant::now(), connections, holders.len()));
            events.push(Event::Backends {
                connections,
                slots,
                holders,
                view: None,
            });
        }
        Ok(events)
    }

    /// What has happened to the server itself since the last sample.
    fn upheavals(&mut self, row: &Row, asked: Duration) -> Vec<Event> {
        let step = value(row, 15).and_then(|reading| self.clock.step(asked..now(), reading));
        let stepped = step.map(|step| Event::Doubt {
            text: format!(
                "the server's clock was stepped by {step:+.0} s, so the ages of its locks, transactions and leases cannot be trusted"
            ),
        });
        let earlier = std::mem::replace(&mut self.birth, value(row, 16));
        let restarted =
            (earlier.is_some() && earlier != self.birth).then_some(Event::ServerRestarted);
        stepped.into_iter().chain(restarted).collect()
    }

    async fn sees_all(&self) -> Result<bool> {
        let sql = "select where pg_has_role('pg_read_all_stats', 'usage')";
        Ok(self.database.rows(sql, 0).await?.count > 0)
    }

    fn backend(&self, row: &Row) -> Option<Backend> {
        let text = |column| value::<String>(row, column).unwrap_or_default();
        let statement = text(12);
        Some(Backend {
            pid: value(row, 4)?,
            client: value(row, 5)
                .zip(value(row, 6))
                .map(|(ip, port)| SocketAddr::new(ip, port)),
            application: text(7),
            state: text(8),
            age: value(row, 9)?,
            state_age: value(row, 10)?,
            transaction_age: value(row, 11),
            statement: if self.show_literals {
                statement
            } else {
                mask_literals(&statement)
            },
            locks: serde_json::from_str(&text(13)).unwrap_or_default(),
            blocks: value(row, 14)?,
        })
    }
}

impl Watcher for BackendWatcher {
    async fn sample(&mut self, is_last: bool) -> Vec<Event> {
        let (mut events, failure) = match self.read(is_last).await {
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

fn value<T: FromStr>(row: &Row, column: usize) -> Option<T> {
    row.get(column)?.as_ref()?.parse().ok()
}
