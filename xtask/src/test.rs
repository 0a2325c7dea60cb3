//! `cargo xtask test`: every test that runs on the host.

use std::env;
use std::ffi::OsString;
use std::process::{Command, ExitCode};
use std::thread::available_parallelism;

use anyhow::{Context, Result, ensure};

use crate::process::{Run, cargo, replace_with};
use crate::setup::{self, needs};
use crate::{drivers, failovers, go, product, programs, queues, root};

/// The task through which cargo starts each test binary.
pub const RUNNER_TASK: &str = "start-test-binary";
const END_TO_END_PACKAGE: &str = "pgchaos-tests";

/// `args` go to the test binaries: filters, and flags such as `--nocapture`.
pub fn run(args: &[OsString]) -> Result<ExitCode> {
    let args: Vec<_> = args.iter().filter(|&arg| arg != "--").collect();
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
    replace_with(
        cargo()
            .args(["test", "--workspace", "--no-fail-fast"])
            .arg(format!("--config=target.'cfg(unix)'.runner={runner}"))
            .arg("--")
            .args(args)
            .envs(drivers::install()?)
            .envs(drivers::install_parts(&[
                queues::PARTS,
                programs::TESTED,
                failovers::PARTS,
                go::PARTS,
            ])?)
            .env("RUST_TEST_THREADS", threads)
            .env("PGCHAOS_BIN", built.path("pgchaos")?),
    )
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
