//! The child process in which the daemon has a request admitted and run.

mod admission;

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::access::Caller;
use super::error::ApiError;
use super::request::Request;
use super::run::Type;
use super::run_tracker::MOST_REMARKS;
use super::{AllowRule, Folder};
use crate::experiment::Allow;
use crate::history::{STOPPED, Verdict};
use crate::run::child::{self, Watchdog};
use crate::run::{Ended, Mode, Options, Signals, execute, require_enabled};

/// What the daemon was started with, and every request is held to.
#[derive(Clone, Serialize, Deserialize)]
pub struct Policy {
    pub folder: Folder,
    pub allow_list: Vec<AllowRule>,
    pub lifted: Allow,
    /// For runs that name no database of their own.
    pub dsn: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Order {
    pub run_id: String,
    pub out: PathBuf,
    pub request: Request,
    pub caller: Caller,
    pub policy: Policy,
}

#[derive(Serialize, Deserialize)]
pub struct RunSummary {
    pub exit: u8,
    pub findings: Vec<String>,
    pub notes: Vec<String>,
    pub doubts: Vec<String>,
}

impl Order {
    pub fn r#type(&self) -> Type {
        match self.request {
            Request::Injection(_) => Type::Injection,
            Request::Experiment(_) => Type::Experiment,
        }
    }
}

pub async fn worker_main() -> Result<u8> {
    let watchdog = Watchdog {
        on_death: "the daemon's death",
        on_silence: Some("the daemon's silence"),
    };
    // A refusal is part of the result, so that it keeps its HTTP status.
    child::serve(watchdog, async |order, signals| {
        Ok(run(&order, signals).await.map(summarize))
    })
    .await
}

/// An error means that no fault was armed.
async fn run(order: &Order, signals: &mut Signals) -> Result<Ended, ApiError> {
    require_enabled()?;
    let (plan, warnings) = admission::plan(order)?;
    let options = Options {
        mode: match order.r#type() {
            Type::Injection => Mode::Injection,
            Type::Experiment => Mode::Experiment,
        },
        run_id: order.run_id.clone(),
        out: Some(order.out.clone()),
        json: true,
        notes: warnings,
    };
    Ok(execute(&plan, &options, signals).await?)
}

fn summarize(ended: Ended) -> RunSummary {
    let (run, report) = (ended.run_state, ended.report);
    let kinds = report.findings_by_kind().map(|same| same[0].kind.into());
    let findings = kinds.filter(|_| !run.is_injection).collect();
    // A caller who did not end its fault must learn that something else did.
    let was_cut_short = run.interrupted.is_some_and(|cause| cause != STOPPED);
    let aborted = report.aborted.map(|reason| format!("aborted: {reason}"));
    let notes = match run.is_injection {
        true => run.notes,
        false => report.notes,
    };
    RunSummary {
        exit: match ended.exit {
            0 if was_cut_short => Verdict::Inconclusive.exit(),
            exit => exit,
        },
        findings,
        notes: itertools::chain(aborted, notes)
            .take(MOST_REMARKS)
            .collect(),
        doubts: report.doubts.into_iter().take(MOST_REMARKS).collect(),
    }
}
