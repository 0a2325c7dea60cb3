//! What Postgres's catalog says of the users' tables, sequences and other objects.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::observe::database::Reading;

pub const TABLES: &str = include_str!("tables.sql");
pub const SEQUENCES: &str = include_str!("sequences.sql");
pub const OBJECTS: &str = include_str!("objects.sql");

/// With these a value or a definition reads the same, whatever the database's own settings are. A
/// policy that would hide rows raises an error.
pub const SETTINGS: &str = "set local search_path = pg_catalog; set local jit = off; \
    set local timezone = 'UTC'; set local datestyle = 'ISO'; set local intervalstyle = 'postgres'; \
    set local bytea_output = 'hex'; set local extra_float_digits = 3; set local row_security = off; \
    set local synchronize_seqscans = off; set local idle_in_transaction_session_timeout = 0";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TableName {
    pub schema: String,
    pub name: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Table {
    pub name: TableName,
    pub is_partitioned: bool,
    pub columns: Vec<Column>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub kind: ColumnKind,
    /// It is part of the primary key.
    pub is_key: bool,
    /// Where its default or its identity comes from.
    pub sequence: Option<String>,
    /// The table and the column of a declared foreign key.
    pub refers_to: Option<(TableName, String)>,
    /// That key is `on delete set null`.
    pub is_cleared_on_delete: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ColumnKind {
    Time,
    Float,
    Json,
    Bytes,
    Boolean,
    Text,
    Other,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Sequence {
    /// `None` until it has given a number.
    pub last: Option<i64>,
    pub ascends: bool,
    /// Changes when the sequence is restarted or made anew.
    pub storage: u32,
}

pub type Sequences = BTreeMap<String, Sequence>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Object {
    pub kind: String,
    /// Its schema, its table if it belongs to one, and its name.
    pub path: Vec<String>,
    /// What tells it from others of that name: a function's arguments.
    pub detail: String,
    /// The part of its definition that holds no literal.
    pub shape: String,
    pub text: String,
}

/// Runs one of this module's queries.
pub async fn read<T: DeserializeOwned>(reading: &Reading<'_>, sql: &str) -> Result<T> {
    let answer = reading.texts(sql).await?;
    let json = answer.first().context("the catalog gave no answer")?;
    serde_json::from_str(json).context("cannot read the catalog")
}

pub fn quoted(identifier: &str) -> String {
    format!("\"{}\"", identifier.replace('"', "\"\""))
}

impl Table {
    /// What follows FROM. A table that inherits from this one is read by itself.
    pub fn source(&self) -> String {
        let only = if self.is_partitioned { "" } else { "only " };
        let TableName { schema, name } = &self.name;
        format!("{only}{}.{}", quoted(schema), quoted(name))
    }

    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.schema.as_str() {
            "public" => f.write_str(&self.name),
            schema => write!(f, "{schema}.{}", self.name),
        }
    }
}
