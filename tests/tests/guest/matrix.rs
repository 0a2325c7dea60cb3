//! Every fault on connections, and every trigger. Loading the programs is slow in a guest, so one
//! run holds many faults, each of which waits for a statement of its own.

use std::time::{Duration, Instant};

use pgchaos_tests::*;

const HELD: Duration = Duration::from_millis(300);
/// Enough for `bandwidth` to spread out, and for `corrupt` to miss the lengths.
const REPLY_BYTES: usize = 8000;

/// What the agent and the server must see once this statement has been sent.
type Check = fn(&Scene, &Connection, &str);

/// A fault's keys, how many rows its statement stores in the end, and its check.
const CASES: &[(&str, usize, Check)] = &[
    ("kind = 'reset', when = 'before-statement'", 0, is_reset),
    ("kind = 'reset', when = 'in-flight'", 1, is_reset),
    (
        "kind = 'reset', when = 'in-flight', after_bytes = 9",
        1,
        is_reset,
    ),
    (
        "kind = 'reset', when = 'after-statement', min_rows = 1",
        1,
        is_reset,
    ),
    (
        "kind = 'reset', when = 'in-transaction'",
        0,
        is_reset_in_its_transaction,
    ),
    ("kind = 'reset', when = 'before-commit'", 0, is_reset),
    ("kind = 'reset', when = 'after-commit'", 1, is_reset),
    ("kind = 'close', when = 'before-commit'", 0, is_closed),
    (
        "kind = 'error', when = 'before-commit', sqlstate = '57P02'",
        0,
        gets_a_fatal,
    ),
    ("kind = 'orphan', when = 'before-commit'", 0, is_orphaned),
    ("kind = 'vanish', when = 'before-commit'", 0, hears_nothing),
    (
        "kind = 'blackhole', when = 'before-commit', hold = '400ms'",
        1,
        is_late,
    ),
    (
        "kind = 'loss', when = 'after-commit', percent = 100, hold = '400ms'",
        1,
        is_late,
    ),
    (
        "kind = 'stall', when = 'in-flight', hold = '400ms'",
        1,
        is_late,
    ),
    (
        "kind = 'latency', when = 'in-flight', delay = '400ms'",
        1,
        is_late,
    ),
    (
        "kind = 'bandwidth', when = 'in-flight', rate = '10kB/s'",
        1,
        is_late,
    ),
    ("kind = 'corrupt', when = 'in-flight'", 1, is_damaged),
];

/// These take the first connections that come, in this order, and then those that were open.
const WITHOUT_A_STATEMENT: [&str; 5] = [
    "kind = 'refuse', times = 1",
    "kind = 'reset', when = 'connect', times = 1",
    "kind = 'reset', when = 'request', times = 1, connections = 'new'",
    "kind = 'reset', when = 'idle', connections = 'existing'",
    "kind = 'reset', when = 'cancel'",
];

#[test]
fn every_kind_and_every_trigger() {
    let scene = Scene::create();
    sweeps_reach_ipv4_and_ipv6(&scene);

    let (server, idle) = (scene.postgres.address(), scene.connect());
    let matched = CASES.iter().enumerate();
    let matched = matched.map(|(n, (keys, ..))| format!("{keys}, sql = 'values ({n})'"));
    let faults: Vec<_> = matched
        .chain(WITHOUT_A_STATEMENT.map(String::from))
        .collect();
    let mut run = scene.run(&format!(
        "duration = '10m'\nfault = [{{ {} }}]",
        faults.join(" }, { ")
    ));
    let footprint = Footprint::of(&mut run, &scene.pgchaos);

    assert_eq!(idle.read(), RESET);
    let attempts = [(); 3].map(|()| scene.agent.visit(server));
    assert_eq!(attempts, [REFUSED, RESET, RESET]);
    assert_eq!(scene.connect().cancel(), RESET);
    for (n, (_, _, check)) in CASES.iter().enumerate() {
        let insert = format!("insert into notes values ({n}) returning repeat('x', {REPLY_BYTES})");
        check(&scene, &scene.connect(), &insert);
    }
    for fault in 0..faults.len() {
        run.wait_for_with("hit", "fault", fault);
    }
    run.interrupt();
    footprint.assert_gone();

    drop(scene.agent);
    scene.postgres.wait_for_clients(0);
    let stored = scene
        .postgres
        .sql("select n from notes order by n")
        .concat();
    let storing = CASES
        .iter()
        .enumerate()
        .filter(|(_, (_, rows, _))| *rows == 1);
    assert_eq!(
        stored,
        storing.map(|(n, _)| n.to_string()).collect::<Vec<_>>()
    );
}

fn sweeps_reach_ipv4_and_ipv6(scene: &Scene) {
    let addresses = ["127.0.0.1", "::1"].map(|ip| scene.postgres.address_on(ip));
    let connections = addresses.map(|address| scene.agent.connect(address));
    let run = scene.inject("reset --for 10m");
    for connection in &connections {
        assert_eq!(connection.read(), RESET);
        scene.postgres.wait_for_end_of(connection);
    }
    run.interrupt();
}

fn is_reset(_: &Scene, connection: &Connection, sql: &str) {
    assert_eq!(connection.query(sql), RESET, "{sql}");
}

fn is_reset_in_its_transaction(_: &Scene, connection: &Connection, sql: &str) {
    connection.query(&format!("begin; {sql}")).unwrap();
    assert_eq!(connection.read(), RESET);
}

fn is_closed(_: &Scene, connection: &Connection, sql: &str) {
    assert_eq!(connection.query(sql), Err(Failure::EndOfFile));
}

fn gets_a_fatal(_: &Scene, connection: &Connection, sql: &str) {
    let answer = connection.query(sql);
    assert!(
        matches!(&answer, Err(Failure::Server { sqlstate, .. }) if sqlstate == "57P02"),
        "{answer:?}"
    );
}

fn is_orphaned(scene: &Scene, connection: &Connection, sql: &str) {
    is_reset(scene, connection, sql);
    assert!(scene.postgres.has_backend(connection));
}

fn hears_nothing(scene: &Scene, connection: &Connection, sql: &str) {
    connection.send(sql);
    scene.postgres.wait_for_end_of(connection);
    connection.assert_silent();
}

fn is_late(_: &Scene, connection: &Connection, sql: &str) {
    let began = Instant::now();
    assert!(connection.query(sql) == whole_reply(), "{sql}");
    assert!(began.elapsed() >= HELD, "{sql}");
}

fn is_damaged(_: &Scene, connection: &Connection, sql: &str) {
    assert!(connection.query(sql) != whole_reply());
}

fn whole_reply() -> Answer {
    Ok(vec![vec!["x".repeat(REPLY_BYTES)]])
}
