//! The two gates that keep pgchaos off unless asked.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::experiment::{Refusal, scrub};

const ENABLED: &str = "PGCHAOS_ENABLED";
const HOST_STOP_FILE: &str = "/etc/pgchaos/stop";

pub fn require_enabled() -> Result<(), Refusal> {
    let value = std::env::var(ENABLED).unwrap_or_default();
    if value.trim().eq_ignore_ascii_case("true") {
        return Ok(());
    }
    let state = match value.as_str() {
        "" if std::env::var_os("SUDO_USER").is_some() => {
            "is not set (sudo drops the variables set before it)".into()
        }
        "" => "is not set".into(),
        other => format!("is {other:?}, not \"true\""),
    };
    Err(Refusal(format!(
        "pgchaos injects nothing unless asked to, and {ENABLED} {state}. Run:\n\n    {}",
        command_to_retype(true)
    )))
}

/// The stop file that exists, if one does. `PGCHAOS_STOP_FILE` adds to the host's, and cannot
/// take its place.
pub fn stop_file() -> Option<PathBuf> {
    let mut files = std::iter::once(PathBuf::from(HOST_STOP_FILE))
        .chain(std::env::var_os("PGCHAOS_STOP_FILE").map(PathBuf::from));
    files.find(|file| file.symlink_metadata().is_ok())
}

pub fn require_no_stop_file() -> Result<(), Refusal> {
    let Some(file) = stop_file() else {
        return Ok(());
    };
    Err(Refusal(format!(
        "the stop file {} exists, so nothing is injected. Remove it to go on.",
        file.display()
    )))
}

/// This command, as it must be typed to run as root, and if `enabled` past the gate.
pub fn command_to_retype(enabled: bool) -> String {
    let needs_sudo = !nix::unistd::geteuid().is_root() || std::env::var_os("SUDO_USER").is_some();
    let text = |word: OsString| word.to_string_lossy().into_owned();
    let mut words = Vec::from_iter(std::env::args_os().map(text));
    // sudo has a PATH of its own.
    if needs_sudo
        && !words[0].contains('/')
        && let Ok(program) = std::env::current_exe()
    {
        words[0] = text(program.into());
    }
    let line = shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default();
    let sudo = if needs_sudo { "sudo " } else { "" };
    let gate = enabled.then(|| format!("{ENABLED}=true "));
    format!("{sudo}{}{}", gate.unwrap_or_default(), scrub(&line, &[]))
}
