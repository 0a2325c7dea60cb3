//! The triggers with a pooler in between, and against the newest Postgres.

use pgchaos_tests::*;

const SIDES: [(&str, usize); 2] = [("before-commit", 0), ("after-commit", 1)];

fn commit_through(scene: &Scene, pooler: &PgBouncer) -> Answer {
    scene.postgres.sql("truncate notes");
    let connection = scene.agent.connect(pooler.address);
    connection.query("begin").unwrap();
    connection.query("insert into notes values (1)").unwrap();
    let answer = connection.query("commit");
    eventually("the transaction is over", || {
        scene
            .postgres
            .count("pg_locks where relation = 'notes'::regclass")
            == 0
    });
    answer
}

#[test]
fn between_the_agent_and_pgbouncer() {
    let scene = Scene::create();
    let pooler = PgBouncer::start(&scene.postgres);
    for (when, stored) in SIDES {
        let (cgroup, port) = (&scene.cgroup, pooler.address.port());
        let line = format!("inject reset --when {when} --cgroup {cgroup} --port {port} --json");
        let _run = scene.pgchaos.call(&line).start().armed();
        assert_eq!(commit_through(&scene, &pooler), RESET);
        assert_eq!(scene.notes(), stored);
    }
}

#[test]
fn between_pgbouncer_and_the_server() {
    let scene = Scene::create();
    let pooler = PgBouncer::start(&scene.postgres);
    for (when, stored) in SIDES {
        let target = format!("--cgroup {}", pooler.cgroup);
        let mut run = scene.inject_at(&target, &format!("reset --when {when}"));
        assert!(commit_through(&scene, &pooler).is_err());
        assert_eq!(scene.notes(), stored);
        assert_eq!(
            run.wait_for(Event::Hit)["server"],
            scene.postgres.address().to_string()
        );
    }
}

/// Its own psql asks for protocol 3.2, and under TLS skips the SSLRequest.
#[test]
fn postgres_18() {
    let installation = host::installed("PGCHAOS_TEST_NEWEST_POSTGRES");
    let binaries = installation.join("bin");
    for tls in [false, true] {
        let scene = Scene::around(Postgres::start_with(&PostgresOptions {
            binaries: Some(binaries.clone()),
            tls,
            ..Default::default()
        }));
        assert!(scene.postgres.sql("show server_version")[0][0].starts_with("18"));
        let psql = binaries.join("psql").display().to_string();
        let argv = [psql, "--command=insert into notes values (1)".into()];
        for (when, stored) in SIDES {
            let call = scene.wrap(&format!("reset --when {when}"), &argv);
            let call = call.env("PGMAXPROTOCOLVERSION", "3.2");
            let call = call.env("PGSSLNEGOTIATION", if tls { "direct" } else { "postgres" });
            call.finish().exits(2);
            scene.postgres.wait_for_clients(0);
            assert_eq!(scene.recorded_hits().len(), 1, "{when}, TLS {tls}");
            assert_eq!(scene.notes(), stored, "{when}, TLS {tls}");
        }
    }
}
