//! Stands between cargo and rustc to keep the host's paths out of the object's symbol names.
//!
//! Cargo salts each crate's symbols with a hash that covers where `core`'s sources are.

use std::env;
use std::ffi::OsString;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};

use super::TARGET;
use crate::process::replace_with;

/// A wrapper cannot be given arguments of its own, so a variable tells xtask that it is one.
const MARKER: &str = "XTASK_WRAPS_RUSTC";

pub fn install(cargo: &mut Command) -> Result<()> {
    cargo.env("RUSTC_WRAPPER", env::current_exe()?);
    cargo.env(MARKER, "1");
    Ok(())
}

pub fn is_called() -> bool {
    env::var_os(MARKER).is_some()
}

pub fn run() -> Result<ExitCode> {
    let mut args = env::args_os().skip(1);
    let rustc = args.next().context("cargo named no compiler")?;
    let version = env::var("CARGO_PKG_VERSION").unwrap_or_default();
    replace_with(Command::new(rustc).args(salted_with(&version, args.collect())))
}

/// rustc adds the crate's name, so its version is salt enough to tell crates apart.
fn salted_with(version: &str, mut args: Vec<OsString>) -> Vec<OsString> {
    if args.iter().any(|arg| arg == TARGET) {
        for arg in &mut args {
            if arg.as_encoded_bytes().starts_with(b"metadata=") {
                *arg = format!("metadata={version}").into();
            }
        }
    }
    args
}
