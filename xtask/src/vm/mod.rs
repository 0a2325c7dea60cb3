//! `cargo xtask vm`: older kernels, the root cgroup and systemd, none of which the host lends.

mod apt;
mod arch;
mod arm64;
mod debian;
mod docker;
mod guest;
mod job;
mod kernel;
mod kubernetes;
mod options;
mod qemu;
mod suites;

use std::env;
use std::ffi::OsString;
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Result, ensure};

use arch::Arch;
use guest::Outcome;
use job::Job;
use kernel::Series;
pub use options::Options;
use options::Work;
use qemu::Qemu;
use suites::Suite;

use crate::process::Run;
use crate::setup::{self, needs};
use crate::{cross, deb, paths, product};

pub fn run(options: &Options) -> Result<ExitCode> {
    setup::ensure(needs::GUEST)?;
    match &options.work {
        Work::Command(command) => run_command(options, command),
        Work::Tests { filter } => run_tests(options, filter.as_ref()),
    }
}

/// Stops at the first kernel on which the command fails, with its status.
fn run_command(options: &Options, command: &[OsString]) -> Result<ExitCode> {
    let suite = options.suite.unwrap_or(&Suite::of(options.arch)[0]);
    let pgchaos = match options.arch {
        Arch::Amd64 => paths::target()?.join("debug/pgchaos"),
        // No other task builds it.
        Arch::Arm64 => cross::build(&[])?.path("pgchaos")?.clone(),
    };
    let job = suite.job(command.to_vec(), env::current_dir()?, pgchaos)?;
    for series in suite.kernels(options) {
        let status = boot(series, &job, suite.time_limit(options))?.status;
        if status != 0 {
            return Ok(status.into());
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn run_tests(options: &Options, filter: Option<&OsString>) -> Result<ExitCode> {
    setup::ensure(needs::GUEST_TESTS)?;
    let suites = Suite::chosen(options);
    let flags = suites.iter().flat_map(|suite| ["--test", suite.binary]);
    let built = match options.arch {
        Arch::Amd64 => product::build(&Vec::from_iter(flags))?,
        Arch::Arm64 => cross::build(&Vec::from_iter(flags))?,
    };
    let mut passed_anywhere = false;
    let mut failures = Vec::new();
    for suite in suites {
        // One at a time: an emulated guest is slow, and the tests have deadlines.
        let mut command = vec![built.path(suite.binary)?.into(), "--test-threads=1".into()];
        command.extend(filter.cloned());
        if options.short {
            command.extend(["--skip=server::", "--skip=uprobes::"].map(OsString::from));
        }
        if filter.is_some() && options.arch == Arch::Amd64 && !selects_a_test(&command)? {
            continue;
        }
        let (folder, pgchaos) = (paths::workspace().join("tests"), built.path("pgchaos")?);
        let job = suite.job(command, folder, pgchaos.clone())?;
        if suite.name == "systemd" {
            deb::build_for_guest(&job.pgchaos)?;
        }
        for series in suite.kernels(options) {
            let outcome = boot(series, &job, suite.time_limit(options))?;
            let passed = tests_passed(&outcome.stdout);
            passed_anywhere |= passed > 0;
            if outcome.status != 0 {
                failures.push(format!("{} failed on {}", suite.binary, series.name));
            } else if passed == 0 {
                failures.push(format!("{} ran no test on {}", suite.binary, series.name));
            }
        }
    }
    ensure!(failures.is_empty(), "{}", failures.join("; "));
    ensure!(passed_anywhere, "no guest test matches the filter");
    Ok(ExitCode::SUCCESS)
}

/// Asked on the host, which spares a guest that would run nothing.
fn selects_a_test(command: &[OsString]) -> Result<bool> {
    let mut list = Command::new(&command[0]);
    let names = list.args(&command[1..]).arg("--list").read()?;
    Ok(names.lines().any(|line| line.ends_with(": test")))
}

fn boot(series: &Series, job: &Job, time_limit: Duration) -> Result<Outcome> {
    let (qemu, kernel) = (Qemu::find_or_fetch(series.arch)?, series.fetch()?);
    let init = if job.systemd { " with systemd" } else { "" };
    let attempt = || {
        eprintln!("xtask: booting Linux {}{init}", kernel.release);
        guest::run(&qemu, &kernel, job, time_limit)
    };
    match attempt() {
        Err(error) if is_stale_breakpoint(&error.to_string()) => {
            eprintln!(
                "xtask: {error}\nxtask: that oops is a bug of QEMU before 8.1; trying once more"
            );
            attempt()
        }
        outcome => outcome,
    }
}

/// The kernel patches its own code behind a breakpoint, as when a cgroup first gets a `cpu.max`.
/// Before 8.1, QEMU's other emulated processor can keep that breakpoint after the patch is done.
fn is_stale_breakpoint(console: &str) -> bool {
    console.contains(" int3: 0000 [#1]")
}

/// The count in libtest's summary; zero if it reports a failure or is missing.
fn tests_passed(stdout: &str) -> usize {
    let count = |line: &str| {
        line.strip_prefix("test result: ok. ")?
            .split(' ')
            .next()?
            .parse()
            .ok()
    };
    stdout.lines().rev().find_map(count).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_oops_at_a_breakpoint_is_blamed_on_qemu() {
        assert!(is_stale_breakpoint(
            "[ 24.5] Oops: int3: 0000 [#1] PREEMPT SMP"
        ));
        assert!(is_stale_breakpoint("[ 24.5] int3: 0000 [#1] PREEMPT SMP"));
        assert!(!is_stale_breakpoint("[ 24.5] Oops: 0000 [#1] PREEMPT SMP"));
    }

    #[test]
    fn only_a_clean_summary_counts_as_tests_passed() {
        assert_eq!(
            tests_passed("\ntest result: ok. 12 passed; 0 failed\n\n"),
            12
        );
        assert_eq!(tests_passed("test result: ok. 0 passed; 3 ignored"), 0);
        assert_eq!(tests_passed("test result: FAILED. 2 passed; 1 failed"), 0);
        assert_eq!(tests_passed("running 2 tests\ntest resets ... "), 0);
    }
}
