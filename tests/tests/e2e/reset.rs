//! `reset`: the agent gets ECONNRESET and its backend ends, whatever the connection was doing.

use std::thread;

use pgchaos_tests::*;

#[track_caller]
fn assert_reset(scene: &Scene, connection: &Connection) {
    assert_eq!(connection.read(), RESET);
    scene.postgres.wait_for_end_of(connection);
}

#[test]
fn an_idle_connection() {
    let scene = Scene::create();
    let connection = scene.connect();
    let mut run = scene.inject("reset");
    assert_reset(&scene, &connection);

    let hit = run.wait_for(Event::Hit);
    assert_eq!(hit["kind"], "reset");
    assert_eq!(hit["client"], connection.client.to_string());
    assert_eq!(hit["server"], scene.postgres.address().to_string());
}

#[test]
fn a_transaction_is_rolled_back_and_its_lock_freed() {
    let scene = Scene::create();
    let connection = scene.connect();
    let work = "begin; lock notes; insert into notes values (1)";
    connection.query(work).unwrap();
    let _run = scene.inject("reset");
    assert_eq!(connection.query("commit"), RESET);
    scene.postgres.wait_for_end_of(&connection);
    assert_eq!(scene.notes(), 0);
}

#[test]
fn a_connection_that_awaits_a_reply() {
    let scene = Scene::create();
    let connection = scene.connect();
    // Without this a busy backend never looks at its socket.
    let watch_the_socket = "set client_connection_check_interval = 50";
    connection.query(watch_the_socket).unwrap();
    connection.send("select pg_sleep(600)");
    let _run = scene.inject("reset");
    assert_reset(&scene, &connection);
}

fn during_copy(statement: &str) {
    let scene = Scene::create();
    let connection = scene.connect();
    thread::scope(|scope| {
        let copying = scope.spawn(|| connection.query(statement));
        eventually("data flows", || {
            let progress = "pg_stat_progress_copy where bytes_processed > 100000";
            scene.postgres.count(progress) == 1
        });
        let _run = scene.inject("reset");
        assert_eq!(copying.join().unwrap(), RESET);
        scene.postgres.wait_for_end_of(&connection);
    });
}

#[test]
fn during_copy_from() {
    during_copy("copy notes from stdin where n < 0");
}

#[test]
fn during_copy_to() {
    during_copy("copy (select repeat('x', 1000), generate_series(1, 1e12::int8)) to stdout");
}

#[test]
fn a_connection_whose_window_is_full() {
    let scene = Scene::create();
    let connection = scene.connect();
    connection.send("select repeat('x', 1000), generate_series(1, 1000000)");
    eventually("the backend cannot write", || {
        scene
            .postgres
            .count("pg_stat_activity where wait_event = 'ClientWrite'")
            == 1
    });
    let _run = scene.inject("reset");
    assert_reset(&scene, &connection);
}

#[test]
fn over_ipv6_and_ipv4_mapped_into_it() {
    let scene = Scene::create();
    let connections =
        ["::1", "::ffff:127.0.0.1"].map(|ip| scene.agent.connect(scene.postgres.address_on(ip)));
    let _run = scene.inject("reset");
    for connection in &connections {
        assert_reset(&scene, connection);
    }
}

#[test]
fn from_a_namespace_behind_nat() {
    let nat = Nat::create();
    let scene = Scene::around(Postgres::start_with(&PostgresOptions {
        namespace: Some(&nat.server),
        ..Default::default()
    }));
    let agent = Agent::start_in(&scene.cgroup, &nat.agent);
    let connections = [Nat::SERVER_V4, Nat::SERVER_V6, Nat::PUBLISHED]
        .map(|ip| agent.connect(scene.postgres.address_on(ip)));
    connections[0]
        .query("begin; insert into notes values (1)")
        .unwrap();
    let _run = scene.inject("reset");
    for connection in &connections {
        assert_reset(&scene, connection);
    }
    assert_eq!(scene.notes(), 0);
}

/// The larger sweeps go in a batch.
#[test]
fn one_sweep_takes_every_connection_once() {
    let scene = Scene::create();
    let closed = Err(Failure::EndOfFile);
    for (kind, count, ending) in [
        ("reset", 10, RESET),
        ("reset", 130, RESET),
        ("close", 130, closed),
    ] {
        let connections: Vec<_> = (0..count).map(|_| scene.connect()).collect();
        let run = scene.inject(kind);
        for connection in &connections {
            assert_eq!(connection.read(), ending);
        }
        scene.postgres.wait_for_clients(0);
        let latecomer = Agent::start(&scene.cgroup);
        latecomer.connect(scene.postgres.address()).assert_works();

        let hits = run.interrupt().all(Event::Hit);
        assert_eq!(hits.len(), count, "{kind}");
        assert!(hits.iter().all(|hit| hit["firing"] == 1));
    }
}
