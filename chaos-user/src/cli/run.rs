//! `pgchaos run`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::flags::{OutputFlags, RunFlags};
use super::print;
use crate::experiment::{Draft, Plan};
use crate::report::{printable, say, summary};
use crate::run::{Mode, Options, Signals, execute, new_run_id, preview, require_enabled};
use crate::target::Directory;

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
    let out = arguments
        .output
        .out
        .clone()
        .unwrap_or_else(|| default_out(&plan.name, &run_id));
    let options = Options {
        mode: Mode::Experiment,
        run_id,
        out: Some(out.clone()),
        json: arguments.output.json,
        notes: Vec::new(),
    };
    let ended = execute(&plan, &options, &mut Signals::listen()?).await?;
    say(format!("\n{}", summary(&ended.report, &out)));
    Ok(ended.exit)
}

pub fn default_out(name: &str, run_id: &str) -> PathBuf {
    const LONGEST: usize = 60;
    let plain = name.chars().take(LONGEST).map(|c| {
        if c.is_alphanumeric() || c == '_' {
            c
        } else {
            '-'
        }
    });
    Path::new("pgchaos-out").join(format!("{}-{run_id}", plain.collect::<String>()))
}

pub fn dry_run(plan: &Plan, json: bool) -> Result<u8> {
    let roster = preview(plan)?;
    Directory::open(plan)?;
    let pids: Vec<u32> = roster.iter().flat_map(|roster| roster.pids()).collect();
    if json {
        let time = humantime::format_rfc3339_micros(std::time::SystemTime::now()).to_string();
        print(
            json!({ "event": "dry-run", "time": time, "plan": plan.scrubbed(), "pids": pids })
                .to_string(),
        );
    }
    plan.scrubbed()
        .describe()
        .iter()
        .for_each(|line| say(printable(line)));
    if let Some(roster) = roster {
        for agent in roster.present() {
            say(format!(
                "{} {}",
                if agent.chosen {
                    "would hit"
                } else {
                    "would spare"
                },
                printable(&agent.name)
            ));
        }
        for cgroup in roster.cgroups() {
            say(format!(
                "would hit whichever processes connect from {}; it has now: {:?}",
                printable(&cgroup.to_string()),
                cgroup.pids()
            ));
        }
    }
    say("This was a dry run: nothing was touched.");
    Ok(0)
}
