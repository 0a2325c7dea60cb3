//! `cargo xtask bench`. The benchmarks share the tests' harness, and live in `tests/src/bin/bench`.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;

use crate::process::replace_with;
use crate::setup::{self, needs};
use crate::{drivers, product, programs, queues, root};

pub fn run(names: &[OsString]) -> Result<ExitCode> {
    setup::ensure(needs::BENCH)?;
    let built = product::build(&[
        "--release",
        "--bin=bench",
        "--bin=test-agent",
        "--bin=seeded-agent",
    ])?;
    let mut bench = root::command_keeping_environment(built.path("bench")?)?;
    if names
        .iter()
        .any(|name| name == "explore-queues" || name == "compared-queues")
    {
        bench.envs(drivers::install_parts(&[queues::PARTS])?);
    }
    if names.iter().any(|name| name == "explore-programs") {
        bench.envs(drivers::install_parts(&[
            programs::TESTED,
            programs::OTHERS,
        ])?);
    }
    if (names.iter()).any(|name| name == "explore-shops" || name == "explore-suite") {
        bench.envs(drivers::install_parts(&[programs::TESTED])?);
    }
    replace_with(bench.args(names).env("PGCHAOS_BIN", built.path("pgchaos")?))
}
