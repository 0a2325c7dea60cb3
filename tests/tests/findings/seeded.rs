//! For each kind of finding: the agent with that bug is reported, and the mended agent holds.

use pgchaos_tests::Event;
use serde_json::{Value, json};

use crate::lost_evidence::assert_no_loss_makes_it_hold;
use crate::trial::Trial;

/// Gives the buggy agent's run. The two mostly wait, so they run side by side.
fn bug_and_mend(kind: &str) -> Trial {
    let (buggy, mended) = std::thread::scope(|scope| {
        let mended = scope.spawn(|| Trial::mended(kind).holds());
        (Trial::run(kind, &[]).finds(kind), mended.join().unwrap())
    });
    assert_eq!(mended.status_of(kind), "passed");
    let finding = buggy.finding();
    assert!(finding["fault"].is_number() && finding["hit_at"].is_number());
    assert_ne!(finding["cure"], "");
    assert_no_loss_makes_it_hold(&buggy.pgchaos);
    buggy
}

fn blames_the_victim(kind: &str) -> Trial {
    let trial = bug_and_mend(kind);
    assert_eq!(
        trial.pgchaos.report()["findings"].as_array().unwrap().len(),
        1
    );
    assert_eq!(trial.finding()["agents"], json!([trial.victim()]));
    trial
}

fn names_the_interrupted_task(kind: &str) -> Trial {
    let trial = blames_the_victim(kind);
    assert_eq!(trial.finding()["tasks"], json!([trial.interrupted_task()]));
    trial
}

fn blames_both(kind: &str) {
    let report = bug_and_mend(kind).pgchaos.report();
    let findings = report["findings"].as_array().unwrap().iter();
    let agents: Value = findings.map(|finding| finding["agents"].clone()).collect();
    assert_eq!(agents, json!([["agent-1"], ["agent-2"]]));
}

#[test]
fn duplicate_execution() {
    let trial = names_the_interrupted_task("duplicate-execution");
    let (task, agent) = (trial.interrupted_task(), trial.victim());
    let finding = trial.finding();
    let summary = finding["summary"].as_str().unwrap();
    let expected = format!("task {task} ran twice, because {agent} lost the reply to ");
    assert!(summary.starts_with(&expected), "{summary}");
    assert_eq!(
        finding["statement"],
        trial.ended.first(Event::Hit)["statement"]
    );
    assert!(finding["statement"].is_string());
}

#[test]
fn lost_write() {
    names_the_interrupted_task("lost-write");
}

#[test]
fn stuck_task() {
    let trial = blames_the_victim("stuck-task");
    let tasks = trial.finding()["tasks"].clone();
    assert_eq!(tasks.as_array().unwrap().len(), 1);
    let events = trial.ended.all(Event::AgentEvent);
    assert!(
        events.iter().all(|event| event["task_id"] != tasks[0]),
        "somebody began {tasks}"
    );
    let statement = trial.finding()["statement"].to_string();
    assert!(statement.contains("owner = ?"), "{statement}");
}

#[test]
fn orphaned_lock() {
    let trial = blames_the_victim("orphaned-lock");
    let orphan = &trial.finding()["evidence"]["backends"][0];
    assert_eq!(
        orphan["backend"]["client"],
        trial.ended.first(Event::Hit)["client"]
    );
    assert!(
        orphan["backend"]["locks"]
            .to_string()
            .contains("rows of tasks")
    );
}

#[test]
fn retry_storm() {
    blames_both("retry-storm");
}

#[test]
fn leaked_transaction() {
    let trial = blames_the_victim("leaked-transaction");
    let backend = &trial.finding()["evidence"]["backends"][0]["backend"];
    assert_eq!(backend["client"], trial.ended.first(Event::Hit)["client"]);
}

#[test]
fn hung_agent() {
    blames_the_victim("hung-agent");
}

#[test]
fn crashed_agent() {
    blames_the_victim("crashed-agent");
}

#[test]
fn slow_recovery() {
    blames_the_victim("slow-recovery");
}

#[test]
fn pool_exhaustion() {
    blames_both("pool-exhaustion");
}

#[test]
fn broken_correlation() {
    names_the_interrupted_task("broken-correlation");
}

#[test]
fn broken_invariant() {
    let trial = bug_and_mend("broken-invariant");
    assert_eq!(
        trial.finding()["evidence"]["sample"],
        json!([[trial.interrupted_task()]])
    );
}

#[test]
fn log_pattern() {
    blames_the_victim("log-pattern");
}
