//! An exploration from start to end: refusing, recording, running the cells, and clearing away.

mod cells;
mod controls;
mod jobs;
mod recording;
mod resume;

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::sync::watch;

use self::jobs::Jobs;
use super::causes::causes;
use super::enumerate::injection_points;
use super::inputs::{Inputs, Watch};
use super::map::Map;
use super::point::FaultKind;
use super::{Baseline, Template, coverage, show};
use crate::checks::some_of;
use crate::experiment::{Refusal, Server};
use crate::history::counted;
use crate::kernel::require_privileges;
use crate::report::say_wrapped;
use crate::run::{
    Comparing, Fixture, Runners, Signals, command_to_retype, new_run_id, preview,
    require_no_stop_file,
};
use crate::sandbox::{Invoker, Sandbox};
use crate::target::Hierarchy;

const RECORDING: &str = "recording";
const TICK: Duration = Duration::from_millis(250);

pub struct Options {
    pub out: PathBuf,
    /// `None` for those that suit the work.
    pub kinds: Option<Vec<FaultKind>>,
    /// The program may reach beyond this host in each of its runs.
    pub allows_other_hosts: bool,
    /// `None` for as many as the host has room for.
    pub jobs: Option<usize>,
    /// How often a failing cell is run in all.
    pub runs: u32,
    pub record: Option<Duration>,
    pub budget: Option<Duration>,
    pub resume: bool,
    pub baseline: Option<Baseline>,
}

struct Campaign<'a> {
    template: &'a Template,
    options: &'a Options,
    invoker: Invoker,
    jobs: Jobs,
    map: Map,
    inputs: Inputs,
    watch: Option<Watch>,
    /// This exploration's notes and doubts. The map adds those that follow from its cells.
    notes: Vec<String>,
    doubts: Vec<String>,
    began: Instant,
    earlier_seconds: f64,
    runners: Runners,
}

/// An error means that no cell was run. What goes wrong later is in the map.
pub async fn explore(
    mut template: Template,
    options: &Options,
    signals: &mut Signals,
) -> Result<Map> {
    require_no_stop_file()?;
    preview(&template.plan)?;
    require_privileges(&command_to_retype(true))?;
    let run_id = new_run_id();
    let (mut map, mut inputs) = resume::begin(&template, options, &run_id)?;
    map.notes.iter().for_each(say_wrapped);
    template.plan.seed = map.seed;
    map.selection = template.plan.explore.clone();
    let invoker = Invoker::detect();
    (invoker.create_dir_all(&options.out)).map_err(|error| Refusal(format!("{error:#}")))?;

    let sandbox = Sandbox::open(
        &run_id,
        Hierarchy::find()?.namespace_root(),
        invoker.clone(),
    )?;
    sandbox.dead_runs.iter().for_each(say_wrapped);
    let watch = Watch::start(&template.started.folder, &options.out, &run_id);
    let watch = (watch.inspect_err(|error| inputs.unknown = Some(format!("{error:#}")))).ok();
    let (stopper, stop) = watch::channel(());
    let mut campaign = Campaign {
        template: &template,
        options,
        invoker,
        jobs: jobs(&template, options),
        earlier_seconds: map.seconds,
        notes: map.notes.clone(),
        doubts: Vec::new(),
        map,
        inputs,
        watch,
        began: Instant::now(),
        runners: Runners::new(stop),
    };
    let (outcome, stopped) = {
        let mut exploring = std::pin::pin!(campaign.record_and_run(&sandbox));
        tokio::select! {
            outcome = &mut exploring => (outcome, None),
            why = await_stop(options.budget, &sandbox, signals) => {
                stopper.send_replace(());
                (exploring.await, Some(why))
            }
        }
    };
    campaign.runners.dismiss().await;
    let failures = sandbox.close().await.into_iter();
    let map = &mut campaign.map;
    map.errors
        .extend(failures.map(|failure| format!("the rollback is incomplete: {failure}")));
    match outcome {
        Err(error) if map.cells.is_empty() && map.errors.is_empty() => return Err(error),
        Err(error) if error.is::<Refusal>() => campaign.doubts.push(format!("{error:#}")),
        Err(error) => map.errors.push(format!("{error:#}")),
        Ok(()) => {}
    }
    match stopped {
        Some(why) if map.statements.is_empty() => campaign.doubts.push(format!("{why} too early")),
        why => campaign.notes.extend(why),
    }
    campaign.check_inputs();
    campaign.save()?;
    Ok(campaign.map)
}

