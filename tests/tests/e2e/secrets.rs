//! A password reaches the server and the agents, and nothing that pgchaos writes.

use pgchaos_tests::*;

const PASSWORD: &str = "Xq7hunter2Zp";

#[track_caller]
fn assert_kept(pgchaos: &Pgchaos, ended: &Ended) {
    assert!(!ended.stdout().contains(PASSWORD), "on stdout");
    assert!(!ended.stderr().contains(PASSWORD), "on stderr");
    for file in pgchaos.files_in("out") {
        let text = std::fs::read_to_string(&file).unwrap();
        assert!(!text.contains(PASSWORD), "in {}", file.display());
    }
}

fn write_experiment(pgchaos: &Pgchaos, postgres: &str) {
    let text = format!(
        "name = 'secret'
         duration = '1500ms'
         expect.no_rows = ['select where false']
         target.{}
         {postgres}
         [[fault]]
         kind = 'reset'
         every = '300ms'",
        Worker::as_target("")
    );
    pgchaos.write("secret.toml", &text);
}

#[test]
fn in_a_run_whatever_the_form_of_the_connection_string() {
    let postgres = Postgres::start();
    postgres.sql(&format!("create role guarded login password '{PASSWORD}'"));
    let port = postgres.port;
    for dsn in [
        format!("postgresql://guarded:{PASSWORD}@127.0.0.1:{port}/postgres"),
        format!("postgresql://guarded@127.0.0.1:{port}/postgres?password={PASSWORD}"),
        format!("host=127.0.0.1 port={port} user=guarded dbname=postgres password={PASSWORD}"),
    ] {
        let pgchaos = Pgchaos::create();
        write_experiment(&pgchaos, &format!("postgres.dsn = '{dsn}'"));
        for line in [
            "check secret.toml",
            "run secret.toml --dry-run",
            "run secret.toml --json --out out",
        ] {
            let ended = pgchaos
                .call(line)
                .env("RUST_LOG", "trace")
                .finish()
                .exits(0);
            assert_kept(&pgchaos, &ended);
        }
    }
    assert!(!postgres.log().contains("password authentication failed"));
}

#[test]
fn when_the_server_cannot_be_reached() {
    let pgchaos = Pgchaos::create();
    let dsn = format!(
        "postgresql://app:{PASSWORD}@127.0.0.1:{}/app",
        Postgres::free_port()
    );
    write_experiment(&pgchaos, &format!("postgres.dsn = '{dsn}'"));
    let ended = pgchaos.call("run secret.toml --json --out out").finish();
    assert!(!ended.status.success());
    assert_kept(&pgchaos, &ended);
}

#[test]
fn when_a_mistake_is_on_its_line() {
    let pgchaos = Pgchaos::create();
    let dsn = format!("postgresql://app:{PASSWORD}@127.0.0.1");
    for mistake in [
        format!("postgres.dns = '{dsn}/app'"),
        format!("postgres.dsn = '{dsn}:port/app'"),
        format!("postgres.dsn = '{dsn}/app"),
    ] {
        write_experiment(&pgchaos, &mistake);
        assert_kept(
            &pgchaos,
            &pgchaos.call("check secret.toml").finish().exits(2),
        );
    }
}

#[test]
fn when_the_command_to_type_is_shown() {
    let pgchaos = Pgchaos::create();
    write_experiment(&pgchaos, "");
    let port = Postgres::free_port();
    let line = format!("run secret.toml --dsn postgresql://app:{PASSWORD}@127.0.0.1:{port}/app");
    let ended = pgchaos.call(&line).without_env("PGCHAOS_ENABLED").finish();
    assert_kept(&pgchaos, &ended.exits(2).says("PGCHAOS_ENABLED=true"));
}

#[test]
fn when_it_is_an_argument_of_the_command() {
    let pgchaos = Pgchaos::create();
    let port = Postgres::free_port();
    let dsn = format!("postgresql://app:{PASSWORD}@127.0.0.1:{port}/app");
    let line = format!("inject refuse --port {port} --out out -- true {dsn}");
    assert_kept(&pgchaos, &pgchaos.call(&line).finish().exits(4));
}
