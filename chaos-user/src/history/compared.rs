//! How a run's data differs from that of runs without faults. This is a stored format.

use serde::{Deserialize, Serialize};

/// It is recorded as `Event::Compared { comparison }`, and the last of a run counts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Comparison {
    /// How many tables, rows of the references and objects of the schema were compared.
    pub tables: u64,
    pub rows: u64,
    pub objects: u64,
    /// How many tables and objects the references changed, `varying` among them.
    pub written: u64,
    /// The tables that were not compared, since the references differ in their number of rows.
    pub varying: Vec<String>,
    pub differences: Vec<Difference>,
    /// The failures that the data itself records, such as a job marked failed.
    pub failures: Vec<String>,
    /// The differences that are no finding, such as a count of attempts.
    pub notes: Vec<String>,
}

/// The rows of one table, or the objects of the schema, that differ in one way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    pub kind: DifferenceKind,
    /// `None` for the schema.
    pub table: Option<String>,
    pub count: u64,
    /// The columns and JSON paths that differ, in rows that have changed.
    pub fields: Vec<String>,
    /// The first few, masked unless the plan shows literals.
    pub rows: Vec<DifferingRow>,
    /// The patterns that would accept it.
    pub ignore: Vec<String>,
    /// One of the comparison's `failures` explains it.
    pub is_excused: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DifferenceKind {
    /// The references have it too, but less often.
    Repeated,
    /// It is unlike any row of the references, in a table to which they add rows.
    Extra,
    Missing,
    /// It is marked as running or locked, and is not in the references.
    Claimed,
    Changed,
    /// The references remove it, or never have it.
    Left,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DifferingRow {
    pub row: String,
    pub found: String,
    pub expected: String,
}

impl Comparison {
    /// Whether there is nothing to wait for. Work that is marked failed may yet be tried again.
    pub fn is_final(&self) -> bool {
        self.differences.is_empty() && self.failures.is_empty()
    }
}

impl DifferenceKind {
    /// Whether work that stopped short can leave this behind.
    pub fn is_excusable(self) -> bool {
        self != Self::Repeated
    }
}
