//! One run of one experiment, in a process of its own: both sides of that.
//!
//! The order travels on standard input, since it holds a password.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, bail};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::sync::watch;

use super::Recipe;
use super::ground::Ground;
use crate::experiment::{Allow, Draft, Dsn, Overrides, Probes, Refusal, Server};
use crate::history::{Event, Heard, Verdict, reader};
use crate::run::{Mode, Options, Signals, execute, new_run_id, require_enabled};

#[derive(Serialize, Deserialize)]
struct Order {
    experiment: String,
    out: PathBuf,
    dsn: Option<String>,
    /// The database is a copy of one that is set up.
    is_set_up: bool,
    is_recording: bool,
    allow: Allow,
    probes: Probes,
    parent: u32,
}

/// The part of `report.json` that a map needs, and what the run heard.
#[derive(Deserialize)]
pub struct Outcome {
    pub verdict: Verdict,
    pub findings: Vec<Value>,
    pub aborted: Option<String>,
    pub notes: Vec<String>,
    pub doubts: Vec<String>,
    pub errors: Vec<String>,
    #[serde(skip)]
    pub heard: Heard,
}

pub struct Trial<'a> {
    pub recipe: &'a Recipe,
    pub ground: &'a Ground,
    pub experiment: String,
    pub out: PathBuf,
    pub is_recording: bool,
    /// Changes when the trial is to stop.
    pub stop: watch::Receiver<()>,
}

impl Trial<'_> {
    /// `None` if it was stopped.
    pub async fn run(mut self) -> Result<Option<Outcome>> {
        let clone = self.ground.lend().await?;
        let outcome = self.run_on(clone.as_ref()).await;
        if let Some(clone) = &clone {
            self.ground.take_back(clone).await;
        }
        outcome
    }

    async fn run_on(&mut self, clone: Option<&Dsn>) -> Result<Option<Outcome>> {
        let own = match self.ground {
            Ground::Own(dsn) => dsn.as_ref(),
            Ground::Clones { .. } => None,
        };
        let order = serde_json::to_vec(&Order {
            experiment: std::mem::take(&mut self.experiment),
            out: self.out.clone(),
            dsn: clone.or(own).map(Dsn::export),
            is_set_up: clone.is_some(),
            is_recording: self.is_recording,
            allow: self.recipe.plan.allow,
            probes: self.recipe.plan.probes,
            parent: std::process::id(),
        })?;
        // This link outlasts an upgrade. In a group of its own, Ctrl-C reaches it only through us.
        let mut child = Command::new("/proc/self/exe")
            .arg0("pgchaos")
            .arg("explore-trial")
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .context("cannot start a trial")?;
        let pid = Pid::from_raw(child.id().context("a trial has no PID")?.cast_signed());
        if let Some(mut stdin) = child.stdin.take() {
            let _its_exit_says_why = stdin.write_all(&order).await;
        }
        let mut ending = std::pin::pin!(child.wait_with_output());
        let output = tokio::select! {
            biased;
            output = &mut ending => output?,
            _ = self.stop.changed() => {
                // It has not been reaped, or has only just ended and left its PID unused.
                let _ = kill(pid, Signal::SIGTERM);
                ending.await?;
                return Ok(None);
            }
        };
        let said = String::from_utf8_lossy(&output.stderr);
        let complaint = said.rsplit_once("error: ").map(|(_, text)| text.trim());
        match (output.status.code(), complaint) {
            (Some(2), Some(text)) => Err(Refusal::new(text).into()),
            (Some(0 | 1 | 3 | 4), _) => read_outcome(&self.out).map(Some),
            (_, complaint) => {
                let errors = read_outcome(&self.out).map(|it| it.errors.join("; "));
                let why = errors.ok().filter(|errors| !errors.is_empty());
                let why = why.as_deref().or(complaint).unwrap_or(said.trim());
                bail!("a trial ended with {}: {why}", output.status)
            }
        }
    }
}

fn read_outcome(out: &Path) -> Result<Outcome> {
    let read = || {
        let mut outcome: Outcome =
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

/// The trial's own side.
pub async fn trial_main() -> Result<u8> {
    require_enabled()?;
    let mut signals = Signals::listen()?;
    let order: Order = serde_json::from_reader(std::io::stdin().lock())?;
    // A killed `explore` must not leave its trials running.
    nix::sys::prctl::set_pdeathsig(Signal::SIGTERM)?;
    if std::os::unix::process::parent_id() != order.parent {
        bail!("`explore` has ended");
    }

    let mut overrides = Overrides::default();
    (overrides.allow, overrides.probes) = (order.allow, order.probes);
    let mut plan = Draft::parse(&order.experiment, "the cell", "/")?.plan(&overrides)?;
    plan.transcribes = true;
    if order.is_recording {
        plan.faults.clear();
    }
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
    Ok(execute(&plan, &options, &mut signals).await?.exit)
}
