//! `cargo xtask test`: every test that runs on the host.

use std::env;
use std::ffi::OsString;
use std::process::{Command, ExitCode};
use std::thread::available_parallelism;

use anyhow::{Context, Result, ensure};

use crate::process::{Run, cargo, replace_with};
use crate::setup::{self, needs};
use crate::{conda, drivers, failovers, go, product, programs, queues, root};

/// The task through which cargo starts each test binary.
pub const RUNNER_TASK: &str = "start-test-binary";
const END_TO_END_PACKAGE: &str = "pgchaos-tests";

/// With this, a test that lacks a program is an error, and is not left out.
const ALL: &str = "--all";

/// The other `args` go to the test binaries: filters, and flags such as `--nocapture`.
pub fn run(args: &[OsString]) -> Result<ExitCode> {
    let may_leave_out = !args.iter().any(|arg| arg == ALL);
    let args: Vec<_> = args
        .iter()
        .filter(|&arg| arg != "--" && arg != ALL)
        .collect();
    setup::ensure(needs::TEST)?;
    let built = product::build(&["--tests"])?;

    if !args.is_empty() {
        let mut list = cargo();
        list.args(["test", "--quiet", "--workspace", "--", "--list"]);
        let listed = list.args(&args).read()?;
        let any = listed.lines().any(|line| line.ends_with(": test"));
        ensure!(any, "no test matches {args:?}");
    }

    // The end-to-end tests mostly wait, so more of them than there are cores still finish sooner.
    let threads = env::var("RUST_TEST_THREADS");
    let threads = threads.unwrap_or((available_parallelism()?.get() + 1).to_string());
    // A JSON array of strings is also a TOML one.
    let runner = serde_json::to_string(&(env::current_exe()?, RUNNER_TASK))?;
    let optional = conda::install_for_tests(may_leave_out)?;
    let left_out = optional.left_out.iter().flat_map(|(_, tests)| *tests);
    let status = (cargo()
        .args(["test", "--workspace", "--no-fail-fast"])
        .arg(format!("--config=target.'cfg(unix)'.runner={runner}"))
        .arg("--")
        .args(args)
        .args(left_out.flat_map(|test| ["--skip", test]))
        .envs(optional.variables)
        .envs(drivers::install()?)
        .envs(drivers::install_parts(&[
            queues::PARTS,
            programs::TESTED,
            failovers::PARTS,
            go::PARTS,
        ])?)
        .env("RUST_TEST_THREADS", threads)
        .env("PGCHAOS_BIN", built.path("pgchaos")?))
    .status()
    .context("cannot start cargo")?;
    // Last, so that it is read.
    for (why, tests) in optional.left_out {
        eprintln!("\nxtask: {} tests were left out, since {why}:", tests.len());
        tests.iter().for_each(|test| eprintln!("    {test}"));
    }
    Ok(ExitCode::from(status.code().map_or(1, |code| code as u8)))
}

/// Only the end-to-end tests get root.
pub fn start_binary(args: &[OsString]) -> Result<ExitCode> {
    let (binary, args) = args.split_first().context("cargo named no test binary")?;
    let mut command = if env::var("CARGO_PKG_NAME").is_ok_and(|name| name == END_TO_END_PACKAGE) {
        root::command_keeping_environment(binary)?
    } else {
        Command::new(binary)
    };
    replace_with(command.args(args))
}
