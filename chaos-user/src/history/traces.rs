//! Which test and which line sent each statement of a first reference. This is a stored format.

use serde::{Deserialize, Serialize};

use super::Stack;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Traces {
    pub stacks: Vec<Stack>,
    /// In a suite, only what the code under test sent. Of many alike, only the first.
    pub transactions: Vec<TracedTransaction>,
    /// The run sent more statements than were kept, so the later ones are missing.
    pub is_full: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TracedTransaction {
    pub test: Option<String>,
    pub steps: Vec<TracedStatement>,
    pub is_interactive: bool,
    /// It holds data of the test's, or outlives the test's call with writes that are never
    /// committed. A cut would roll that back too, and the test could not judge.
    pub is_the_tests: bool,
    /// How closely the test looks at the written tables afterwards.
    pub rereads: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TracedStatement {
    /// Into the run's statements, and into `stacks`.
    pub statement: usize,
    pub stack: usize,
    /// Its occurrence, from 1, as each moment's trigger counts them: within the test's call, if any.
    pub sent: u32,
    pub ran: u32,
    /// `None` unless the code under test committed it.
    pub committed: Option<u32>,
}
