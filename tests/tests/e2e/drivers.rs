//! The matrix: each driver, in plaintext and under TLS, explicit and autocommit, on both sides of
//! the commit.

use pgchaos_tests::*;

const ROUNDS: usize = 4;

fn assert_exact(scene: &Scene, driver: Driver, flags: &str) {
    for mode in ["explicit", "autocommit"] {
        for (when, stored) in [("before-commit", 0), ("after-commit", ROUNDS)] {
            let cell = format!("{driver:?}, {mode}, {when}");
            scene.postgres.sql("truncate notes");
            let argv = [driver.argv(), vec![mode.into(), ROUNDS.to_string()]].concat();
            let fault = format!("reset --when {when} --sql 'insert into notes' {flags}");
            let ended = scene.wrap(&fault, &argv).finish().exits(0);
            assert_eq!(ended.stdout(), ["error"; ROUNDS].join("\n"), "{cell}");
            // A backend that lived on could still commit.
            scene.postgres.wait_for_clients(0);
            assert_eq!(scene.notes(), stored, "{cell}");

            let hits = scene.recorded_hits();
            assert_eq!(hits.len(), ROUNDS, "{cell}");
            if when == "after-commit" {
                let unread = flags == AGENT_PROBES;
                assert!(
                    hits.iter()
                        .all(|hit| (hit["outcome"] == "unknown") == unread),
                    "{cell}"
                );
            }
        }
    }
}

const AGENT_PROBES: &str = "--probes agent";

/// The COMMIT fails, which a probe on the agent cannot know.
fn assert_failed_commit_is_unknown(scene: &Scene, driver: Driver) {
    scene.postgres.sql(
        "truncate notes; insert into notes values (0);
         alter table notes add unique (n) deferrable initially deferred",
    );
    let argv = [driver.argv(), vec!["explicit".into(), "1".into()]].concat();
    let fault = format!("reset --when after-commit --sql 'insert into notes' {AGENT_PROBES}");
    assert_eq!(
        scene.wrap(&fault, &argv).finish().exits(0).stdout(),
        "error"
    );
    assert_eq!(scene.recorded_hits()[0]["outcome"], "unknown");
    assert_eq!(scene.notes(), 1);
}

macro_rules! row {
    ($name:ident, $driver:expr $(, $on_agent:ident $(, $old_tls:ident)?)?) => {
        mod $name {
            use super::*;

            #[test]
            fn plaintext() {
                assert_exact(&Scene::create(), $driver, "");
            }

            #[test]
            fn tls() {
                assert_exact(&Scene::around(Postgres::start_with_tls()), $driver, "");
            }

            $(#[test]
            fn $on_agent() {
                let scene = Scene::around(Postgres::start_with_tls());
                assert_exact(&scene, $driver, AGENT_PROBES);
                assert_failed_commit_is_unknown(&scene, $driver);
            }

            $(#[test]
            fn $old_tls() {
                let postgres = Postgres::start_with_old_tls("ECDHE-ECDSA-AES128-GCM-SHA256");
                assert_exact(&Scene::around(postgres), $driver, AGENT_PROBES);
            })?)?
        }
    };
}

row!(psycopg, Driver::Psycopg, tls_with_agent_probes);
row!(asyncpg, Driver::Asyncpg, tls_with_agent_probes);
row!(node_postgres, Driver::NodePostgres, tls_with_agent_probes);
row!(pgjdbc, Driver::Pgjdbc);
row!(
    tokio_postgres,
    Driver::TokioPostgres,
    tls_with_agent_probes,
    tls_1_2_with_agent_probes
);
row!(
    lib_pq,
    Driver::LibPq("stripped"),
    tls_with_agent_probes,
    tls_1_2_with_agent_probes
);
row!(
    pgbench_simple,
    Driver::Pgbench("simple"),
    tls_with_agent_probes
);
row!(
    pgbench_extended,
    Driver::Pgbench("extended"),
    tls_with_agent_probes
);
row!(
    pgbench_prepared,
    Driver::Pgbench("prepared"),
    tls_with_agent_probes
);
