//! One run of a plan in a child process, from a fresh starting state: a reference, or a cell of `explore`.

mod clones;
mod fixture;
mod runners;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::fixture::Fixture;
pub use self::runners::Runners;
use super::child::{self, Watchdog};
use super::execute::execute_as;
use super::{Comparing, Mode, Options, Signals, new_run_id, require_enabled};
use crate::checks::RunState;
use crate::experiment::{Dsn, Plan, Server};
use crate::history::{Event, HOST_FAILED, StatementStats, Traces, Verdict, reader};
use crate::kernel::ProgramCache;

#[derive(Serialize, Deserialize)]
struct Order {
    plan: Plan,
    /// With its password, which a serialised plan leaves out.
    dsn: Option<String>,
    comparing: Comparing,
    out: PathBuf,
}

/// The part of `report.json` that is needed of a trial.
#[derive(Deserialize)]
pub struct TrialReport {
    pub verdict: Verdict,
    pub findings: Vec<Value>,
    pub aborted: Option<String>,
    pub notes: Vec<String>,
    pub doubts: Vec<String>,
}

pub struct TrialResult {
    pub report: TrialReport,
    pub heard: StatementStats,
    pub traces: Traces,
    pub run_state: RunState,
}

impl TrialResult {
    /// What went wrong in a run that had no fault.
    pub fn problems(&self) -> Vec<String> {
        let report = &self.report;
        let findings = report.notes.iter();
        let findings = findings.filter_map(|note| note.strip_prefix("with no fault fired: "));
        findings
            .map(|finding| format!("even without a fault, {finding}"))
            .chain(report.aborted.clone())
            .chain(report.doubts.iter().cloned())
            .collect()
    }
}

pub struct Trial<'a> {
    pub plan: Plan,
    pub comparing: Comparing,
    pub fixture: &'a Fixture,
    pub out: PathBuf,
    pub runners: Runners,
}

impl Trial<'_> {
    /// `None` if it was stopped.
    pub async fn run(self) -> Result<Option<TrialResult>> {
        let Fixture::Clones(clones) = self.fixture else {
            return self.run_on(None).await;
        };
        let clone = clones.make().await?;
        let outcome = self.run_on(Some(&clone)).await;
        clones.remove(&clone).await;
        outcome
    }

    async fn run_on(mut self, clone: Option<&Dsn>) -> Result<Option<TrialResult>> {
        let own = match self.fixture {
            Fixture::Own(dsn) => dsn.as_ref(),
            Fixture::Clones(_) => None,
        };
        // A clone is set up already.
        self.plan.postgres.setup.take_if(|_| clone.is_some());
        let order = Order {
            plan: self.plan,
            dsn: clone.or(own).map(Dsn::export),
            comparing: self.comparing,
            out: self.out,
        };
        let is_sound = |(exit, _): &(u8, Vec<String>)| *exit != HOST_FAILED;
        let Some((exit, errors)) = self.runners.ask(&order, is_sound).await? else {
            return Ok(None);
        };
        ensure!(exit != HOST_FAILED, "a trial failed: {}", errors.join("; "));
        let result = read_result(&order.out);
        let result =
            result.with_context(|| format!("cannot read the run in {}", order.out.display()));
        result.map(Some)
    }
}

fn read_result(out: &Path) -> Result<TrialResult> {
    let report = serde_json::from_slice(&std::fs::read(out.join("report.json"))?)?;
    let (first, mut history) = reader::open(&out.join(reader::FILE_NAME))?;
    let mut run_state = RunState::begin(&first).context("the history has no beginning")?;
    let (mut heard, mut traces) = (StatementStats::default(), Traces::default());
    while let Some(record) = history.next_record()? {
        match record.event {
            Event::Statements(statements) => heard = *statements,
            Event::Traces(traced) => traces = *traced,
            _ => run_state.take(record),
        }
    }
    Ok(TrialResult {
        report,
        heard,
        traces,
        run_state,
    })
}

/// The child's side.
pub async fn trial_main() -> Result<u8> {
    let watchdog = Watchdog {
        on_death: "the death of `explore`",
        // Ctrl-Z must not spoil the cells that are running, each of which ends by itself.
        on_silence: None,
    };
    let mut cache = ProgramCache::default();
    let run = async |order, signals: &mut _| run_order(order, signals, &mut cache).await;
    child::serve(watchdog, run).await
}

/// Gives the run's exit code and its errors.
async fn run_order(
    order: Order,
    signals: &mut Signals,
    cache: &mut ProgramCache,
) -> Result<(u8, Vec<String>)> {
    require_enabled()?;
    let mut plan = order.plan;
    if let Some(dsn) = order.dsn.as_deref().map(Dsn::import).transpose()? {
        let port = match plan.postgres.server {
            Server::Existing { port, .. } => port,
            Server::Disposable => dsn.port(),
        };
        plan.postgres.is_a_copy = plan.postgres.server == Server::Disposable;
        let dsn = Some(dsn);
        plan.postgres.server = Server::Existing { port, dsn };
    }
    let options = Options {
        mode: Mode::Experiment,
        run_id: new_run_id(),
        out: Some(order.out),
        json: false,
        notes: Vec::new(),
    };
    let ended = execute_as(&plan, order.comparing, &options, signals, cache).await?;
    Ok((ended.exit, ended.report.errors))
}
