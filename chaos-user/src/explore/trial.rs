//! One run of one experiment, in a child process.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::watch;

use super::Template;
use super::fixture::Fixture;
use crate::experiment::{Allow, Draft, Dsn, Overrides, Probes, Server};
use crate::history::{Event, HOST_FAILED, StatementStats, Verdict, reader};
use crate::run::child::{self, Watchdog};
use crate::run::{Mode, Options, Signals, execute, new_run_id, require_enabled};

#[derive(Serialize, Deserialize)]
struct Order {
    experiment: String,
    out: PathBuf,
    dsn: Option<String>,
    /// The database is a copy of one that is set up.
    is_set_up: bool,
    allow: Allow,
    probes: Probes,
}

/// The part of `report.json` that a map needs, and what the run heard.
#[derive(Deserialize)]
pub struct TrialResult {
    pub verdict: Verdict,
    pub findings: Vec<Value>,
    pub aborted: Option<String>,
    pub notes: Vec<String>,
    pub doubts: Vec<String>,
    #[serde(skip)]
    pub heard: StatementStats,
}

pub struct Trial<'a> {
    pub template: &'a Template,
    pub fixture: &'a Fixture,
    pub experiment: String,
    pub out: PathBuf,
    /// Changes when the trial is to stop.
    pub stop: watch::Receiver<()>,
}

impl Trial<'_> {
    /// `None` if it was stopped.
    pub async fn run(mut self) -> Result<Option<TrialResult>> {
        let clone = self.fixture.clone_database().await?;
        let outcome = self.run_on(clone.as_ref()).await;
        if let Some(clone) = &clone {
            self.fixture.drop_clone(clone).await;
        }
        outcome
    }

    async fn run_on(&mut self, clone: Option<&Dsn>) -> Result<Option<TrialResult>> {
        let own = match self.fixture {
            Fixture::Own(dsn) => dsn.as_ref(),
            Fixture::Clones { .. } => None,
        };
        let order = Order {
            experiment: std::mem::take(&mut self.experiment),
            out: self.out.clone(),
            dsn: clone.or(own).map(Dsn::export),
            is_set_up: clone.is_some(),
            allow: self.template.plan.allow,
            probes: self.template.plan.probes,
        };
        let mut was_stopped = false;
        let stop = async {
            let _either_way = self.stop.changed().await;
            was_stopped = true;
        };
        let command = child::command("explore-trial");
        let result = child::supervise(command, &order, stop, || false, drop).await;
        if was_stopped {
            return Ok(None);
        }
        let (exit, errors): (u8, Vec<String>) = result?;
        ensure!(exit != HOST_FAILED, "a trial failed: {}", errors.join("; "));
        read_result(&self.out).map(Some)
    }
}

fn read_result(out: &Path) -> Result<TrialResult> {
    let read = || {
        let mut outcome: TrialResult =
            serde_json::from_slice(&std::fs::read(out.join("report.json"))?)?;
        let (_, mut history) = reader::open(&out.join(reader::FILE_NAME))?;
        while let Some(record) = history.next_record()? {
            if let Event::Statements(heard) = record.event {
                outcome.heard = *heard;
            }
        }
        anyhow::Ok(outcome)
    };
    read().with_context(|| format!("cannot read the run in {}", out.display()))
}

/// The child's side.
pub async fn trial_main() -> Result<u8> {
    let watchdog = Watchdog {
        on_death: "the death of `explore`",
        // Ctrl-Z must not spoil the cells that are running, each of which ends by itself.
        on_silence: None,
    };
    child::serve(watchdog, run_order).await
}

/// Gives the run's exit code and its errors.
async fn run_order(order: Order, signals: &mut Signals) -> Result<(u8, Vec<String>)> {
    require_enabled()?;
    let mut overrides = Overrides::default();
    (overrides.allow, overrides.probes) = (order.allow, order.probes);
    overrides.is_for_exploring = true;
    let mut plan = Draft::parse(&order.experiment, "the cell", "/")?.plan(&overrides)?;
    plan.transcribes = true;
    if let Some(dsn) = order.dsn.as_deref().map(Dsn::import).transpose()? {
        let port = match plan.postgres.server {
            Server::Existing { port, .. } => port,
            Server::Disposable => dsn.port(),
        };
        let dsn = Some(dsn);
        plan.postgres.server = Server::Existing { port, dsn };
    }
    plan.postgres.setup.take_if(|_| order.is_set_up);
    let options = Options {
        mode: Mode::Experiment,
        run_id: new_run_id(),
        out: Some(order.out),
        json: false,
        notes: Vec::new(),
    };
    let ended = execute(&plan, &options, signals).await?;
    Ok((ended.exit, ended.report.errors))
}
