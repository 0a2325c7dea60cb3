//! Running other programs.

use std::os::unix::fs::MetadataExt;
use std::process::{Command, Stdio};
use std::{env, fs, io};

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
    // `cargo run` describes xtask in these. Build scripts that watch them would run again each
    // time a plain cargo alternates with ours.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&name);
        }
    }
    cargo
}

pub fn is_root() -> bool {
    fs::metadata("/proc/self").is_ok_and(|process| process.uid() == 0)
}

/// `program`, through sudo unless this is root already.
pub fn as_root(program: &str) -> Result<Command> {
    if is_root() {
        return Ok(Command::new(program));
    }
    let sudo = which::which("sudo")
        .context("this step needs root and there is no sudo; install it, or run this as root")?;
    let mut command = Command::new(sudo);
    command.arg("--").arg(program);
    Ok(command)
}
