//! The built-in experiments on processes and the server, cut short.

use pgchaos_tests::*;
use serde_json::Value;

fn run(pgchaos: &Pgchaos, experiment: &str, worker_flags: &str) -> Ended {
    let agent = host::built("test-agent");
    let line = format!(
        "run {experiment} --json --out out -- {} work {worker_flags}",
        agent.display()
    );
    pgchaos.call(&line).finish()
}

fn victims(pgchaos: &Pgchaos) -> Vec<Value> {
    pgchaos.report()["faults"][0]["victims"]
        .as_array()
        .unwrap()
        .clone()
}

#[test]
fn tool_executor_failures_kills_some_and_all_come_back() {
    let (postgres, pgchaos) = (Postgres::start(), Pgchaos::create());
    let flags = format!("--duration 1s --count 6 --seed 7 --dsn {}", postgres.dsn());
    let ended = run(&pgchaos, &format!("tool_executor_failures {flags}"), "").exits(0);
    let victims = victims(&pgchaos);
    assert!((1..6).contains(&victims.len()), "{victims:?}");
    assert!(victims.iter().all(|it| it["came_back_after"].is_f64()));
    assert_eq!(ended.all(Event::AgentJoined).len(), 6 + victims.len());
}

#[test]
fn swarm_engine_degradation_halts_a_worker_again_and_again() {
    let (postgres, pgchaos) = (Postgres::start(), Pgchaos::create());
    let flags = format!(
        "--duration 1900ms --baseline 500ms --dsn {}",
        postgres.dsn()
    );
    let ended = run(&pgchaos, &format!("swarm-engine-degradation {flags}"), "").exits(0);
    let (hits, health) = (ended.all(Event::Hit), ended.all(Event::AgentHealth));
    assert_eq!(pgchaos.report()["faults"][0]["fired"], 2);
    assert_eq!(health[0]["state"], "unhealthy");
    assert!(seconds_between(&hits[0], &health[1]) > 0.5);
    assert_eq!(health.last().unwrap()["state"], "healthy");
}

#[test]
fn database_restart_tells_a_patient_worker_from_a_storm() {
    let pgchaos = Pgchaos::create();
    let restart = "database-restart --duration 1500ms --baseline 400ms";
    let ended = run(&pgchaos, restart, "")
        .exits(0)
        .says("the server came back");
    assert_ne!(
        ended.first(Event::VictimReturned)["pid"],
        ended.first(Event::ServerStarted)["pid"]
    );
    assert!(!ended.stderr().contains("the observer lost"));
    let output = pgchaos.read("out/agent-1.log");
    assert!(output.contains("Errno(111)"), "{output}");
    assert_eq!(
        pgchaos.report()["reconnects"]["agents"][0]["recovered"],
        true
    );

    run(&pgchaos, restart, "--backoff 2ms").exits(1);
    assert_eq!(pgchaos.findings(), ["retry-storm"]);
}

#[test]
fn kill_process_restores_the_agent_and_reads_its_log() {
    let (postgres, pgchaos) = (Postgres::start(), Pgchaos::create());
    let kill = format!(
        "kill-process --duration 500ms --baseline 200ms --dsn {}",
        postgres.dsn()
    );
    run(&pgchaos, &kill, "").exits(0).says("it came back after");
    assert_eq!(
        pgchaos
            .read("out/agent-1.log")
            .matches("working as")
            .count(),
        2
    );

    let stale_lock = "mkdir lock || echo 'Traceback (stale lock)'; exec \"$0\" work";
    let mut call = pgchaos.call(&format!("run {kill} --out out -- sh -c"));
    call.command.arg(stale_lock).arg(host::built("test-agent"));
    call.finish().exits(1);
    assert_eq!(pgchaos.findings(), ["log-pattern"]);
}
