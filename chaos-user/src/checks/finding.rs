//! What a check found to be wrong. This is part of `report.json`.

use serde::Serialize;

use super::run_state::{Hit, RunState};
use crate::history::Source;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Finding {
    /// The name of its check's `FindingKind`. A check leaves it empty, and `judge` fills it in.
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
    /// Where the user's code sent that statement, if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
    pub evidence: serde_json::Value,
    pub cure: &'static str,
}

impl Finding {
    /// Names the hit that came before it.
    pub(super) fn after(self, run: &RunState, hit: Option<Hit>) -> Self {
        let Some(hit) = hit else { return self };
        Self {
            fault: Some(hit.fault),
            hit_at: Some(hit.at),
            statement: run.hits[hit.index].statement.clone(),
            source: run.hits[hit.index].stack.first().cloned(),
            ..self
        }
    }
}
