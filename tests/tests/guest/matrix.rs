//! Every trigger, and every fault that takes one. Loading the programs is slow in a guest, so one
//! run holds many faults, each of which waits for a statement of its own.

use std::net::TcpListener;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::time::{Duration, Instant};

use pgchaos_tests::*;

const HELD: Duration = Duration::from_millis(300);
/// Enough for `bandwidth` to spread out, and for `corrupt` to miss the lengths.
const REPLY_BYTES: usize = 8000;

/// What the agent and the server must see once this statement has been sent.
type Check = fn(&Scene, &Connection, &str);

/// A kind, its `when` and other keys, how many rows its statement stores in the end, and its check.
#[rustfmt::skip]
const CASES: &[(&str, &str, usize, Check)] = &[
    ("reset", "'before-statement'", 0, is_reset),
    ("reset", "'in-flight'", 1, is_reset),
    ("reset", "'in-flight', after_bytes = 9", 1, is_reset),
    ("reset", "'after-statement', min_rows = 1", 1, is_reset),
    ("reset", "'in-transaction'", 0, is_reset_in_its_transaction),
    ("reset", "'before-commit'", 0, is_reset),
    ("reset", "'after-commit'", 1, is_reset),
    ("close", "'before-commit'", 0, is_closed),
    ("error", "'before-commit', sqlstate = '57P02'", 0, gets_a_fatal),
    ("orphan", "'before-commit'", 0, is_orphaned),
    ("vanish", "'before-commit'", 0, hears_nothing),
    ("blackhole", "'before-commit', hold = '400ms'", 1, is_late),
    ("loss", "'after-commit', percent = 100, hold = '400ms'", 1, is_late),
    ("stall", "'in-flight', hold = '400ms'", 1, is_late),
    ("latency", "'in-flight', delay = '400ms'", 1, is_late),
    ("bandwidth", "'in-flight', rate = '10kB/s'", 1, is_late),
    ("corrupt", "'in-flight'", 1, is_damaged),
    ("freeze", "'after-commit', hold = '400ms'", 1, is_late),
    ("kill", "'before-commit'", 0, is_killed),
];

/// The first five take the first connections that come, in this order.
const WITHOUT_A_STATEMENT: [&str; 11] = [
    "kind = 'refuse', times = 1",
    "kind = 'reset', when = 'connect', times = 1",
    "kind = 'reset', when = 'request', times = 1, connections = 'new'",
    "kind = 'error', when = 'login', times = 1",
    "kind = 'reset', when = 'login', times = 1",
    "kind = 'latency', delay = '1ms', idle_for = '1ms', connections = 'new', times = 1",
    "kind = 'reset', after_request_bytes = 9000",
    "kind = 'error', status = 402, service = 'tool', path = '/orders/*/pay'",
    "kind = 'reset', when = 'idle', connections = 'existing'",
    "kind = 'reset', when = 'cancel'",
    "kind = 'error', status = 429, service = 'tool'",
];

#[test]
fn every_kind_and_every_trigger() {
    let scene = Scene::create();
    sweeps_reach_ipv4_and_ipv6(&scene);

    let (server, idle) = (scene.postgres.address(), scene.connect());
    let matched = CASES.iter().enumerate();
    let matched = matched.map(|(n, (kind, keys, ..))| {
        format!("kind = '{kind}', when = {keys}, sql = 'values ({n})'")
    });
    let faults: Vec<_> = matched
        .chain(WITHOUT_A_STATEMENT.map(String::from))
        .collect();
    let tool = TcpListener::bind("127.0.0.1:0").unwrap();
    let tool_port = tool.local_addr().unwrap().port();
    // With a port and no dsn there is no observer, whose queries would keep a guest busy.
    let mut run = scene.pgchaos.run(&format!(
        "duration = '10m'\npostgres.port = {}\ntarget.cgroup = '{}'\nservices.tool = {tool_port}
         fault = [{{ {} }}]",
        server.port(),
        scene.cgroup,
        faults.join(" }, { ")
    ));
    let footprint = Footprint::of(&mut run, &scene.pgchaos);

    assert_eq!(idle.read(), RESET);
    let attempts = [(); 3].map(|()| scene.agent.visit(server));
    assert_eq!(attempts, [REFUSED, RESET, RESET]);
    assert!(matches!(
        scene.agent.visit(server),
        Err(Failure::Server { .. })
    ));
    assert_eq!(scene.agent.visit(server), RESET);
    assert_eq!(scene.connect().cancel(), RESET);
    is_reset(&scene, &scene.connect(), &" ".repeat(10_000));
    assert!(ask_over_http(&scene, tool_port, "/orders/7/pay").starts_with("HTTP/1.1 402"));
    assert!(ask_over_http(&scene, tool_port, "/").starts_with("HTTP/1.1 429"));
    let _silent = scene.connect();
    for (n, (.., check)) in CASES.iter().enumerate() {
        let insert = format!("insert into notes values ({n}) returning repeat('x', {REPLY_BYTES})");
        check(&scene, &scene.connect(), &insert);
    }
    for fault in 0..faults.len() {
        run.wait_for_with(Event::Hit, "fault", fault);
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
        .filter(|(_, (.., rows, _))| *rows == 1);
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

fn ask_over_http(scene: &Scene, port: u16, path: &str) -> String {
    let script = format!(
        r"exec 3<>/dev/tcp/127.0.0.1/{port}; printf 'GET {path} HTTP/1.1\r\n\r\n' >&3; read -t 240 -u 3; echo $REPLY"
    );
    output_of(
        Command::new("bash")
            .args(["-c", &script])
            .in_cgroup(&scene.cgroup),
    )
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

fn is_killed(scene: &Scene, _: &Connection, sql: &str) {
    let mut psql = Command::new(Postgres::system_binaries().join("psql"));
    psql.args(["--command", sql])
        .envs(scene.postgres.variables());
    let status = psql.in_cgroup(&scene.cgroup).status().unwrap();
    assert_eq!(status.signal(), Some(Signal::SIGKILL as i32));
}

fn whole_reply() -> Answer {
    Ok(vec![vec!["x".repeat(REPLY_BYTES)]])
}
