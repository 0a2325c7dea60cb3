//! What docs/queues.md says that each queue does.

use crate::example::Example;
use pgchaos_tests::Event;

#[track_caller]
fn holds_with_slow_replies(queue: &str, finished: &str) {
    let example = Example::of(queue).run("slow-replies", &[]);
    assert!(example.changes().any(|change| change["state"] == finished));
    assert!(example.changes().all(|change| change["state"] != "failed"));
}

#[test]
fn procrastinate_holds_with_slow_replies() {
    holds_with_slow_replies("procrastinate", "done");
}

#[test]
fn pgqueuer_holds_with_slow_replies() {
    holds_with_slow_replies("pgqueuer", "done");
}

#[test]
fn pg_boss_holds_with_slow_replies() {
    holds_with_slow_replies("pg-boss", "done");
}

#[test]
fn graphile_worker_holds_with_slow_replies() {
    holds_with_slow_replies("graphile-worker", "gone");
}

#[test]
fn dbos_holds_with_slow_replies() {
    holds_with_slow_replies("dbos", "done");
}

#[test]
fn a_lost_completion_crashes_graphile_worker_and_the_job_runs_again() {
    let findings = ["crashed-agent", "duplicate-execution"];
    let example = Example::of("graphile-worker").run("lost-completion", &findings);
    for task in example.tasks_in("duplicate-execution") {
        assert_eq!(example.states_of(&task).last().unwrap(), "gone");
    }
}

#[test]
fn a_lost_claim_reply_ends_procrastinates_worker_and_leaves_the_job_stuck() {
    let findings = ["crashed-agent", "stuck-task"];
    let example = Example::of("procrastinate").run("lost-claim-reply", &findings);
    let stuck = example.tasks_in("stuck-task");
    assert_eq!(stuck.len(), 1);
    assert_eq!(example.states_of(&stuck[0]).last().unwrap(), "running");
}

#[test]
fn dbos_holds_when_the_reply_to_a_claim_is_lost() {
    Example::of("dbos").run("lost-claim-reply", &[]);
}

#[test]
fn dbos_holds_when_a_completion_is_lost() {
    Example::of("dbos").run("lost-completion", &[]);
}

#[test]
fn pg_boss_runs_a_job_with_a_lost_claim_once_its_lease_is_expired() {
    let example = Example::of("pg-boss").run("lost-claim-reply", &[]);
    example.last(Event::LeasesExpired);
    let retried = example.changes().find(|change| change["attempts"] == 1);
    let states = example.states_of(&retried.unwrap()["task"]);
    assert_eq!(states.last().unwrap(), "done");
}

#[test]
fn a_lost_claim_reply_ends_pgqueuers_worker_and_another_takes_the_job() {
    let example = Example::of("pgqueuer").run("lost-claim-reply", &["crashed-agent"]);
    example.last(Event::LeasesExpired);
}

#[test]
fn a_job_that_is_freed_and_does_not_run_again_in_time_is_a_doubt() {
    let example = Example::of("graphile-worker");
    let expire = "expire_leases = \"\"\"update graphile_worker._private_jobs
        set locked_at = null, locked_by = null, run_at = now() + interval '1 hour'
        where locked_at < now() - interval '1 second'\"\"\"";
    let text = example.pgchaos.read("lost-completion.toml");
    let text = format!("settle = '4s'\n{text}{expire}");
    example.pgchaos.write("late.toml", &text);
    let example = example.run("late", &["crashed-agent"]);
    let doubts = example.pgchaos.report()["doubts"].to_string();
    assert!(
        doubts.contains("took effect, was given back after a hit, and was not run again"),
        "{doubts}"
    );
}

#[test]
fn a_long_job_is_not_taken_from_a_healthy_worker() {
    let example = Example::of("graphile-worker");
    let edit = |file, from, to| {
        let text = example.pgchaos.read(file);
        assert!(text.contains(from));
        example.pgchaos.write(file, &text.replace(from, to));
    };
    edit("worker.js", "setTimeout(50)", "setTimeout(4000)");
    edit(
        "slow-replies.toml",
        "duration = \"3s\"",
        "duration = \"4s\"\nsettle = \"40s\"",
    );
    edit(
        "slow-replies.toml",
        "longest_task = \"2s\"",
        "longest_task = \"20s\"",
    );
    let example = example.run("slow-replies", &[]);
    let history = example.pgchaos.history();
    assert!(history.iter().all(|it| !Event::LeasesExpired.is(it)));
}
