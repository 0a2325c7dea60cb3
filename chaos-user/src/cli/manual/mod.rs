//! What an installation puts beside the program: man pages, completions and the file's schema.

pub mod completions;
pub mod man;

use anyhow::Result;
use clap::{Command, CommandFactory};

use super::{Cli, print};
use crate::experiment::keys;

/// `pgchaos schema`.
pub fn print_schema() -> Result<u8> {
    print(format!("{:#}", keys::schema()));
    Ok(0)
}

/// The command line without the commands that only pgchaos calls, which clap would complete.
fn public_commands() -> Command {
    let all = Cli::command();
    let public = all.get_subcommands().filter(|it| !it.is_hide_set());
    Command::new("pgchaos")
        .version(env!("CARGO_PKG_VERSION"))
        .about(all.get_about().cloned().unwrap_or_default())
        .disable_help_subcommand(true)
        .subcommands(public.cloned())
}
