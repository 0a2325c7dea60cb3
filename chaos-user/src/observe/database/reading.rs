//! Several queries that see one moment of the database.

use std::time::{Duration, Instant};

use anyhow::Result;
use tokio_postgres::{CopyOutStream, Error, SimpleQueryMessage};

use super::connect::{Connection, connect};
use super::error::explain;
use super::{Database, within};

/// A read-only transaction. Dropping it closes its connection.
pub struct Reading<'a> {
    database: &'a Database,
    connection: Connection,
    limit: Duration,
}

impl<'a> Reading<'a> {
    /// `limit` is for each statement, and `settings` are SET LOCAL statements.
    pub async fn begin(database: &'a Database, limit: Duration, settings: &str) -> Result<Self> {
        let begin = format!(
            "begin isolation level repeatable read read only; \
             set local statement_timeout = {}; {settings}",
            limit.as_millis()
        );
        let on = |connection| Self {
            database,
            connection,
            limit,
        };
        let is_fresh = |it: &Connection| it.expires.is_none_or(|end| Instant::now() < end);
        let idle = database.idle.lock().await.take();
        // A fault may have ended the idle connection.
        if let Some(reading) = idle.filter(is_fresh).map(on)
            && reading.texts(&begin).await.is_ok()
        {
            return Ok(reading);
        }
        let reading = on(connect(&database.dsn).await?);
        reading.texts(&begin).await?;
        Ok(reading)
    }

    /// The first column of each row.
    pub async fn texts(&self, sql: &str) -> Result<Vec<String>> {
        let answer = within(self.limit, self.connection.client.simple_query(sql)).await?;
        let messages = answer.map_err(|error| self.explain(&error))?;
        let texts = messages.iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => Some(row.get(0).unwrap_or_default().to_owned()),
            _ => None,
        });
        Ok(texts.collect())
    }

    pub async fn copy_out(&self, sql: &str) -> Result<CopyOutStream> {
        let answer = within(self.limit, self.connection.client.copy_out(sql)).await?;
        answer.map_err(|error| self.explain(&error))
    }

    pub fn explain(&self, error: &Error) -> anyhow::Error {
        explain(error, "", &self.database.dsn)
    }

    /// Keeps the connection for the next use.
    pub async fn end(self) -> Result<()> {
        self.texts("rollback").await?;
        *self.database.idle.lock().await = Some(self.connection);
        Ok(())
    }
}
