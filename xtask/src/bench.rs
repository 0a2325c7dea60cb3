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
    let is_named = |any: &[&str]| names.iter().any(|name| any.iter().any(|it| name == it));
    if is_named(&["explore-queues", "compared-queues"]) {
        bench.envs(drivers::install_parts(&[queues::PARTS, &[queues::NODE]])?);
    }
    if is_named(&["unix-cuts"]) {
        bench.envs(drivers::install()?);
    }
    if is_named(&["explore-programs", "record"]) {
        bench.envs(drivers::install_parts(&[
            programs::TESTED,
            programs::OTHERS,
        ])?);
    }
    if is_named(&["explore-shops", "explore-suite"]) {
        bench.envs(drivers::install_parts(&[
            programs::TESTED,
            &[queues::NODE],
        ])?);
    }
    replace_with(bench.args(names).env("PGCHAOS_BIN", built.path("pgchaos")?))
}
