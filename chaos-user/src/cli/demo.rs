//! `pgchaos demo`: two swarms, the same faults.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;

use super::run::default_out;
use crate::experiment::{Draft, Overrides, Plan, Queue, Setup};
use crate::history::{Phase, Verdict};
use crate::report::{say, summary};
use crate::run::{Ended, Mode, Options, Signals, execute, new_run_id};
use crate::sandbox::swarm;

const EXPERIMENT: &str = r#"
name = "demo"
hypothesis = "No task takes effect twice when its worker loses the reply to a commit."
duration = "2s"

[target]
count = 4

[[fault]]
kind = "reset"
when = "after-commit"
sql = "insert into effects"
every = "100ms"
times = 10
"#;

const SWARMS: [(&str, &str); 2] = [
    (
        "naive",
        "after an error, each reconnects at once and does its task again",
    ),
    (
        "careful",
        "each gives its effect an idempotency key, and backs off with jitter",
    ),
];

#[derive(Args)]
pub struct Arguments {
    /// Where the two runs' histories and reports go [default: pgchaos-out/demo-RUN]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Stream both histories on stdout, an object a line
    #[arg(long)]
    json: bool,
    /// Repeats an earlier demo's random choices [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u32>,
}

pub async fn main(arguments: &Arguments) -> Result<u8> {
    let seed = arguments.seed.unwrap_or_else(|| fastrand::u32(..));
    let out = arguments.out.clone();
    let out = out.unwrap_or_else(|| default_out("demo", &new_run_id()));
    let mut signals = Signals::listen()?;
    let mut runs = Vec::new();
    for (style, habit) in SWARMS {
        let workers = console::style(format!("Four {style} workers"));
        say(format!("{}: {habit}.\n", workers.bold().for_stderr()));
        let out = out.join(style);
        let options = Options {
            mode: Mode::Experiment,
            run_id: new_run_id(),
            out: Some(out.clone()),
            json: arguments.json,
            notes: Vec::new(),
        };
        let ended = execute(&plan(style, seed)?, &options, &mut signals).await?;
        say(format!("\n{}\n", summary(&ended.report, &out)));
        if ended.exit > Verdict::Failed.exit() || ended.run_state.interrupted.is_some() {
            return Ok(ended.exit.max(Verdict::Inconclusive.exit()));
        }
        runs.push(ended);
    }

    let row = |style: &str, [cut, executions, twice]: [String; 3]| {
        say(format!("{style:10}{cut:>17}{executions:>12}{twice:>18}"));
    };
    let heading = ["connections cut", "executions", "tasks done twice"];
    row("", heading.map(String::from));
    for ((style, _), ended) in SWARMS.iter().zip(&runs) {
        let (cut, (all, twice)) = (ended.report.faults[0].connections, executions(ended));
        row(style, [cut, all, twice as u64].map(|it| it.to_string()));
    }
    if executions(&runs[0]).1 > 0 && runs[1].report.verdict == Verdict::Held {
        say(
            "\nThe counts come from the database. Next, try your own worker:\n\n    sudo PGCHAOS_ENABLED=true pgchaos run lost-commit-reply --dsn URL -- YOUR-WORKER",
        );
        Ok(0)
    } else {
        say(
            "\nThe naive swarm should have repeated tasks and the careful one none, and that is not what happened.",
        );
        Ok(Verdict::Failed.exit())
    }
}

/// In all, and the tasks with more than one.
fn executions(ended: &Ended) -> (u64, usize) {
    let after = ended.run_state.executions.get(&Phase::After);
    after.map_or((0, 0), |it| (it.total, it.repeated.len()))
}

fn plan(style: &str, seed: u32) -> Result<Plan> {
    let program = std::env::current_exe().context("cannot find pgchaos's own program")?;
    let mut overrides = Overrides::default();
    overrides.set("name", &format!("demo-{style}"));
    overrides.set("seed", &seed.to_string());
    let program = program.to_string_lossy();
    let command = [&*program, "builtin-agent", style];
    overrides.set_value("target.command", command.as_slice());
    let mut plan = Draft::parse(EXPERIMENT, "the demo", "/")?.plan(&overrides)?;
    plan.postgres.setup = Some(Setup::Sql(swarm::SCHEMA.into()));
    plan.queue = Some(Queue {
        tasks: Some(swarm::TASKS_SQL.into()),
        executions: Some(swarm::EXECUTIONS_SQL.into()),
        longest_task: Some(Duration::from_secs(1)),
        ..Queue::default()
    });
    Ok(plan)
}
