//! `cargo xtask soak`. It shares the tests' harness, and lives in `tests/src/bin/soak`.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;

use crate::process::replace_with;
use crate::setup::{self, needs};
use crate::{product, root};

pub fn run(flags: &[OsString]) -> Result<ExitCode> {
    setup::ensure(needs::SOAK)?;
    let built = product::build(&["--release", "--bin=soak"])?;
    let mut soak = root::command_keeping_environment(built.path("soak")?)?;
    replace_with(soak.args(flags).env("PGCHAOS_BIN", built.path("pgchaos")?))
}
