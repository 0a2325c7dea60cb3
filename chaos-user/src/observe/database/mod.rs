//! pgchaos's own connection to Postgres, for setting up and for reading the evidence.

mod auth;
mod choice;
mod connect;
mod error;
mod login;
mod passfile;
mod reading;
mod session;
mod settings;
pub mod slots;
pub(super) mod tls;

use std::net::SocketAddr;
use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use futures_util::TryStreamExt;
use tokio::sync::Mutex;
use tokio::time::timeout;
use tokio_postgres::{SimpleQueryMessage, SimpleQueryRow};

pub use self::choice::{SetupServer, pin_server};
use self::connect::{Connection, connect};
use self::error::{explain, is_lost_connection};
pub(super) use self::reading::Reading;
pub use self::session::{Session, literal};
use crate::experiment::Dsn;

/// The application name of pgchaos's own sessions, which no check takes for an agent's.
pub const OBSERVER: &str = "pgchaos-observer";

const QUERY_LIMIT: Duration = Duration::from_secs(30);
const SCRIPT_LIMIT: Duration = Duration::from_secs(600);
/// The server's own timeout gives the better message and frees its backend, so ours comes later.
const SERVER_HEAD_START: Duration = Duration::from_secs(2);

/// Connects when it is first used. A call may be dropped at any point.
pub struct Database {
    dsn: Dsn,
    query_limit: Duration,
    checks_queries: bool,
    /// What each new connection runs first.
    preparation: Option<String>,
    /// A connection is taken out while in use, so one left in mid-query is never used again.
    idle: Mutex<Option<Connection>>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Rows {
    pub count: u64,
    pub sample: Vec<Vec<Option<String>>>,
}

impl Database {
    pub fn new(dsn: Dsn) -> Self {
        Self::with_query_limit(dsn, QUERY_LIMIT)
    }

    pub(super) fn with_query_limit(dsn: Dsn, query_limit: Duration) -> Self {
        Self {
            dsn,
            query_limit,
            checks_queries: true,
            preparation: None,
            idle: Mutex::new(None),
        }
    }

    /// Spares the server a second parse of each query. None may hold a user's text.
    pub(super) fn for_own_queries(mut self) -> Self {
        self.checks_queries = false;
        self
    }

    /// Has each connection plan `sql` once, for `execute NAME`. Not for a server that may be behind a pooler.
    pub(super) fn preparing(mut self, name: &str, sql: &str) -> Self {
        let once = "set plan_cache_mode = force_generic_plan";
        self.preparation = Some(format!("{once}; prepare {name} as {sql}"));
        self
    }

    /// Whether a query failed only for want of a table or a schema.
    pub fn lacks_table(error: &anyhow::Error) -> bool {
        let text = format!("{error:#}");
        text.contains("(42P01)") || text.contains("(3F000)")
    }

    /// Whether the server is up, though it would not let pgchaos in.
    pub fn was_refused_by_a_running_server(error: &anyhow::Error) -> bool {
        let text = format!("{error:#}");
        text.contains("password missing")
            || text.contains("require_auth rules out")
            || text.contains("Postgres said") && !text.contains("(57P0")
    }

    /// Runs statements that may write. They are never sent twice: a lost reply may hide a commit.
    pub async fn execute_script(&self, sql: &str) -> Result<()> {
        // A connection of its own, because a script may change settings, as pg_dump's output does.
        let connection = connect(&self.dsn).await?;
        let script = async {
            let client = &connection.client;
            let (limit, path) = (SCRIPT_LIMIT.as_millis(), self.set_search_path(false));
            let settings = format!("set statement_timeout = {limit}{path}");
            client.batch_execute(&settings).await?;
            let outcome = client.batch_execute(sql).await;
            // Behind a pooler the session outlives us.
            let reset = "reset statement_timeout; reset search_path";
            outcome.and(client.batch_execute(reset).await)
        };
        within(SCRIPT_LIMIT, script)
            .await?
            .map_err(|error| explain(&error, sql, &self.dsn))
    }

