//! The kinds that last for a time and then lift: `blackhole`, `refuse` and `loss`.

use std::time::Duration;

use pgchaos_tests::*;

const INSERT: &str = "insert into notes values (1)";

#[test]
fn a_blackhole_delays_a_statement_until_it_lifts() {
    let scene = Scene::create();
    let connection = scene.connect();
    let mut run = scene.inject("blackhole");
    connection.send(INSERT);
    assert_eq!(run.wait_for(Event::Hit)["kind"], "blackhole");
    connection.assert_silent();
    assert_eq!(scene.notes(), 0);
    assert!(scene.postgres.has_backend(&connection));

    run.interrupt();
    assert_eq!(connection.read(), Ok(vec![]));
    assert_eq!(scene.notes(), 1);
}

#[test]
fn a_blackhole_lets_tcp_time_out() {
    let scene = Scene::create();
    let connection = scene.connect();
    connection.set_user_timeout(Duration::from_millis(500));
    let _run = scene.inject("blackhole");
    assert_eq!(connection.query(INSERT), TIMED_OUT);
    assert!(scene.postgres.has_backend(&connection));
}

#[test]
fn a_blackhole_swallows_a_handshake() {
    let scene = Scene::create();
    let _run = scene.inject("blackhole");
    for ip in ["127.0.0.1", "::1"] {
        let attempt = scene
            .agent
            .connect_within(scene.postgres.address_on(ip), A_WHILE);
        assert_eq!(attempt.err(), Some(Failure::Silence));
    }
}

#[test]
fn a_blackhole_for_replies_lets_the_statement_run() {
    let scene = Scene::create();
    let connection = scene.connect();
    let run = scene.inject("blackhole --direction reply");
    connection.send(INSERT);
    eventually("the row is stored", || scene.notes() == 1);
    connection.assert_silent();
    run.interrupt();
    assert_eq!(connection.read(), Ok(vec![]));
}

#[test]
fn a_blackhole_for_requests_lets_the_server_speak() {
    let scene = Scene::create();
    let (writer, listener) = (scene.connect(), scene.connect());
    let _run = scene.inject("blackhole --direction request");
    writer.send(INSERT);
    writer.assert_silent();
    assert_eq!(scene.notes(), 0);

    let terminate = format!("select pg_terminate_backend({})", listener.backend);
    scene.postgres.sql(&terminate);
    assert!(matches!(listener.read(), Err(Failure::Server { .. })));
}

#[test]
fn refuse_turns_new_connections_away_and_spares_open_ones() {
    let scene = Scene::create();
    let open = scene.connect();
    let mut run = scene.inject("refuse");
    for ip in ["127.0.0.1", "::1", "::ffff:127.0.0.1"] {
        assert_eq!(scene.agent.visit(scene.postgres.address_on(ip)), REFUSED);
    }
    run.wait_for_many(Event::Hit, 3);
    open.assert_works();
    scene.postgres.wait_for_clients(1);

    run.interrupt();
    scene.connect().assert_works();
}

#[test]
fn refuse_works_behind_nat() {
    let nat = Nat::create();
    let scene = Scene::around(Postgres::start_with(&PostgresOptions {
        namespace: Some(&nat.server),
        ..Default::default()
    }));
    let agent = Agent::start_in(&scene.cgroup, &nat.agent);
    let _run = scene.inject("refuse");
    for ip in [Nat::SERVER_V4, Nat::SERVER_V6, Nat::PUBLISHED] {
        assert_eq!(agent.visit(scene.postgres.address_on(ip)), REFUSED, "{ip}");
    }
}

#[test]
fn some_loss_costs_packets_but_no_statement() {
    let scene = Scene::create();
    let connection = scene.connect();
    let mut run = scene.inject("loss --percent 10");
    // Two packets a statement: all of them pass once in 300,000 runs.
    for _ in 0..60 {
        assert_eq!(connection.query(INSERT), Ok(vec![]));
    }
    assert_eq!(run.wait_for(Event::Hit)["kind"], "loss");
    assert_eq!(scene.notes(), 60);
}

#[test]
fn total_loss_is_silence() {
    let scene = Scene::create();
    let connection = scene.connect();
    let _run = scene.inject("loss --percent 100 --direction reply");
    connection.send(INSERT);
    eventually("the row is stored", || scene.notes() == 1);
    connection.assert_silent();
}

#[test]
fn a_blackhole_that_drops_nothing_has_not_fired() {
    let scene = Scene::create();
    let _idle = scene.connect();
    let ended = scene.inject("blackhole --for 300ms").finish().exits(4);
    assert!(ended.all(Event::Hit).is_empty());
}
