//! The statements that a run heard on the wire. Each text is a normal form, and so has no literal.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// Of statements, and of transactions. An agent that makes up a name for each statement would
/// otherwise have no end of them.
pub const MOST_STATEMENTS: usize = 10_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StatementStats {
    /// In the order in which they first ran. BEGIN, COMMIT and their like are left out.
    pub statements: Vec<Sighting>,
    pub transactions: Vec<Transaction>,
    /// Some were read by probes in the agent, where no trigger can count a reply's rows.
    pub in_the_agent: bool,
    /// There was no room for some statement or transaction.
    #[serde(default)]
    pub is_full: bool,
    /// The requests whose statements may be missing, as they or their replies could not be read.
    #[serde(default)]
    pub unread: u64,
    /// The databases in which a statement wrote rows or changed the schema.
    #[serde(default)]
    pub changed_databases: BTreeSet<String>,
    /// For how long it listened.
    #[serde(default)]
    pub seconds: f64,
}

/// Each count is that of a trigger with `statement = text`, so `skip` can pick any one of them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sighting {
    pub text: String,
    /// How often it was sent, failures included: the matches of `before-statement`.
    #[serde(default)]
    pub sent: u64,
    /// How often the server completed it: the matches of `after-statement`.
    pub runs: u64,
    /// Those that counted no row, which `min_rows` passes over.
    pub empty_runs: u64,
    /// The commits of it that were asked for, failures included: the matches of `before-commit`.
    #[serde(default)]
    pub commits_sent: u64,
    /// The committed transactions that ran it, implicit ones too: the matches of `after-commit`.
    #[serde(default)]
    pub commits: u64,
    /// Those in which none of its runs counted a row, which `min_rows` passes over.
    #[serde(default)]
    pub empty_commits: u64,
    /// Seconds from the start of the recording to its first run.
    pub first_at: f64,
    /// Its reply can leave a transaction open.
    pub leaves_open: bool,
    /// It first ran after a fault had fired.
    pub follows_a_hit: bool,
}

/// Statements that were committed together; one alone, in autocommit.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Transaction {
    pub statements: Vec<String>,
    /// The agent waited for a reply between its start and its commit.
    pub is_interactive: bool,
}
