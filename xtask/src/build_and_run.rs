//! `cargo xtask build-and-run`: from a fresh clone to a running pgchaos.

use std::ffi::OsString;
use std::process::{Command, ExitCode};

use anyhow::Result;

use crate::process::{forget_own_package, replace_with};
use crate::setup::{self, needs};
use crate::{product, root};

const UNPRIVILEGED_COMMANDS: &[&str] = &[
    "check",
    "completions",
    "help",
    "init",
    "list",
    "man",
    "report",
    "schema",
];
const COMMANDS_THAT_START_POSTGRES: &[&str] = &["demo", "explore", "run"];
const INFORMATIONAL_FLAGS: &[&str] = &["-h", "--help", "-V", "--version"];

pub fn run(args: &[OsString]) -> Result<ExitCode> {
    let args = match args {
        [] => &["demo".into()],
        [dashes, rest @ ..] if dashes == "--" => rest,
        args => args,
    };
    if may_start_postgres(args) {
        setup::ensure(needs::DISPOSABLE_SERVER)?;
    }
    let built = product::build(&[])?;
    let pgchaos = built.path("pgchaos")?;
    let mut command = if needs_root(args) {
        root::command_keeping_environment(pgchaos)?
    } else {
        Command::new(pgchaos)
    };
    forget_own_package(&mut command);
    replace_with(command.args(args))
}

fn needs_root(args: &[OsString]) -> bool {
    subcommand(args).is_some_and(|name| !UNPRIVILEGED_COMMANDS.contains(&name))
}

fn may_start_postgres(args: &[OsString]) -> bool {
    subcommand(args).is_some_and(|name| COMMANDS_THAT_START_POSTGRES.contains(&name))
}

/// The subcommand that will run; none if pgchaos will only print its help or version.
fn subcommand(args: &[OsString]) -> Option<&str> {
    let mut own = (args.iter().filter_map(|arg| arg.to_str())).take_while(|&arg| arg != "--");
    if own.clone().any(|arg| INFORMATIONAL_FLAGS.contains(&arg)) {
        return None;
    }
    own.find(|arg| !arg.starts_with('-'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<OsString> {
        line.split(' ').map(OsString::from).collect()
    }

    #[test]
    fn root_is_only_for_commands_that_touch_the_kernel() {
        assert!(needs_root(&words("--json run check")));
        assert!(needs_root(&words("inject reset -- psql -h localhost")));
        assert!(!needs_root(&words("check run.toml")));
        assert!(!needs_root(&words("inject --help")));
    }
}
