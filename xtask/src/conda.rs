//! Programs from conda-forge, and the tests that are left out on a machine with no micromamba.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::drivers::{Part, newest_postgres};
use crate::process::Run;
use crate::{queues, setup};

#[derive(Debug)]
struct LacksMicromamba(String);

impl fmt::Display for LacksMicromamba {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "installing {} from conda-forge takes micromamba, which is not on PATH",
            self.0
        )
    }
}

impl std::error::Error for LacksMicromamba {}

/// Installs `packages`, such as `nodejs=22`, into a new environment. `purpose` ends a sentence.
pub fn create(prefix: &Path, packages: &[&str], purpose: &str) -> Result<()> {
    let named = packages.join(", ");
    ensure!(
        setup::program("micromamba").is_some(),
        LacksMicromamba(named)
    );
    eprintln!(
        "xtask: installing conda-forge's {named} into {} {purpose}",
        prefix.display()
    );
    Command::new("micromamba")
        .args([
            "create",
            "--quiet",
            "--yes",
            "--channel=conda-forge",
            "--prefix",
        ])
        .arg(prefix)
        .args(packages)
        .run()
}

/// Each part, with the tests that need it.
const NEEDED_BY: [(Part, &[&str]); 2] = [
    (
        ("PGCHAOS_TEST_NEWEST_POSTGRES", newest_postgres),
        &[
            "servers::postgres_18",
            "the_newest_postgres_runs_unprivileged",
            "drivers::pgbench_on_the_newest_postgres",
            "raised_errors::postgres_18_raises_it_at_a_read_a_write_and_a_commit_and_is_demoted",
        ],
    ),
    (
        queues::NODE,
        &[
            "faults::pg_boss_holds_with_slow_replies",
            "faults::pg_boss_runs_a_job_with_a_lost_claim_once_its_lease_is_expired",
            "faults::graphile_worker_holds_with_slow_replies",
            "faults::a_lost_completion_crashes_graphile_worker_and_the_job_runs_again",
            "faults::a_job_that_is_freed_and_does_not_run_again_in_time_is_a_doubt",
            "faults::a_long_job_is_not_taken_from_a_healthy_worker",
            "init::the_five_queues_are_recognised_and_none_is_chosen_among_several",
            "presets::expire_leases_leaves_each_policys_jobs_as_pg_boss_itself_does",
            "presets::inits_fault_meets_the_completions_of_named_queues_and_of_batches",
            "reports::slonik_replays_statements_without_the_handler",
        ],
    ),
];

#[derive(Default)]
pub struct ForTests {
    pub variables: Vec<(&'static str, PathBuf)>,
    /// Each reason, with the tests that it keeps from running.
    pub left_out: Vec<(String, &'static [&'static str])>,
}

pub fn install_for_tests(may_leave_out: bool) -> Result<ForTests> {
    let mut outcome = ForTests::default();
    for ((variable, install), tests) in NEEDED_BY {
        match install() {
            Ok(folder) => outcome.variables.push((variable, folder)),
            Err(error) if may_leave_out && error.is::<LacksMicromamba>() => {
                outcome.left_out.push((format!("{error:#}"), tests));
            }
            Err(error) => return Err(error),
        }
    }
    Ok(outcome)
}

#[test]
fn each_test_that_can_be_left_out_exists() {
    let mut grep = Command::new("grep");
    grep.args(["-rhoE", r"^fn \w+\(\)", "tests/tests"]);
    let functions = grep.current_dir(crate::paths::workspace()).read().unwrap();
    for test in NEEDED_BY.iter().flat_map(|(_, tests)| *tests) {
        let name = test.rsplit("::").next().unwrap();
        assert!(functions.contains(&format!("fn {name}()")), "{test}");
    }
}
