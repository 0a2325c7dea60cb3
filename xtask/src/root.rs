//! Becoming root, for the steps that need it and no others.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::process::{self, Command, ExitCode};
use std::{env, fs};

use anyhow::{Context, Result, bail};

use crate::process::replace_with;

/// The task that sudo starts on behalf of [`command_keeping_environment`].
pub const RESTORE_TASK: &str = "restore-environment";

fn is_root() -> bool {
    fs::metadata("/proc/self").is_ok_and(|process| process.uid() == 0)
}

/// `program`, through sudo unless this is root already.
pub fn command(program: impl AsRef<OsStr>) -> Result<Command> {
    if is_root() {
        return Ok(Command::new(program));
    }
    let sudo = which::which("sudo")
        .context("this step needs root and there is no sudo; install it, or run this as root")?;
    let mut command = Command::new(sudo);
    command.arg("--").arg(program);
    Ok(command)
}

/// Like [`command`], but `program` sees the whole environment. Start it with [`replace_with`].
///
/// sudo's own ways fall short: it resets PATH, writes the variables that are named to it to its
/// log, PGPASSWORD included, and not every sudo has `-E`. So sudo takes over this process, and
/// a second xtask under it reads the environment back from /proc.
pub fn command_keeping_environment(program: impl AsRef<OsStr>) -> Result<Command> {
    if is_root() {
        return Ok(Command::new(program));
    }
    let mut sudo = command(env::current_exe()?)?;
    sudo.arg(RESTORE_TASK).arg(process::id().to_string());
    sudo.arg(program);
    Ok(sudo)
}

pub fn restore_environment(args: &[OsString]) -> Result<ExitCode> {
    let [pid, program, args @ ..] = args else {
        bail!("{RESTORE_TASK} takes a process id and a command");
    };
    let path = format!("/proc/{}/environ", pid.display());
    let environment = fs::read(&path).with_context(|| format!("reading {path}"))?;
    replace_with(
        Command::new(program)
            .args(args)
            .envs(variables(&environment)),
    )
}

/// Leaves out SUDO_*, because pgchaos must learn the invoking user from this sudo.
fn variables(environment: &[u8]) -> impl Iterator<Item = (&OsStr, &OsStr)> {
    (environment.split(|&byte| byte == 0))
        .filter(|entry| !entry.starts_with(b"SUDO_"))
        .filter_map(|entry| {
            let equals = entry.iter().position(|&byte| byte == b'=')?;
            let (name, value) = (&entry[..equals], &entry[equals + 1..]);
            Some((OsStr::from_bytes(name), OsStr::from_bytes(value)))
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_stay_whole_and_an_earlier_sudo_is_forgotten() {
        let kept: Vec<_> = variables(b"PGOPTIONS=-c a=b\n\0SUDO_UID=7\0EMPTY=\0").collect();
        let expected = [("PGOPTIONS", "-c a=b\n"), ("EMPTY", "")];
        assert_eq!(
            kept,
            expected.map(|(name, value)| (name.as_ref(), value.as_ref()))
        );
    }
}
