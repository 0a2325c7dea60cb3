//! An exploration from start to end: refusing, recording, running the cells, and clearing away.

mod cells;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::sync::watch;

use super::causes::causes;
use super::enumerate::aims;
use super::ground::Ground;
use super::map::{FILE_NAME, FORMAT, FaultKind, Map};
use super::trial::Trial;
use super::{Baseline, Recipe, show};
use crate::experiment::{Refusal, Server};
use crate::history::counted;
use crate::kernel::require_privileges;
use crate::report::say;
use crate::run::{Signals, command_to_retype, new_run_id, preview, require_no_stop_file};
use crate::sandbox::{Invoker, Sandbox};
use crate::target::Hierarchy;

const RECORDING: &str = "recording";
const FAULTLESS: &str = "with no fault fired: ";
const TICK: Duration = Duration::from_millis(250);

pub struct Options {
    pub out: PathBuf,
    pub kinds: Vec<FaultKind>,
    pub jobs: usize,
    /// How often a failing cell is run in all.
    pub runs: u32,
    pub record: Option<Duration>,
    pub budget: Option<Duration>,
    pub resume: bool,
    pub baseline: Option<Baseline>,
}

struct Campaign<'a> {
    recipe: &'a Recipe,
    options: &'a Options,
    invoker: Invoker,
    jobs: usize,
    map: Map,
    began: Instant,
    earlier_seconds: f64,
    stop: watch::Receiver<()>,
}

/// An error means that no cell was run. What goes wrong later is in the map.
pub async fn explore(mut recipe: Recipe, options: &Options, signals: &mut Signals) -> Result<Map> {
    require_no_stop_file()?;
    preview(&recipe.plan)?;
    require_privileges(&command_to_retype(true))?;
    let map = begin_map(&recipe, options)?;
    recipe.plan.seed = map.seed;
    let invoker = Invoker::detect();
    (invoker.create_dir_all(&options.out)).map_err(|error| Refusal(format!("{error:#}")))?;

    let sandbox = Sandbox::open(
        &new_run_id(),
        Hierarchy::find()?.namespace_root(),
        invoker.clone(),
    )?;
    sandbox.swept().iter().for_each(say);
    let (stopper, stop) = watch::channel(());
    let mut campaign = Campaign {
        recipe: &recipe,
        options,
        invoker,
        jobs: jobs(&recipe, options),
        earlier_seconds: map.seconds,
        map,
        began: Instant::now(),
        stop,
    };
    let (outcome, stopped) = {
        let mut conducting = std::pin::pin!(campaign.conduct(&sandbox));
        tokio::select! {
            outcome = &mut conducting => (outcome, None),
            why = watch_for_the_end(options.budget, &sandbox, signals) => {
                stopper.send_replace(());
                (conducting.await, Some(why))
            }
        }
    };
    let failures = sandbox.close().await.into_iter();
    let map = &mut campaign.map;
    map.errors
        .extend(failures.map(|failure| format!("the rollback is incomplete: {failure}")));
    match outcome {
        Err(error) if map.cells.is_empty() && map.errors.is_empty() => return Err(error),
        Err(error) if error.is::<Refusal>() => map.doubts.push(format!("{error:#}")),
        Err(error) => map.errors.push(format!("{error:#}")),
        Ok(()) => {}
    }
    match stopped {
        Some(why) if map.statements.is_empty() => map.doubts.push(format!("{why} too early")),
        why => map.notes.extend(why),
    }
    campaign.save()?;
    Ok(campaign.map)
}

/// Gives the reason to stop.
async fn watch_for_the_end(
    budget: Option<Duration>,
    sandbox: &Sandbox,
    signals: &mut Signals,
) -> String {
    let began = Instant::now();
    while budget.is_none_or(|budget| began.elapsed() < budget) {
        sandbox.heartbeat();
        if let Ok(signal) = tokio::time::timeout(TICK, signals.next()).await {
            return format!("{signal} ended the exploration");
        }
    }
    "the budget ran out".into()
}

