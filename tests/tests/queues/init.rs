//! `pgchaos init`.

use std::os::unix::fs::{MetadataExt, symlink};
use std::process::Command;

use pgchaos_tests::{Pgchaos, Postgres, host, output_of};

use crate::example::Example;

const GRAPHILE_JOBS: &str =
    "_private_jobs (id int, locked_at timestamptz, locked_by text, attempts int, max_attempts int)";

/// The lines of the file that are not comments.
fn settings(pgchaos: &Pgchaos) -> String {
    let text = pgchaos.read("pgchaos.toml");
    let lines = text.lines().filter(|line| !line.starts_with('#'));
    lines.collect::<Vec<_>>().join("\n")
}

#[track_caller]
fn init(postgres: &Postgres, says: &str) -> Pgchaos {
    let pgchaos = Pgchaos::create();
    let call = pgchaos.call(&format!("init --dsn {}", postgres.dsn()));
    call.finish().exits(0).says(says);
    pgchaos.call("check pgchaos.toml").finish().exits(0);
    pgchaos
}

#[test]
fn a_plain_starter_needs_no_root_and_no_gate_and_is_valid() {
    let mut pgchaos = Pgchaos::create();
    let user = host::unprivileged_user().uid.as_raw();
    std::os::unix::fs::chown(pgchaos.folder(), Some(user), None).unwrap();
    let call = pgchaos.call_unprivileged("init");
    call.without_env("PGCHAOS_ENABLED").finish().exits(0);
    pgchaos.call("check pgchaos.toml").finish().exits(0);

    pgchaos.call("init b.toml").under_sudo().finish().exits(0);
    assert_eq!(pgchaos.path("b.toml").metadata().unwrap().uid(), user);
}

#[test]
fn nothing_is_overwritten_and_a_failure_leaves_no_file() {
    let pgchaos = Pgchaos::create();
    pgchaos.write("pgchaos.toml", "mine");
    symlink("new.toml", pgchaos.path("link.toml")).unwrap();
    for line in ["init", "init link.toml"] {
        pgchaos.call(line).finish().exits(2).says("exists already");
    }
    let port = Postgres::free_port();
    let line = format!("init new.toml --dsn postgresql://u:hunter22@127.0.0.1:{port}/d");
    let ended = pgchaos.call(&line).finish().exits(2).says("--dsn");
    assert!(!ended.stderr().contains("hunter22"));
    assert_eq!(pgchaos.read("pgchaos.toml"), "mine");
    assert!(!pgchaos.path("new.toml").exists());
}

#[test]
fn no_password_is_written_and_the_commands_words_stay_whole() {
    let (postgres, pgchaos) = (Postgres::start(), Pgchaos::create());
    let dsn = postgres.dsn().replace('@', ":hunter22@");
    let command = r#"worker -p hunter22 --password swordfish amqp://u:letmein@h 'a "b"
{{ c }}\'"#;
    let call = pgchaos.call(&format!("init --dsn {dsn} -- {command}"));
    let said = call.finish().exits(0).says("PGPASSWORD").stderr();
    let text = pgchaos.read("pgchaos.toml");
    for password in ["hunter22", "swordfish", "letmein"] {
        assert!(!text.contains(password) && !said.contains(password));
    }
    assert!(text.contains(&format!("dsn = \"{}\"", postgres.dsn())));
    assert!(text.contains(r#""a \"b\"\n{{ c }}\\"]"#), "{text}");
}

#[test]
fn the_five_queues_are_recognised_and_none_is_chosen_among_several() {
    let postgres = Postgres::start();
    let queues = [
        "procrastinate",
        "pgqueuer",
        "pg-boss",
        "graphile-worker",
        "dbos",
    ];
    for (installed, queue) in queues.into_iter().enumerate() {
        let example = Example::of(queue);
        let (program, script) = match example.pgchaos.path(".venv/bin/python") {
            python if python.exists() => (python, "prepare.py"),
            _ => (
                host::installed("PGCHAOS_TEST_QUEUES_NODE").join("node"),
                "prepare.js",
            ),
        };
        postgres.sql("drop table if exists effects");
        let mut prepare = Command::new(program);
        prepare.arg(script).current_dir(example.pgchaos.folder());
        output_of(prepare.env("DATABASE_URL", postgres.dsn()));

        let pgchaos = init(&postgres, &format!("found {queue}\n"));
        let preset = format!("preset = \"{queue}\"");
        assert!(pgchaos.read("pgchaos.toml").contains(&preset));
        assert_eq!(settings(&pgchaos).contains("preset ="), installed == 0);
    }
}

#[test]
fn the_file_runs_as_written_on_a_queue_in_another_schema() {
    let (postgres, example) = (Postgres::start(), Example::of("procrastinate"));
    postgres.sql(r#"create schema "My ""jobs""""#);
    let options = r#"-c search_path="My\ ""jobs""""#;
    let mut prepare = Command::new(example.pgchaos.path(".venv/bin/python"));
    prepare
        .arg("prepare.py")
        .current_dir(example.pgchaos.folder());
    output_of(
        prepare
            .env("DATABASE_URL", postgres.dsn())
            .env("PGOPTIONS", options),
    );

    let worker = format!("env 'PGOPTIONS={options}' .venv/bin/python worker.py");
    let call = example.call(&format!("init --dsn {} -- {worker}", postgres.dsn()));
    call.finish().exits(0).says(r#"in the schema My "jobs""#);
    let run = example.call("run pgchaos.toml --seed 7 --duration 3s --out out");
    run.finish().exits(0);
    assert!(example.changes().any(|change| change["state"] == "done"));
}

#[test]
fn a_queue_that_cannot_be_read_gets_a_warning() {
    let (postgres, pgchaos) = (Postgres::start(), Pgchaos::create());
    postgres.sql(&format!(
        "create role guest login; create table {GRAPHILE_JOBS}"
    ));
    let dsn = postgres.dsn().replace("postgres@", "guest@");
    let ended = pgchaos.call(&format!("init --dsn {dsn}")).finish();
    ended.exits(0).says("permission denied");
    assert!(settings(&pgchaos).contains("schema = \"public\""));
}

#[test]
fn an_unknown_queue_is_not_guessed_at_but_its_likely_tables_are_listed() {
    let postgres = Postgres::start();
    postgres.sql(
        "create table job (id int, state text); create table customers (id int, state text);
         create table \"tasks\n[queue]\" (id int, locked_by text)",
    );
    let pgchaos = init(&postgres, "the tasks may be in public.job (id, state)");
    let text = pgchaos.read("pgchaos.toml");
    assert!(text.contains("#   public.tasks [queue] (id, locked_by)"));
    assert!(!text.contains("customers"));
    assert!(!settings(&pgchaos).contains("[queue]"));
}
