//! What a check can say.

use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub kind: &'static str,
    pub summary: String,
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
