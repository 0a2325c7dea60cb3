//! `pgchaos inject`.

use anyhow::Result;
use clap::Args;

use super::dry_run::dry_run;
use super::flags::{InjectFlags, OutputFlags};
use crate::experiment::Refusal;
use crate::report::{injection_summary, say};
use crate::run::{Mode, Options, Signals, execute, new_run_id, require_enabled};

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    flags: InjectFlags,
}

pub async fn main(arguments: &Arguments) -> Result<u8> {
    let plan = arguments.flags.plan()?;
    if arguments.output.json && plan.target.selector.is_started() {
        return Err(Refusal::new("--json needs stdout, which the command keeps. Use --out DIR, and read DIR/history.jsonl.").into());
    }
    if arguments.output.dry_run {
        return dry_run(&plan, arguments.output.json);
    }
    require_enabled()?;
    let options = Options {
        mode: Mode::Injection,
        run_id: new_run_id(),
        out: arguments.output.out.clone(),
        json: arguments.output.json,
        notes: Vec::new(),
    };
    let ended = execute(&plan, &options, &mut Signals::listen()?).await?;
    let summary = injection_summary(&ended.report);
    if !summary.is_empty() {
        say(summary);
    }
    Ok(ended.exit)
}
