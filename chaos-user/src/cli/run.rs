//! `pgchaos run`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;

use super::dry_run::dry_run;
use super::flags::{OutputFlags, RunFlags};
use crate::experiment::Draft;
use crate::report::{annotate_run, say, summary};
use crate::run::{Mode, Options, Signals, execute, new_run_id, require_enabled};

#[derive(Args)]
pub struct Arguments {
    /// An experiment file, or a name from `pgchaos list`
    #[arg(value_name = "FILE|NAME")]
    experiment: String,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    flags: RunFlags,
}

pub async fn main(arguments: &Arguments) -> Result<u8> {
    let plan = Draft::load(&arguments.experiment)?.plan(&arguments.flags.overrides()?)?;
    if arguments.output.dry_run {
        return dry_run(&plan, arguments.output.json);
    }
    require_enabled()?;
    let run_id = new_run_id();
    let out = arguments.output.out.clone();
    let out = out.unwrap_or_else(|| default_out(&plan.name, &run_id));
    let options = Options {
        mode: Mode::Experiment,
        run_id,
        out: Some(out.clone()),
        json: arguments.output.json,
        notes: Vec::new(),
    };
    let ended = execute(&plan, &options, &mut Signals::listen()?).await?;
    say(format!("\n{}", summary(&ended.report, &out)));
    if !arguments.output.json {
        annotate_run(&ended.report);
    }
    Ok(ended.exit)
}

pub fn default_out(name: &str, run_id: &str) -> PathBuf {
    const LONGEST: usize = 60;
    let name: String = name.chars().take(LONGEST).collect();
    let plain = name.replace(|c: char| !c.is_alphanumeric() && c != '_', "-");
    Path::new("pgchaos-out").join(format!("{plain}-{run_id}"))
}
