//! A run as the API gives it. As `run.json` it is a stored format: add to it, rename nothing.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::history::Verdict;
use crate::observe::Headcount;

/// An injection or an experiment.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Run {
    pub id: String,
    pub r#type: Type,
    pub name: String,
    pub state: Stage,
    /// A user's name, or the address from which the token came.
    pub caller: String,
    pub target: String,
    pub seed: u64,
    pub faults: Vec<Firings>,
    pub agents: Headcount,
    /// Times are in RFC 3339.
    pub started: String,
    /// When the faults end by themselves. Known once they are armed.
    pub expires: Option<String>,
    pub ended: Option<String>,
    /// `held`, `failed`, `aborted` or `inconclusive`. An injection has none.
    #[schema(value_type = Option<String>)]
    pub verdict: Option<Verdict>,
    /// What `pgchaos run` or `pgchaos inject` would have exited with.
    pub exit: Option<u8>,
    /// The kinds of the report's findings.
    pub findings: Vec<String>,
    /// Warnings, and whatever else is worth knowing.
    pub notes: Vec<String>,
    /// Why a fault may not have done its work, or the run cannot say `held`.
    pub doubts: Vec<String>,
    pub errors: Vec<String>,
    /// What `GET runs/{id}/{file}` has.
    pub files: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Type {
    #[default]
    Injection,
    Experiment,
}

/// `interrupted` means that the daemon or the run's process died.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "kebab-case")]
#[schema(as = State)]
pub enum Stage {
    #[default]
    Starting,
    Armed,
    Settling,
    Finished,
    Interrupted,
}

impl Stage {
    pub fn may_have_faults(self) -> bool {
        self <= Self::Armed
    }

    pub fn has_ended(self) -> bool {
        self >= Self::Finished
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Firings {
    pub kind: String,
    pub description: String,
    /// Sweeps or pulses that hit something; with a trigger, connections.
    pub fired: u64,
    pub hits: u64,
}
