//! Each driver, explicit and autocommit, on both sides of the commit.

use super::*;

fn assert_exact(scene: &Scene, driver: Driver) {
    for mode in ["explicit", "autocommit"] {
        for when in ["before-commit", "after-commit"] {
            cut_locally(scene, driver, mode, when, 4);
        }
    }
}

#[test]
fn psycopg() {
    assert_exact(&Scene::create(), Driver::Psycopg);
}

#[test]
fn asyncpg() {
    assert_exact(&Scene::create(), Driver::Asyncpg);
}

#[test]
fn node_postgres() {
    assert_exact(&Scene::create(), Driver::NodePostgres);
}

#[test]
fn pgbench_on_the_newest_postgres() {
    let postgres = Postgres::start_with(&PostgresOptions {
        binaries: Some(host::installed("PGCHAOS_TEST_NEWEST_POSTGRES").join("bin")),
        ..Default::default()
    });
    assert_exact(&Scene::around(postgres), Driver::Pgbench("prepared"));
}
