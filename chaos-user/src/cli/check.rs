//! `pgchaos check`.

use anyhow::Result;
use clap::Args;

use super::flags::RunFlags;
use crate::experiment::Draft;
use crate::report::{printable, say};

#[derive(Args)]
pub struct Arguments {
    /// An experiment file, or a name from `pgchaos list`
    #[arg(value_name = "FILE|NAME")]
    experiment: String,
    #[command(flatten)]
    flags: RunFlags,
}

pub fn main(arguments: &Arguments) -> Result<u8> {
    let warnings = Draft::load(&arguments.experiment)?.check_with(&arguments.flags.overrides()?)?;
    for warning in warnings {
        say(format!("warning: {warning}"));
    }
    say(format!("{} is valid", printable(&arguments.experiment)));
    Ok(0)
}
