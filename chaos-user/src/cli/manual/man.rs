//! `pgchaos man`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::{Args, Command};
use clap_mangen::Man;
use itertools::Itertools;

use super::public_commands;
use crate::cli::print;
use crate::experiment::Refusal;
use crate::report::printable;

const ABOUT_THE_PROGRAM: &str = include_str!("pgchaos.roff");
const SEE_THE_PROGRAM: &str = ".SH \"SEE ALSO\"\n.BR pgchaos (1)\n";

#[derive(Args)]
pub struct Arguments {
    /// The command whose page to print, for `man -l -` [default: pgchaos itself]
    command: Option<String>,
    /// Write every page into this folder, such as /usr/local/share/man/man1
    #[arg(long, value_name = "DIR", conflicts_with = "command")]
    out: Option<PathBuf>,
}

pub fn main(arguments: &Arguments) -> Result<u8> {
    let mut program = public_commands();
    // This gives each command its full name.
    program.build();
    match (&arguments.out, &arguments.command) {
        (Some(out), _) => write_all(&program, out)?,
        (None, Some(name)) => print(page(find(&program, name)?)?.trim_end()),
        (None, None) => print(page(&program)?.trim_end()),
    }
    Ok(0)
}

fn find<'a>(program: &'a Command, name: &str) -> Result<&'a Command, Refusal> {
    program.find_subcommand(name).ok_or_else(|| {
        let names = program.get_subcommands().map(Command::get_name).join(", ");
        let name = printable(name);
        Refusal(format!("there is no command \"{name}\"; there are {names}"))
    })
}

fn write_all(program: &Command, out: &Path) -> Result<()> {
    fs::create_dir_all(out).with_context(|| format!("cannot make {}", out.display()))?;
    for command in program.get_subcommands().chain([program]) {
        let path = out.join(Man::new(command.clone()).get_filename());
        fs::write(&path, page(command)?)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

fn page(command: &Command) -> Result<String> {
    let title = command.get_display_name().unwrap_or(command.get_name());
    let mut page = Vec::new();
    Man::new(command.clone())
        .title(title.to_uppercase())
        // An empty date would be left out, and the fields after it would each move up a place.
        .date(" ")
        .source(concat!("pgchaos ", env!("CARGO_PKG_VERSION")))
        .manual("User Commands")
        .render(&mut page)?;
    let ending = match command.has_subcommands() {
        true => ABOUT_THE_PROGRAM,
        false => SEE_THE_PROGRAM,
    };
    Ok(String::from_utf8(page)? + ending)
}
