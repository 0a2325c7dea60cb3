//! `examples/failovers`: each public report shows its symptom, and its fixed version holds.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use pgchaos_tests::*;

const INVARIANT: &[&str] = &["broken-invariant"];
const CRASH: &[&str] = &["broken-invariant", "crashed-agent"];

/// Runs an experiment in a copy of its folder. Requires exactly `findings`, and gives the agent's log.
#[track_caller]
fn run(folder: &str, experiment: &str, findings: &[&str]) -> String {
    let pgchaos = Pgchaos::create();
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples/failovers");
    let copy = pgchaos.path(folder);
    fs::create_dir(&copy).unwrap();
    for entry in fs::read_dir(examples.join(folder)).unwrap() {
        let entry = entry.unwrap();
        // A folder in it is left from a run by hand.
        if entry.path().is_file() {
            fs::copy(entry.path(), copy.join(entry.file_name())).unwrap();
        }
    }
    for (variable, link) in [
        ("PYTHON", pgchaos.path(".venv")),
        ("FIXED_PYTHON", copy.join(".venv")),
        ("NODE_MODULES", pgchaos.path("node_modules")),
    ] {
        let packages = host::installed(&format!("PGCHAOS_TEST_FAILOVERS_{variable}"));
        symlink(packages, link).unwrap();
    }

    let call = pgchaos.call(&format!("run {folder}/{experiment}.toml --out out"));
    let ended = call.env("PATH", host::path_with_node()).finish();
    let _shown_on_failure = ended.exits((!findings.is_empty()).into());
    assert_eq!(pgchaos.findings(), findings);
    pgchaos.read("out/agent-1.log")
}

#[track_caller]
fn reproduces(folder: &str, findings: &[&str], symptom: &str, once_fixed: &str) {
    let broken = run(folder, "broken", findings);
    assert!(broken.contains(symptom), "{broken}");
    let fixed = run(folder, "fixed", &[]);
    assert!(fixed.contains(once_fixed), "{fixed}");
}

#[test]
fn a_demoted_pool_passes_its_pings_and_drops_writes() {
    let symptom = "write 10 after a good ping: 25006 cannot execute INSERT in a read-only";
    reproduces("posthog-86792", INVARIANT, symptom, "replaced a connection");
}

#[test]
fn some_new_connections_cannot_write() {
    let symptom = "cannot execute INSERT in a read-only transaction";
    reproduces("cloudnative-pg-1254", INVARIANT, symptom, symptom);
}

#[test]
fn slonik_replays_statements_without_the_handler() {
    let (symptom, once_fixed) = ("handler runs: 2, users: 2", "handler runs: 3, users: 1");
    reproduces("slonik-163", INVARIANT, symptom, once_fixed);
}

#[test]
fn conflicts_that_are_retried_without_a_bound_starve_another_queue() {
    let (symptom, once_fixed) = ("attempt 20 met 40P01", "the poll loop saw 40P01");
    reproduces("dbos-java-519", INVARIANT, symptom, once_fixed);
}

#[test]
fn an_asynchronous_failover_loses_acknowledged_commits() {
    let last_write = r#""task_id": 35"#;
    reproduces("patroni", &["lost-write"], last_write, last_write);
}

#[test]
fn asyncpg_hears_that_a_running_server_is_starting_up() {
    let symptom = "CannotConnectNowError: the database system is starting up";
    reproduces("asyncpg-796", CRASH, symptom, "trying again after 57P03");
}

#[test]
fn sqlalchemy_lets_asyncpgs_internal_error_through() {
    let symptom = "\nasyncpg.exceptions._base.InternalClientError: cannot switch to state";
    let once_fixed = "trying again: <class 'asyncpg.exceptions._base.InternalClientError'>";
    reproduces("sqlalchemy-13241", CRASH, symptom, once_fixed);
}

#[test]
fn a_login_of_node_postgres_dies_during_scram() {
    let symptom = "the login died after SASLInitialResponse";
    reproduces("node-postgres-3222", CRASH, symptom, symptom);
}

#[test]
fn an_upload_that_is_cut_and_resumed_lacks_rows() {
    let (symptom, once_fixed) = ("the upload was cut", "going on from row 0\n");
    reproduces("toxiproxy-122", INVARIANT, symptom, once_fixed);
}
