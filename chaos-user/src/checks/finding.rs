//! What a check can say.

use serde::Serialize;

use super::story::{Story, Strike};

pub const A_DATABASE: &str = "a database that answers: `dsn` under [postgres], or --dsn";

#[derive(Clone, Debug, Default, Serialize)]
pub struct Finding {
    pub kind: &'static str,
    pub summary: String,
    pub agents: Vec<String>,
    pub tasks: Vec<String>,
    /// When it first showed, in seconds since the run began.
    pub at: Option<f64>,
    /// The fault that came before it, as an index into the plan's; when it hit, and at what.
    pub fault: Option<usize>,
    pub hit_at: Option<f64>,
    pub statement: Option<String>,
    pub evidence: serde_json::Value,
    pub cure: &'static str,
}

#[derive(Debug, Default)]
pub struct Outcome {
    pub findings: Vec<Finding>,
    pub notes: Vec<String>,
    /// What keeps it from saying that all was well.
    pub doubts: Vec<String>,
    /// What would enable a check that lacked its evidence.
    pub skipped: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct CheckResult {
    pub kind: &'static str,
    /// `passed`, `failed`, `allowed` or `skipped`.
    pub status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub needs: Option<String>,
}

impl Outcome {
    pub fn skipped(needs: impl Into<String>) -> Self {
        Self {
            skipped: Some(needs.into()),
            ..Self::default()
        }
    }
}

impl Finding {
    /// Names the hit that came before it.
    pub(super) fn after(self, story: &Story, strike: Option<Strike>) -> Self {
        let Some(strike) = strike else { return self };
        Self {
            fault: Some(strike.fault),
            hit_at: Some(strike.at),
            statement: story.hits[strike.index].statement.clone(),
            ..self
        }
    }
}

impl FromIterator<Finding> for Outcome {
    fn from_iter<T: IntoIterator<Item = Finding>>(findings: T) -> Self {
        Self {
            findings: findings.into_iter().collect(),
            ..Self::default()
        }
    }
}
