//! `pgchaos run`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::flags::{OutputFlags, RunFlags};
use super::print;
use crate::experiment::{Draft, Fault, Plan};
use crate::history::timestamp;
use crate::report::{printable, say, summary};
use crate::run::{Mode, Options, Signals, execute, new_run_id, preview, require_enabled};
use crate::target::{Directory, listeners_on};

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
        let time = timestamp(std::time::SystemTime::now());
        print(
            json!({ "event": "dry-run", "time": time, "plan": plan.scrubbed(), "pids": pids })
                .to_string(),
        );
    }
    plan.scrubbed()
        .describe()
        .iter()
        .for_each(|line| say(printable(line)));
    let has_listener = |fault: &Fault| fault.kind.listener().is_some();
    let only_watches = !plan.faults.is_empty() && plan.faults.iter().all(has_listener);
    if let Some(roster) = roster {
        for agent in roster.present() {
            say(format!(
                "{} {}",
                if only_watches {
                    "would watch"
                } else if agent.chosen {
                    "would hit"
                } else {
                    "would spare"
                },
                printable(&agent.name)
            ));
        }
        for cgroup in roster.cgroups() {
            say(format!(
                "would {} whichever processes connect from {}; it has now: {:?}",
                if only_watches { "watch" } else { "hit" },
                printable(&cgroup.to_string()),
                cgroup.pids()
            ));
        }
    }
    for port in plan.faults.iter().filter_map(|fault| fault.kind.listener()) {
        for listener in listeners_on(port)? {
            let name = printable(&listener.comm);
            say(format!(
                "would hit {name}-{}, which listens on port {port}",
                listener.pid
            ));
        }
    }
    say("This was a dry run: nothing was touched.");
    Ok(0)
}
