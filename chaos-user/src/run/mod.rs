//! The one engine: it takes a plan through every stage, to a report.

mod activity;
mod agents;
pub mod child;
mod collectors;
mod driver;
mod evidence;
mod execute;
mod faults;
mod gates;
mod host_monitor;
mod kernel_events;
mod lease;
mod log;
mod output;
mod prepare;
mod preview;
mod references;
mod services;
mod signals;
mod state;
mod tracing;
mod trial;
mod workload;

use std::path::PathBuf;

pub use execute::execute;
pub use gates::{command_to_retype, require_enabled, require_no_stop_file, stop_file};
pub use preview::preview;
pub use references::{Comparing, Controls, FirstReference, Learning, NoReferences};
pub use signals::Signals;
pub use trial::{Fixture, Runners, Trial, TrialResult, trial_main};

use crate::checks::RunState;
use crate::report::Report;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Baseline, faults, settle, and a verdict.
    Experiment,
    /// Only the fault. A command keeps its streams, and the run lasts as long as it does.
    Injection,
}

pub struct Options {
    pub mode: Mode,
    /// Names the run in cgroups, the journal and the history.
    pub run_id: String,
    pub out: Option<PathBuf>,
    /// Streams the history on standard output.
    pub json: bool,
    /// What the history begins with, such as warnings that nobody has seen yet.
    pub notes: Vec<String>,
}

pub struct Ended {
    pub run_state: RunState,
    pub report: Report,
    pub exit: u8,
}

/// Sorts by time, and is not repeated on a host.
pub fn new_run_id() -> String {
    let time = humantime::format_rfc3339_seconds(std::time::SystemTime::now()).to_string();
    let digits = time.replace(['-', ':', 'Z'], "").replace('T', "-");
    format!("{digits}-{:06x}", fastrand::u32(..1 << 24))
}
