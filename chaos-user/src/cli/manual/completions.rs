//! `pgchaos completions`.

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use clap::{Arg, Args, ValueHint};
use clap_complete::Shell;

use super::public_commands;
use crate::cli::print;
use crate::experiment::keys::{self, Key};

#[derive(Args)]
pub struct Arguments {
    /// The shell that will load them
    shell: Shell,
}

pub fn main(arguments: &Arguments) -> Result<u8> {
    let mut commands = public_commands().mut_subcommands(|command| command.mut_args(with_values));
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut commands, "pgchaos", &mut script);
    print(String::from_utf8(script)?.trim_end());
    Ok(0)
}

/// clap takes a fault's flags as any text, and leaves them to the file's reader. So their choices
/// come from the table of keys.
fn with_values(argument: Arg) -> Arg {
    let key = keys::find("fault", argument.get_id().as_str());
    let choices = key.map(Key::choices).unwrap_or_default();
    let value_name = argument.get_value_names().and_then(<[_]>::first);
    match value_name.map(|name| name.as_str()) {
        _ if !choices.is_empty() => argument.value_parser(PossibleValuesParser::new(choices)),
        Some("DIR") => argument.value_hint(ValueHint::DirPath),
        Some(name) if name.starts_with("FILE") => argument.value_hint(ValueHint::FilePath),
        _ => argument,
    }
}
