//! Running other programs.

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, Stdio};
use std::{env, io};

use anyhow::{Context, Result, ensure};

use crate::paths;

pub trait Run {
    /// Runs a preparatory step. It gets neither stdin nor stdout, which belong to pgchaos.
    fn run(&mut self) -> Result<()>;
    /// Runs the command and returns its stdout, trimmed.
    fn read(&mut self) -> Result<String>;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        self.stdout(io::stderr()).read().map(drop)
    }

    fn read(&mut self) -> Result<String> {
        let output = self
            .stdin(Stdio::null())
            .stderr(Stdio::inherit())
            .output()
            .with_context(|| format!("could not start `{}`", describe(self)))?;
        let status = output.status;
        ensure!(status.success(), "`{}` failed ({status})", describe(self));
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }
}

fn describe(command: &Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    let words: Vec<_> = words.map(|word| word.to_string_lossy()).collect();
    words.join(" ")
}

pub fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(paths::workspace());
    forget_own_package(&mut cargo);
    cargo
}

/// `cargo run` describes xtask in variables. Build scripts that watch them would run again each
/// time a plain cargo alternates with ours.
pub fn forget_own_package(command: &mut Command) {
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(&name);
        }
    }
}

/// Becomes `command`, so that its signals and exit status need no relaying.
pub fn replace_with(command: &mut Command) -> Result<ExitCode> {
    let error = command.exec();
    Err(error).with_context(|| format!("could not start {}", command.get_program().display()))
}