    /// A statement to append, if the dsn names a schema. A pooler may refuse it among the `options`.
    fn set_search_path(&self, is_local: bool) -> String {
        let statement = self.dsn.search_path().map(|path| {
            let path = path.replace('\\', r"\\").replace('\'', "''");
            format!("; select pg_catalog.set_config('search_path', E'{path}', {is_local})")
        });
        statement.unwrap_or_default()
    }

    /// Counts the rows of the user's query, and keeps the first `limit`.
    pub async fn rows(&self, sql: &str, limit: usize) -> Result<Rows> {
        self.fold(sql, |rows: &mut Rows, row| {
            rows.count += 1;
            if rows.sample.len() < limit {
                rows.sample.push(values_of(row));
            }
        })
        .await
    }

    /// Where the latest query went, if over TCP.
    pub(super) async fn reached_at(&self) -> Option<SocketAddr> {
        let idle = self.idle.lock().await;
        let server = &idle.as_ref()?.server;
        Some((server.address?, server.port).into())
    }

    pub(super) async fn fold<T: Default>(
        &self,
        sql: &str,
        add: impl Fn(&mut T, &SimpleQueryRow),
    ) -> Result<T> {
        let mut idle = self.idle.lock().await;
        let mut may_retry = true;
        loop {
            let is_fresh = |it: &Connection| it.expires.is_none_or(|end| Instant::now() < end);
            let connection = match idle.take().filter(is_fresh) {
                Some(connection) => connection,
                None => self.connect().await?,
            };
            match within(self.query_limit, self.read_only(&connection, sql, &add)).await? {
                Ok(folded) => {
                    *idle = Some(connection);
                    return folded.context("this statement gives no rows; a query is needed");
                }
                Err(error) if may_retry && is_lost_connection(&error) => may_retry = false,
                Err(error) => return Err(explain(&error, sql, &self.dsn)),
            }
        }
    }

    async fn connect(&self) -> Result<Connection> {
        let connection = connect(&self.dsn).await?;
        if let Some(sql) = &self.preparation {
            let prepared = within(self.query_limit, connection.client.batch_execute(sql)).await?;
            prepared.map_err(|error| explain(&error, sql, &self.dsn))?;
        }
        Ok(connection)
    }

    /// `None` when `sql` turns out not to be a query.
    async fn read_only<T: Default>(
        &self,
        Connection { client, .. }: &Connection,
        sql: &str,
        add: &impl Fn(&mut T, &SimpleQueryRow),
    ) -> Result<Option<T>, tokio_postgres::Error> {
        // Set for the transaction only, which is all that a pooler keeps together.
        let limit = self.query_limit.as_millis().clamp(1, i32::MAX as u128);
        let path = self.set_search_path(true);
        let begin = format!("begin read only; set local statement_timeout = {limit}{path}");
        client.batch_execute(&begin).await?;
        // Parse refuses several statements, one of which could end the read-only transaction. The
        // simple protocol then gives every type as text.
        if self.checks_queries {
            drop(client.prepare(sql).await?);
        }
        let mut messages = pin!(client.simple_query_raw(sql).await?);
        let mut folded = None;
        while let Some(message) = messages.try_next().await? {
            match message {
                SimpleQueryMessage::RowDescription(_) => folded = Some(T::default()),
                SimpleQueryMessage::Row(row) => add(folded.get_or_insert_default(), &row),
                _ => {}
            }
            // Rows that have arrived are ready at once, and must not starve the heartbeat.
            tokio::task::consume_budget().await;
        }
        client.batch_execute("rollback").await?;
        Ok(folded)
    }
}

pub(super) fn values_of(row: &SimpleQueryRow) -> Vec<Option<String>> {
    Vec::from_iter((0..row.len()).map(|column| row.get(column).map(str::to_owned)))
}

async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> Result<T> {
    let shown = humantime::format_duration(limit);
    let late = |_| anyhow!("Postgres did not answer within {shown}");
    timeout(limit + SERVER_HEAD_START, work).await.map_err(late)
}
