//! What looks like a finding and is none.

use crate::trial::Trial;
use pgchaos_tests::Event;

const LONGEST_TASK: &str = "longest_task = \"2s\"";

#[test]
fn a_task_that_waits_for_its_lease_is_not_stuck() {
    let lease = format!("{LONGEST_TASK}\nlease = '4h'");
    let trial = Trial::run("stuck-task", &[(LONGEST_TASK, &lease)]).holds();
    trial.notes("waiting for its lease");
}

#[test]
fn a_task_claimed_again_once_its_lease_is_expired_has_not_run_twice() {
    let lease = "lease = '4h'
        expire_leases = \"update tasks set state = 'pending' where state = 'running' and id < (select max(task_id) - 10 from effects)\"";
    let edits = [
        (LONGEST_TASK, lease),
        ("from tasks\"", "from tasks where state <> 'done'\""),
    ];
    let trial = Trial::run("stuck-task", &edits).holds();
    assert_eq!(trial.ended.all(Event::LeasesExpired).len(), 1);
    assert_eq!(trial.status_of("duplicate-execution"), "passed");
    let notes = trial.pgchaos.report()["notes"].to_string();
    assert!(
        !notes.contains("lease") && !notes.contains("in progress"),
        "{notes}"
    );
}

#[test]
fn an_allowed_kind_is_only_noted() {
    let edit = ("[expect]", "[expect]\nallow = ['log-pattern']");
    let trial = Trial::run("log-pattern", &[edit]).holds();
    assert_eq!(trial.status_of("log-pattern"), "allowed");
    trial.notes("Traceback");
}

/// `cargo xtask bench careful` tries fifty.
#[test]
fn the_careful_swarm_holds_under_a_few_seeds() {
    for seed in 1..=3 {
        pgchaos_tests::careful::run(seed).exits(0);
    }
}
