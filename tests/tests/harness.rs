//! The harness without pgchaos: the other tests are worth only as much as these observations.

use pgchaos_tests::*;

#[test]
fn the_agent_tells_one_end_of_a_connection_from_another() {
    let (postgres, cgroup) = (Postgres::start(), Cgroup::create());
    let agent = Agent::start(&cgroup);
    let connection = agent.fork().fork().connect(postgres.address_on("::1"));
    connection.assert_works();
    connection.assert_silent();
    assert!(postgres.has_backend(&connection));

    postgres.sql(&format!(
        "select pg_terminate_backend({})",
        connection.backend
    ));
    let fatal = connection.read();
    assert!(matches!(fatal, Err(Failure::Server { sqlstate, .. }) if sqlstate == "57P01"));
    assert_eq!(connection.read(), Err(Failure::EndOfFile));
    postgres.wait_for_end_of(&connection);

    let address = postgres.address();
    drop(postgres);
    assert_eq!(agent.visit(address), REFUSED);
}

#[test]
fn the_nat_translates() {
    let (nat, cgroup) = (Nat::create(), Cgroup::create());
    let postgres = Postgres::start_with(&PostgresOptions {
        namespace: Some(&nat.server),
        ..Default::default()
    });
    let agent = Agent::start_in(&cgroup, &nat.agent);
    for (server, seen_as) in [
        (Nat::SERVER_V4, Nat::ROUTER_V4),
        (Nat::PUBLISHED, Nat::ROUTER_V4),
        (Nat::SERVER_V6, "fd00:2::1"),
    ] {
        let connection = agent.connect(postgres.address_on(server));
        let seen = connection.query("select inet_client_addr()").unwrap();
        assert_eq!(seen, [[seen_as]]);
    }
}

#[test]
fn a_tls_server_turns_plaintext_away() {
    let postgres = Postgres::start_with(&PostgresOptions {
        tls: true,
        ..Default::default()
    });
    let cgroup = Cgroup::create();
    let answer = Agent::start(&cgroup).visit(postgres.address());
    assert!(matches!(answer, Err(Failure::Server { sqlstate, .. }) if sqlstate == "28000"));
}

#[test]
fn a_cgroup_takes_its_processes_and_descendants_with_it() {
    let (postgres, cgroup) = (Postgres::start(), Cgroup::create());
    let inner = cgroup.child("inner");
    let mut worker = Worker::start(&inner, postgres.address(), "");
    postgres.wait_for_clients(1);
    drop(cgroup);
    assert!(!worker.wait().success());
    assert!(!inner.path().exists());
}
