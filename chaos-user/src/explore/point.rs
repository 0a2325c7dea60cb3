//! What a cell injects, and where. This is part of `map.json`.

use serde::{Deserialize, Serialize};

use crate::experiment::When;
use crate::history::Work;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum,
)]
#[serde(rename_all = "kebab-case")]
pub enum FaultKind {
    Reset,
    Close,
    Error,
    Stall,
    Blackhole,
    Orphan,
    Vanish,
    SerializationFailure,
    Demote,
    Failover,
}

/// One fault, at one moment of one statement.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InjectionPoint {
    pub statement: String,
    pub when: When,
    pub kind: FaultKind,
    /// From 1. Without `[compare]`, a cell cuts one early occurrence.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub occurrence: Option<u32>,
    /// In a suite: the node id of the test that the cell runs. `occurrence` counts within it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub test: Option<String>,
}

impl FaultKind {
    /// Only workers have siblings for their locks and their waits to hold up.
    pub fn usual(work: Option<Work>) -> Vec<Self> {
        match work {
            Some(Work::Script | Work::Server | Work::Suite) => vec![Self::Reset],
            _ => vec![Self::Reset, Self::Stall, Self::Orphan],
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Reset => "reset",
            Self::Close => "close",
            Self::Error => "error",
            Self::Stall => "stall",
            Self::Blackhole => "blackhole",
            Self::Orphan => "orphan",
            Self::Vanish => "vanish",
            Self::SerializationFailure => "serialization-failure",
            Self::Demote => "demote",
            Self::Failover => "failover",
        }
    }

    /// The keys that say it in an experiment file.
    pub fn keys(self) -> Vec<(&'static str, &'static str)> {
        match self {
            Self::SerializationFailure => {
                vec![
                    ("kind", "error"),
                    ("sqlstate", "40001"),
                    ("severity", "error"),
                ]
            }
            _ => vec![("kind", self.name())],
        }
    }

    /// Whether it means something of its own at this moment.
    pub fn suits(self, when: When) -> bool {
        let withholds_request = matches!(when, When::BeforeStatement | When::BeforeCommit);
        match self {
            Self::SerializationFailure => withholds_request,
            // A transaction that has begun stays writable.
            Self::Demote => when == When::AfterCommit,
            Self::Failover => withholds_request || when == When::AfterCommit,
            _ => self.is_abrupt() || self == Self::Blackhole || !withholds_request,
        }
    }

    /// Its cell cannot share a disposable server with others.
    pub fn hits_whole_server(self) -> bool {
        matches!(self, Self::Demote | Self::Failover)
    }

    /// Both ends learn of it at once, so it has no hold.
    pub fn is_abrupt(self) -> bool {
        matches!(self, Self::Reset | Self::Close | Self::Error)
    }
}

impl InjectionPoint {
    /// Such as `reset after-commit`, or `reset after-commit #3`.
    pub fn fault(&self) -> String {
        let occurrence = self.occurrence.filter(|_| self.when != When::Request);
        let occurrence = occurrence.map(|it| format!(" #{it}")).unwrap_or_default();
        format!("{} {}{occurrence}", self.kind.name(), self.when)
    }

    /// A key for hash sets.
    pub fn key(&self) -> (&str, &str, &str, Option<u32>, Option<&str>) {
        (
            &self.statement,
            self.when.name(),
            self.kind.name(),
            self.occurrence,
            self.test.as_deref(),
        )
    }

    /// Names its files, alike in every map. Among thousands, two may have the same.
    pub fn slug(&self) -> String {
        const WORDS: usize = 3;
        const LONGEST_WORD: usize = 20;
        let words = self.statement.split(|c: char| !c.is_ascii_alphanumeric());
        let words = words.filter(|word| !word.is_empty() && word.len() <= LONGEST_WORD);
        let words: Vec<_> = words.take(WORDS).collect();
        let (kind, when, digits) = (
            self.kind.name(),
            self.when,
            stable_hash(&self.statement) >> 40,
        );
        let occurrence = self
            .occurrence
            .map(|it| format!("-n{it}"))
            .unwrap_or_default();
        let test = self
            .test
            .as_deref()
            .map(|it| format!("-{}", slug_of_test(it)));
        let (words, test) = (words.join("-"), test.unwrap_or_default());
        format!("{kind}-{when}-{words}-{digits:06x}{test}{occurrence}")
    }
}

/// Its function's name, and a hash that tells its parameters and its namesakes apart.
pub fn slug_of_test(test: &str) -> String {
    const LONGEST: usize = 40;
    let name = test.split('[').next().and_then(|it| it.rsplit("::").next());
    let name = name.unwrap_or_default().chars();
    let name = name.filter(|&c| c.is_ascii_alphanumeric() || c == '_');
    let hash = (test.bytes()).fold(0, |hash, byte| chaos_ebpf::mix(hash, byte.into()));
    format!(
        "{}-{:06x}",
        String::from_iter(name.take(LONGEST)),
        hash >> 40
    )
}

/// The same in every release.
pub fn stable_hash(statement: &str) -> u64 {
    let forms = chaos_ebpf::wire::normal_forms(statement);
    chaos_ebpf::mix(forms.first().map_or(0, |form| form.hash), 0)
}