fn begin_map(recipe: &Recipe, options: &Options) -> Result<Map, Refusal> {
    let path = options.out.join(FILE_NAME);
    let fresh = Map {
        format: FORMAT,
        name: recipe.plan.name.clone(),
        version: env!("CARGO_PKG_VERSION").into(),
        seed: recipe.plan.seed,
        experiment: recipe.fingerprint(),
        kinds: options.kinds.clone(),
        can_count_rows: true,
        ..Map::default()
    };
    if !options.resume || !path.exists() {
        show::remove_repros(&options.out);
        return Ok(fresh);
    }
    let earlier = Map::read(&path).map_err(|error| Refusal(format!("{error:#}")))?;
    if earlier.experiment != fresh.experiment {
        return Err(Refusal(format!(
            "{} is the map of another experiment, or of this one before it changed\n  \
             help: leave out --resume, to start again",
            path.display()
        )));
    }
    Ok(Map {
        seed: earlier.seed,
        seconds: earlier.seconds,
        statements: earlier.statements,
        transactions: earlier.transactions,
        can_count_rows: earlier.can_count_rows,
        cells: earlier.cells,
        ..fresh
    })
}

fn jobs(recipe: &Recipe, options: &Options) -> usize {
    let postgres = &recipe.plan.postgres;
    if postgres.server != Server::Disposable && postgres.setup.is_none() {
        say(
            "There is no `setup` under [postgres] to reset your database, so each cell starts with what the last one left.",
        );
    }
    let Some(shared) = Ground::shared_thing(recipe) else {
        return options.jobs;
    };
    say(format!("Cells run one at a time, as they share {shared}."));
    1
}

impl Campaign<'_> {
    async fn conduct(&mut self, sandbox: &Sandbox) -> Result<()> {
        let mut stop = self.stop.clone();
        let ground = tokio::select! {
            ground = Ground::prepare(self.recipe, self.jobs, sandbox) => ground?,
            _ = stop.changed() => return Ok(()),
        };
        if self.map.statements.is_empty() {
            self.record(&ground).await?;
        }
        if self.map.statements.is_empty() {
            return Ok(());
        }
        self.save()?;
        say(format!(
            "{} in {}: {} to run, {} at a time (seed {}).\n",
            counted(self.map.statements.len() as u64, "statement"),
            counted(self.map.transactions.len() as u64, "transaction"),
            counted(self.map.left.len() as u64, "cell"),
            self.jobs,
            self.map.seed,
        ));
        if aims(&self.map).is_empty() {
            let why = "none of the agents' statements has a moment for these kinds of fault";
            self.map.doubts.push(why.into());
        }
        self.run_cells(&ground).await
    }

    async fn record(&mut self, ground: &Ground) -> Result<()> {
        say("Recording the agents' statements, without faults.");
        let out = self.options.out.join(RECORDING);
        let trial = Trial {
            recipe: self.recipe,
            ground,
            experiment: self.recipe.recording(self.options.record),
            out: out.clone(),
            is_recording: true,
            stop: self.stop.clone(),
        };
        let Some(outcome) = trial.run().await? else {
            return Ok(());
        };
        let findings = outcome.notes.iter();
        let findings = findings.filter_map(|note| note.strip_prefix(FAULTLESS));
        let mut troubles: Vec<_> = findings
            .map(|finding| format!("even without a fault, {finding}"))
            .chain(outcome.aborted)
            .chain(outcome.doubts)
            .collect();
        if outcome.heard.statements.is_empty() {
            troubles.push("the agents ran no statement that pgchaos could read; they must connect over TCP, to the DATABASE_URL or PG* that they are given".into());
        }
        if troubles.is_empty() {
            self.map.learn(outcome.heard, None);
        } else {
            let (troubles, out) = (troubles.join("; "), out.display());
            self.map.doubts.push(format!(
                "nothing was explored: {troubles}. The agents' output is in {out}"
            ));
        }
        Ok(())
    }

    /// Brings up to date all that follows from the cells, and writes the map in each of its forms.
    fn save(&mut self) -> Result<()> {
        let map = &mut self.map;
        let mut left = aims(map);
        left.retain(|aim| map.cell(aim).is_none());
        map.left = left;
        map.causes = causes(map, self.options.baseline.as_ref());
        map.seconds = self.earlier_seconds + self.began.elapsed().as_secs_f64();
        map.judge();
        show::write_all(map, &self.options.out, &self.invoker)
    }
}
