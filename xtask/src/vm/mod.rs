//! `cargo xtask vm`: older kernels, the root cgroup and systemd, none of which the host lends.

mod debian;
mod guest;
mod job;
mod kernel;
mod options;
mod qemu;

use std::env;
use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Result, ensure};

use guest::Outcome;
use job::Job;
use kernel::Series;
pub use options::Options;
use options::Work;
use qemu::Qemu;

use crate::setup::{self, needs};
use crate::{deb, paths, product};

const PLAIN_TESTS: &str = "guest";
const SYSTEMD_TESTS: &str = "guest_systemd";

pub fn run(options: &Options) -> Result<ExitCode> {
    setup::ensure(needs::GUEST)?;
    match &options.work {
        Work::Command(command) => run_command(options, command),
        Work::Tests { filter } => run_tests(options, filter.as_ref()),
    }
}

/// Stops at the first kernel on which the command fails, with its status.
fn run_command(options: &Options, command: &[OsString]) -> Result<ExitCode> {
    let job = Job {
        command: command.to_vec(),
        folder: env::current_dir()?,
        pgchaos: paths::target()?.join("debug/pgchaos"),
        systemd: options.systemd,
    };
    for series in &options.kernels {
        let status = boot(series, &job, options)?.status;
        if status != 0 {
            return Ok(status.into());
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn run_tests(options: &Options, filter: Option<&OsString>) -> Result<ExitCode> {
    setup::ensure(needs::GUEST_TESTS)?;
    let built = product::build(&["--test", PLAIN_TESTS, "--test", SYSTEMD_TESTS])?;
    let mut passed_anywhere = false;
    let mut failures = Vec::new();
    for (series, suite) in suites(options) {
        // One at a time: an emulated guest is slow, and the tests have deadlines.
        let mut command = vec![built.path(suite)?.into(), "--test-threads=1".into()];
        command.extend(filter.cloned());
        if options.short {
            command.extend(["--skip=server::", "--skip=uprobes::"].map(OsString::from));
        }
        let job = Job {
            command,
            folder: paths::workspace().join("tests"),
            pgchaos: built.path("pgchaos")?.clone(),
            systemd: suite == SYSTEMD_TESTS,
        };
        if job.systemd {
            deb::build_for_guest(&job.pgchaos)?;
        }
        let outcome = boot(series, &job, options)?;
        let passed = tests_passed(&outcome.stdout);
        passed_anywhere |= passed > 0;
        if outcome.status != 0 {
            failures.push(format!("{suite} failed on {}", series.name));
        } else if passed == 0 && filter.is_none() {
            failures.push(format!("{suite} ran no test on {}", series.name));
        }
    }
    ensure!(failures.is_empty(), "{}", failures.join("; "));
    ensure!(passed_anywhere, "no guest test matches the filter");
    Ok(ExitCode::SUCCESS)
}

/// Unless systemd was asked for, its tests run once: they concern systemd, not the kernel.
fn suites(options: &Options) -> Vec<(&'static Series, &'static str)> {
    let kernels = options.kernels.iter().copied();
    let with_systemd = kernels.clone().map(|series| (series, SYSTEMD_TESTS));
    if options.systemd {
        return with_systemd.collect();
    }
    let plain = kernels.map(|series| (series, PLAIN_TESTS));
    if options.short {
        return plain.collect();
    }
    plain.chain(with_systemd.take(1)).collect()
}

fn boot(series: &Series, job: &Job, options: &Options) -> Result<Outcome> {
    if job.systemd {
        setup::ensure(needs::GUEST_WITH_SYSTEMD)?;
    }
    let (qemu, kernel) = (Qemu::find_or_fetch()?, series.fetch()?);
    let init = if job.systemd { " with systemd" } else { "" };
    let attempt = || {
        eprintln!("xtask: booting Linux {}{init}", kernel.release);
        guest::run(&qemu, &kernel, job, options.time_limit)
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
