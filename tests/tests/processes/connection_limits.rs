//! `exhaust`, where a role's or a database's limit comes before the server's.

use pgchaos_tests::*;

fn dsn(postgres: &Postgres, database: &str) -> String {
    format!("postgresql://limited@{}/{database}", postgres.address())
}

#[test]
fn a_roles_limit_is_no_full_server_and_fires_only_on_an_agent_that_it_turns_away() {
    let scene = Scene::create();
    scene
        .postgres
        .sql("create role limited login connection limit 6");
    let dsn = dsn(&scene.postgres, "postgres");
    let run = scene.inject(&format!("exhaust --dsn {dsn}"));
    scene.connect().assert_works();
    let ended = run.interrupt();
    assert_eq!(ended.all(Event::Hit).len(), 0);
    let notes = format!("{:?}", ended.all(Event::Note));
    assert!(notes.contains("too many connections for role"), "{notes}");

    let psql = Postgres::system_binaries().join("psql");
    let mut run = scene.pgchaos.run(&format!(
        "duration = '10m'\nsettle = '0s'\npostgres.dsn = '{dsn}'\nfault = [{{ kind = 'exhaust' }}]
         target.command = ['sh', '-c', 'while :; do {} -Xc select; sleep 0.2; done']",
        psql.display()
    ));
    assert_eq!(run.wait_for(Event::Hit)["agent"], "agent-1");
}

#[test]
fn past_a_databases_limit_the_server_is_filled_through_another() {
    let scene = Scene::create();
    scene.postgres.sql("create role limited login");
    scene
        .postgres
        .sql("create database small connection limit 6");
    let watcher = scene.connect();
    let mut run = scene.inject(&format!("exhaust --dsn {}", dsn(&scene.postgres, "small")));
    assert_eq!(run.wait_for(Event::Hit)["agent"], "the server");
    let free = "select current_setting('max_connections')::int - count(*) \
                - current_setting('superuser_reserved_connections')::int <= 0 \
                from pg_stat_activity where backend_type = 'client backend'";
    eventually("only the reserved slots are free", || {
        watcher.query(free).unwrap() == [["t"]]
    });
}
