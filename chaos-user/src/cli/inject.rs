//! `pgchaos inject`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::flags::InjectFlags;
use super::run::dry_run;
use crate::experiment::{Refusal, Selector};
use crate::report::{injection_summary, say};
use crate::run::{Mode, Options, Signals, execute, new_run_id, require_enabled};

#[derive(Args)]
pub struct Arguments {
    /// Keep the history and the report in this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Stream the history on stdout, an object a line
    #[arg(long)]
    json: bool,
    /// Show what would be done, and do nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    flags: InjectFlags,
}

pub async fn main(arguments: &Arguments) -> Result<u8> {
    let plan = arguments.flags.plan()?;
    if arguments.json && matches!(plan.target.selector, Selector::Command(_)) {
        return Err(Refusal::new("--json needs stdout, which the command keeps. Use --out DIR, and read DIR/history.jsonl.").into());
    }
    if arguments.dry_run {
        return dry_run(&plan, arguments.json);
    }
    require_enabled()?;
    let options = Options {
        mode: Mode::Injection,
        run_id: new_run_id(),
        out: arguments.out.clone(),
        json: arguments.json,
    };
    let ended = execute(&plan, &options, &mut Signals::listen()?).await?;
    let summary = injection_summary(&ended.report);
    if !summary.is_empty() {
        say(summary);
    }
    Ok(ended.exit)
}
