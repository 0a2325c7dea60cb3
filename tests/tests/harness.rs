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
fn the_agent_speaks_the_extended_protocol_and_cancels() {
    let (postgres, cgroup) = (Postgres::start(), Cgroup::create());
    let agent = Agent::start(&cgroup);
    let connection = agent.connect(postgres.address());
    let echo = Pipeline::default().parse("echo", "select $1::text");
    let answer = connection.exchange(echo.execute("echo", &["hello"]).sync());
    assert_eq!(answer.unwrap(), [["hello"]]);

    connection.send("select pg_sleep(600)");
    eventually("it sleeps", || {
        postgres.count("pg_stat_activity where wait_event = 'PgSleep'") == 1
    });
    assert_eq!(connection.cancel(), Err(Failure::EndOfFile));
    assert!(
        matches!(connection.read(), Err(Failure::Server { sqlstate, .. }) if sqlstate == "57014")
    );
}

#[test]
fn the_pooler_passes_statements_on() {
    let (postgres, cgroup) = (Postgres::start(), Cgroup::create());
    let pooler = PgBouncer::start(&postgres);
    Agent::start(&cgroup).connect(pooler.address).assert_works();
}

#[test]
fn each_driver_stores_its_rows_when_nothing_is_cut() {
    let drivers = [
        Driver::Psycopg,
        Driver::Asyncpg,
        Driver::NodePostgres,
        Driver::Pgjdbc,
        Driver::TokioPostgres,
        Driver::Pgbench("prepared"),
    ];
    for (postgres, mode) in [
        (Postgres::start(), "autocommit"),
        (Postgres::start_with_tls(), "explicit"),
    ] {
        postgres.sql("create table notes (n int); create table warmups (n int)");
        for driver in drivers {
            let argv = driver.argv();
            let mut command = std::process::Command::new(&argv[0]);
            command
                .args(&argv[1..])
                .args([mode, "2"])
                .envs(postgres.variables());
            assert_eq!(output_of(&mut command), "ok\nok", "{driver:?}");
        }
        assert_eq!(postgres.count("notes"), 2 * drivers.len());
    }
}

#[test]
fn the_newest_postgres_runs_unprivileged() {
    let installation = host::installed("PGCHAOS_TEST_NEWEST_POSTGRES");
    let postgres = Postgres::start_with(&PostgresOptions {
        binaries: Some(installation.join("bin")),
        tls: true,
        ..Default::default()
    });
    assert!(postgres.sql("show server_version")[0][0].starts_with("18"));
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
