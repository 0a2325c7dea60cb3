//! One connection that may write and keeps its state, for whatever changes the server.

use std::time::Duration;

use anyhow::Result;
use tokio_postgres::SimpleQueryMessage;

use super::connect::{Connection, connect};
use super::error::explain;
use super::{QUERY_LIMIT, within};
use crate::experiment::Dsn;

/// Several calls may be under way at once. The server takes them in turn.
pub struct Session {
    connection: Connection,
    pub dsn: Dsn,
}

impl Session {
    /// `name` is its application name, by which another process can end it.
    pub async fn open(dsn: &Dsn, name: &str) -> Result<Self> {
        // The other hosts are not the fault's, even while this one is down.
        let dsn = dsn.pinned().map_or(dsn.clone(), |it| dsn.narrowed_to(it));
        let connection = connect(&dsn).await?;
        let session = Self { connection, dsn };
        let (name, limit) = (literal(name), QUERY_LIMIT.as_millis());
        session
            .run(&format!(
                "select pg_catalog.set_config('application_name', {name}, false);
                 set statement_timeout = {limit}; set search_path = pg_catalog, pg_temp;
                 set default_transaction_isolation = 'read committed'"
            ))
            .await?;
        Ok(session)
    }

    /// Keeps a `demote` from reaching this session.
    pub async fn stay_writable(&self) -> Result<()> {
        let sql = "set default_transaction_read_only = off";
        self.run(sql).await.map(drop)
    }

    pub fn is_closed(&self) -> bool {
        self.connection.client.is_closed()
    }

    /// Gives the rows of all the statements, with null as an empty text.
    pub async fn run(&self, sql: &str) -> Result<Vec<Vec<String>>> {
        self.run_within(sql, QUERY_LIMIT).await
    }

    /// The session's own `statement_timeout` holds too.
    pub async fn run_within(&self, sql: &str, limit: Duration) -> Result<Vec<Vec<String>>> {
        let answer = within(limit, self.connection.client.simple_query(sql)).await?;
        let messages = answer.map_err(|error| explain(&error, "", &self.dsn))?;
        let rows = messages.iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => Some(super::values_of(row)),
            _ => None,
        });
        let texts = |row: Vec<Option<String>>| row.into_iter().map(Option::unwrap_or_default);
        Ok(rows.map(|row| texts(row).collect()).collect())
    }

    /// The first column of each row.
    pub async fn column(&self, sql: &str) -> Result<Vec<String>> {
        let rows = self.run(sql).await?.into_iter();
        Ok(rows.filter_map(|row| row.into_iter().next()).collect())
    }

    pub async fn holds(&self, condition: &str) -> Result<bool> {
        Ok(self.column(&format!("select {condition}")).await? == ["t"])
    }

    /// Asks until the condition holds.
    pub async fn wait_until(&self, condition: &str) -> Result<()> {
        let asking = async {
            while !self.holds(condition).await? {
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
            Ok(())
        };
        within(QUERY_LIMIT, asking).await?
    }
}

/// An expression for this text that has no quote or dollar of the text's, and so is safe in a function's body too.
pub fn literal(text: &str) -> String {
    let hex: String = text.bytes().map(|byte| format!("{byte:02x}")).collect();
    format!("pg_catalog.convert_from(pg_catalog.decode('{hex}', 'hex'), 'UTF8')")
}