/// Gives the reason to stop.
async fn await_stop(budget: Option<Duration>, sandbox: &Sandbox, signals: &mut Signals) -> String {
    let began = Instant::now();
    while budget.is_none_or(|budget| began.elapsed() < budget) {
        sandbox.heartbeat();
        if let Ok(signal) = tokio::time::timeout(TICK, signals.next()).await {
            return format!("{signal} ended the exploration");
        }
    }
    "the budget ran out".into()
}

fn jobs(template: &Template, options: &Options) -> Jobs {
    let postgres = &template.plan.postgres;
    if postgres.server != Server::Disposable && postgres.setup.is_none() {
        say_wrapped(
            "There is no `setup` under [postgres] to reset your database, so each cell starts with what the last one left.",
        );
    }
    let Some(shared) = Fixture::shared_resource(&template.plan) else {
        return options.jobs.map_or_else(Jobs::by_default, Jobs::exactly);
    };
    say_wrapped(format!("Cells run one at a time, as they share {shared}."));
    Jobs::exactly(1)
}

impl Campaign<'_> {
    async fn record_and_run(&mut self, sandbox: &Sandbox) -> Result<()> {
        let (plan, mut stop) = (&self.template.plan, self.runners.stop.clone());
        let agents = self
            .template
            .started
            .count
            .saturating_mul(self.jobs.most as u32);
        let mut fixture = tokio::select! {
            fixture = Fixture::prepare(plan, agents, sandbox) => fixture?,
            _ = stop.changed() => return Ok(()),
        };
        let mut comparing = Comparing::Alone;
        if plan.compare.is_some() {
            let Some(learnt) = self.make_references(&mut fixture, sandbox).await? else {
                return Ok(());
            };
            comparing = learnt;
        } else if self.wants_statements() {
            self.record(&fixture).await?;
        }
        if self.map.statements.is_empty() && self.map.tests.is_none() {
            return Ok(());
        }
        self.save()?;
        say_wrapped(format!(
            "{} in {}: {} to run, {} (seed {}).\n",
            counted(self.map.statements.len() as u64, "statement"),
            counted(self.map.transactions.len() as u64, "transaction"),
            counted(self.map.left.len() as u64, "cell"),
            self.jobs.describe(),
            self.map.seed,
        ));
        self.run_cells(&fixture, &comparing).await?;
        if injection_points(&self.map).is_empty() {
            self.doubts.push(coverage::why_no_cell(&self.map));
        }
        Ok(())
    }

    fn note_limit(&mut self, limit: Option<String>) {
        let limits = &mut self.map.limits;
        limits.extend(limit.filter(|it| !limits.contains(it)));
    }

    /// Before a run's result enters the map, so that the map has no cell whose inputs are missing.
    async fn save_inputs(&mut self) -> Result<()> {
        if let Some(watch) = self.watch.clone() {
            let mut inputs = self.inputs.clone();
            let add = move || {
                watch.add_to(&mut inputs);
                inputs
            };
            self.inputs = tokio::task::spawn_blocking(add).await?;
        }
        self.inputs.require_program(self.template);
        self.inputs.write(&self.options.out, &self.invoker)
    }

    fn check_inputs(&mut self) {
        let changed: Vec<_> = self.inputs.changed_while_exploring().cloned().collect();
        if !changed.is_empty() {
            self.doubts.push(format!(
                "the cells did not all run the same code, as this changed meanwhile: {}. Explore again",
                some_of(&changed)
            ));
        }
        if let Some(why) = self
            .inputs
            .unknown
            .as_ref()
            .filter(|_| !self.map.left.is_empty())
        {
            self.notes.push(format!(
                "--resume will start again, as it cannot tell whether the code has changed: {why}"
            ));
        }
    }

    /// Brings up to date all that follows from the cells, and writes the map in each of its forms.
    fn save(&mut self) -> Result<()> {
        let map = &mut self.map;
        let mut left = injection_points(map);
        let done: HashSet<_> = map.cells.iter().map(|cell| cell.point.key()).collect();
        left.retain(|point| !done.contains(&point.key()));
        map.left = left;
        map.count_tried();
        map.causes = causes(map, self.options.baseline.as_ref());
        map.seconds = self.earlier_seconds + self.began.elapsed().as_secs_f64();
        map.doubts = [self.doubts.clone(), coverage::doubts(map)].concat();
        map.notes = [self.notes.clone(), coverage::notes(map)].concat();
        map.judge();
        show::write_all(map, &self.options.out, &self.invoker)
    }
}
