//! Each way of ending or holding a connection, across a bridge and Docker's rules on it.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use pgchaos_tests::*;

use crate::lab::*;

/// A fault's keys, and whether its statement's row is stored in the end.
const CASES: [(&str, bool); 8] = [
    ("kind = 'reset', when = 'before-commit'", false),
    ("kind = 'reset', when = 'after-commit'", true),
    ("kind = 'close', when = 'before-commit'", false),
    ("kind = 'error', when = 'before-commit'", false),
    ("kind = 'orphan', when = 'before-commit'", false),
    (
        "kind = 'blackhole', when = 'before-commit', hold = '1s'",
        true,
    ),
    ("kind = 'stall', when = 'in-flight', hold = '1s'", true),
    ("kind = 'latency', when = 'in-flight', delay = '1s'", true),
];

/// Trips each fault once by each of `routes`, and checks what the agent and the server saw.
pub fn assert_each_kind_works(lab: &Lab, flags: &str, routes: &[(&Agent, SocketAddr)]) {
    let faults = CASES.iter().enumerate();
    let faults = faults.map(|(n, (keys, _))| format!("{keys}, sql = 'values ({n})'"));
    let run = lab.run(flags, &Vec::from_iter(faults));
    let mut backends = Vec::new();
    for (agent, server) in routes {
        for (n, (keys, _)) in CASES.iter().enumerate() {
            let (connection, asked) = (agent.connect(*server), Instant::now());
            let answer = connection.query(&format!("insert into notes values ({n})"));
            let is_right = match keys.split('\'').nth(1).unwrap() {
                "reset" | "orphan" => answer == RESET,
                "close" => answer == Err(Failure::EndOfFile),
                "error" => matches!(answer, Err(Failure::Server { .. })),
                _ => answer.is_ok() && asked.elapsed() >= Duration::from_millis(900),
            };
            assert!(is_right, "{keys} to {server}: {answer:?}");
            backends.extend(answer.is_err().then_some(connection));
        }
    }
    run.interrupt();
    backends.iter().for_each(wait_for_end_of);
    let stored = CASES.iter().enumerate().filter(|(_, case)| case.1);
    let stored = stored.flat_map(|(n, _)| vec![n.to_string(); routes.len()]);
    assert_eq!(
        sql("select n from notes order by n"),
        Vec::from_iter(stored)
    );
}

#[test]
fn each_kind_works_between_containers() {
    let lab = Lab::enter();
    assert_each_kind_works(&lab, "--compose lab/worker", &[(&agent_in(WORKERS[0]), DB)]);
}

#[test]
fn terminate_finds_the_backend_through_a_dsn_on_the_published_port() {
    let lab = Lab::enter();
    let (worker, bystander) = (agent_in(WORKERS[0]), agent_in(BYSTANDER));
    let (connection, spared) = (worker.connect(DB), bystander.connect(DB));
    let _run = lab.inject(&format!(
        "terminate --compose lab/worker --dsn {DSN} --port 5432"
    ));
    assert!(matches!(connection.read(), Err(Failure::Server { .. })));
    spared.assert_works();
}

#[test]
fn a_fault_on_the_published_port_alone_is_inconclusive_and_names_the_cure() {
    let lab = Lab::enter();
    let worker = agent_in(WORKERS[0]);
    let connection = worker.connect(DB);
    let line =
        format!("run postgres-connection-kill --compose lab/worker --dsn {DSN} --duration 2s");
    let ended = lab.pgchaos.call(&line).finish().exits(4);
    let said = ended.stdout() + &ended.stderr();
    let said = Vec::from_iter(said.split_whitespace()).join(" ");
    assert!(said.contains("not the published one"), "{said}");
    connection.assert_works();
}
