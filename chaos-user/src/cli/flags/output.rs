//! The flags that say what becomes of a plan, which `inject` and `run` share.

use std::path::PathBuf;

use clap::Args;

#[derive(Args)]
pub struct OutputFlags {
    /// Where the history and the reports go [default for `run`: pgchaos-out/NAME-RUN]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Stream the history on stdout, an object a line
    #[arg(long)]
    pub json: bool,
    /// Show the plan and the agents that it would hit, and do nothing
    #[arg(long)]
    pub dry_run: bool,
}
