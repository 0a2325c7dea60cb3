//! `pgchaos explore`.

use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::Args;

use super::flags::ExploreFlags;
use super::run::default_out;
use crate::experiment::{Draft, Refusal, Server};
use crate::explore::{Baseline, FaultKind, Map, Options, Template, annotate_map, explore, summary};
use crate::report::{say, say_wrapped};
use crate::run::{Signals, require_enabled};

#[derive(Args)]
pub struct Arguments {
    /// An experiment file, whose faults are left out. Without one, give `-- COMMAND…`
    #[arg(value_name = "FILE")]
    experiment: Option<String>,
    /// The kinds of fault to try [default: reset,stall,orphan; for a script, reset]
    #[arg(long, value_name = "K,…", value_delimiter = ',', ignore_case = true)]
    kinds: Vec<FaultKind>,
    /// With no file: go on although the program reaches beyond this host in each of its many runs
    #[arg(long)]
    allow_other_hosts: bool,
    /// Where the map, its runs and its repro files go [default: pgchaos-out/NAME-map]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Stop after this long, such as 5m, and say what is left
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    budget: Option<Duration>,
    /// Go on with the map in --out
    #[arg(long)]
    resume: bool,
    /// Fail only on findings that this earlier map lacks
    #[arg(long, value_name = "map.json")]
    baseline: Option<PathBuf>,
    /// How many cells run side by side [default: one for each core, and up to eight while the host is idle]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZero<usize>>,
    /// How often a failing cell is run in all
    #[arg(long, value_name = "N", default_value = "3")]
    runs: NonZero<u32>,
    /// How long to record statements [default: until no new one has come for 3s]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    record: Option<Duration>,
    #[command(flatten)]
    flags: ExploreFlags,
}

pub async fn main(arguments: &Arguments) -> Result<u8> {
    let draft = match &arguments.experiment {
        Some(file) => Draft::load(file)?,
        None => Draft::for_command(arguments.flags.command())?,
    };
    let (plan, common) = draft.explorable(&arguments.flags.overrides()?)?;
    let baseline = arguments.baseline.as_deref().map(Map::read).transpose();
    let baseline = baseline.map_err(|error| Refusal(format!("{error:#}")))?;
    let mut kinds = arguments.kinds.clone();
    kinds.sort();
    kinds.dedup();
    if kinds.contains(&FaultKind::Failover) && plan.postgres.server != Server::Disposable {
        return Err(Refusal::new(
            "the kind failover needs the disposable server\n  help: leave out the dsn and the port, or that kind",
        )
        .into());
    }
    let options = Options {
        out: (arguments.out.clone()).unwrap_or_else(|| default_out(&plan.name, "map")),
        kinds: Some(kinds).filter(|it| !it.is_empty()),
        allows_other_hosts: arguments.allow_other_hosts || arguments.experiment.is_some(),
        jobs: arguments.jobs.map(NonZero::get),
        runs: arguments.runs.get(),
        record: arguments.record,
        budget: arguments.budget,
        resume: arguments.resume,
        baseline: baseline.as_ref().map(Baseline::of),
    };
    let compares = plan.compare.is_some();
    let template = Template::new(plan, common)?;
    require_enabled()?;
    if !compares {
        say_wrapped(
            "note: add a line [compare] to the file, and each cell's data and calls are also compared with runs that had no fault",
        );
    }
    let map = explore(template, &options, &mut Signals::listen()?).await?;
    say(format!("\n{}", summary(&map, &options.out)));
    annotate_map(&map, &options.out);
    Ok(map.exit)
}
