//! What a check can say.

use serde::Serialize;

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
    /// What would enable a check that lacked its evidence.
    pub skipped: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct CheckResult {
    pub kind: &'static str,
    /// `passed`, `failed` or `skipped`.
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
