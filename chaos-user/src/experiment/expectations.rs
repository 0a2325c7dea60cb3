//! The parts of a plan that say where the evidence is, and what is expected of it.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::words::words;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Queue {
    /// Gives `id` and `state`, and may give `owner` and `attempts`.
    pub tasks: Option<String>,
    pub executions: Option<String>,
    /// Gives the owners that are alive, for a queue that keeps a register of its workers.
    pub live_owners: Option<String>,
    pub delivery: Delivery,
    #[serde(with = "humantime_serde")]
    pub lease: Option<Duration>,
    /// A task that has been running for longer is not merely still in progress.
    #[serde(with = "humantime_serde")]
    pub longest_task: Option<Duration>,
    pub expire_leases: Option<String>,
}

words! {
    #[derive(Default)]
    pub enum Delivery { #[default] ExactlyOnce = "exactly-once", AtLeastOnce = "at-least-once" }
}

/// Where the agents' own events are, beyond JSON lines in the output of started agents.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Events {
    /// These may be globs.
    pub files: Vec<PathBuf>,
    pub patterns: Vec<EventPattern>,
    /// Gives the id of each write that is in the database, for `write_committed`.
    pub writes: Option<String>,
}

impl Events {
    /// Whether a pattern makes events of this name.
    pub fn names(&self, event: &str) -> bool {
        let mut patterns = self.patterns.iter();
        patterns.any(|it| it.event.as_deref() == Some(event))
    }
}

/// Makes an event of a line of plain text. Its named groups are the event's fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EventPattern {
    /// Without it, the group `event` gives the name.
    pub event: Option<String>,
    pub regex: String,
}

/// A limit that is `None` is left to its check, which then reports only what is beyond doubt.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Expect {
    #[serde(with = "humantime_serde")]
    pub recover_within: Option<Duration>,
    pub recover_within_attempts: Option<u32>,
    /// Attempts to connect, a second, from one agent.
    pub storm_rate: Option<u32>,
    #[serde(with = "humantime_serde")]
    pub hung_after: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub locks_freed_within: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub transactions_end_within: Option<Duration>,
    pub no_rows: Vec<String>,
    /// Must exit 0 once the work is at rest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<super::Argv>,
    /// Regular expressions.
    pub no_logs: Vec<String>,
    /// Kinds of finding that are only noted.
    pub allow: Vec<String>,
}
