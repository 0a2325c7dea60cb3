//! `explore -- COMMAND`: scripts and workers, judged by their own runs without faults.

use pgchaos_tests::explore::{Exploration, text};
use pgchaos_tests::*;
use serde_json::{Value, json};

/// Each step and the record that it is done are two transactions.
const MIGRATION: &str = r#"
q 'create table if not exists done (name text primary key)' || exit
for step in a b; do
  known=$(q "select 1 from done where name = '$step'") || exit
  [ "$known" ] && continue
  q "create table $step (v int); insert into $step values (1)" || exit
  q "insert into done values ('$step')" || exit
done"#;

/// A folder with `agent.sh`, in which `q` sends one request on a connection of its own.
fn script(body: &str) -> Exploration {
    let pgchaos = Pgchaos::create();
    let psql = Postgres::system_binaries().join("psql");
    let q = format!(r#"q() {{ {} -XAqt -c "$1"; }}"#, psql.display());
    pgchaos.write("q.sh", &q);
    pgchaos.write("agent.sh", &format!(". ./q.sh\n{body}\n"));
    pgchaos.write(
        "schema.sql",
        "create table orders (id serial, item text, at timestamptz default now())",
    );
    Exploration { pgchaos }
}

fn explore(exploration: &Exploration, flags: &str) -> Invocation {
    let line = format!("explore --seed 7 --out out --runs 1 {flags} -- sh agent.sh");
    exploration.pgchaos.call(&line)
}

fn failed(exploration: &Exploration) -> Vec<Value> {
    let cells = exploration.all("cells").into_iter();
    let failed = cells.filter(|cell| cell["verdict"] != "held");
    let mut failed: Vec<_> = failed
        .map(|it| json!([it["when"], it["occurrence"], it["findings"][0]["kind"]]))
        .collect();
    failed.sort_by_key(Value::to_string);
    failed
}

#[test]
fn a_migration_that_cannot_resume_is_found_at_each_occurrence_and_its_repro_fails_elsewhere() {
    let exploration = script(MIGRATION);
    explore(
        &exploration,
        "--only 'INSERT INTO done' --only 'insert into b'",
    )
    .finish()
    .exits(1)
    .says("It is a script")
    .says("It is repeatable")
    .says(r#"relation "b" already exists"#);
    let expected = [
        json!(["after-commit", 1, "cannot-resume"]),
        json!(["before-statement", 1, "cannot-resume"]),
        json!(["before-statement", 2, "cannot-resume"]),
    ];
    assert_eq!(failed(&exploration), expected);
    let statements = exploration.all("statements");
    let record = statements
        .iter()
        .find(|it| text(&it["text"]).starts_with("insert into done"));
    assert_eq!(
        record.map(|it| (&it["runs"], &it["tried"])),
        Some((&json!(2), &json!(2)))
    );

    let elsewhere = Pgchaos::create();
    let repro = text(&exploration.all("causes")[0]["repro"]);
    exploration.repeat(&repro, &elsewhere).finish().exits(1);
    assert_eq!(elsewhere.findings(), ["cannot-resume"]);
}

#[test]
fn a_childs_retry_writes_twice_and_the_users_check_sees_it_too() {
    let exploration =
        script(r#"(sleep 0.3; until q "insert into orders (item) values ('tea')"; do :; done) &"#);
    let check = r#". ./q.sh; n=$(q 'select count(*) from orders'); echo "$n orders"; [ "$n" = 1 ]"#;
    exploration.pgchaos.write("check.sh", check);
    let ended = explore(&exploration, "--setup schema.sql --check 'sh check.sh'").finish();
    ended
        .exits(1)
        .says("It is not repeatable")
        .says(r#"ignore = ["orders"]"#)
        .says("2 orders");
    assert_eq!(failed(&exploration).len(), 1);
    let causes = exploration.all("causes");
    let kinds: Vec<_> = causes.iter().map(|it| text(&it["finding"])).collect();
    assert_eq!(kinds, ["duplicate-write", "broken-invariant"]);
}

#[test]
fn a_script_that_is_not_repeatable_may_stop_short_but_only_loudly() {
    let insert = r#"q "insert into orders (item) values ('tea')""#;
    let loud = script(insert);
    explore(&loud, "--setup schema.sql").finish().exits(0);
    for cell in loud.all("cells") {
        let history = text(&cell["report"]).replace("report.html", "history.jsonl");
        assert!(
            !loud
                .pgchaos
                .read(&format!("out/{history}"))
                .contains("running-again")
        );
    }
    let quiet = script(&format!("{insert} || echo oops"));
    explore(&quiet, "--setup schema.sql").finish().exits(1);
    assert_eq!(
        failed(&quiet),
        [json!(["before-statement", 1, "missing-write"])]
    );
}

#[test]
fn a_worker_is_restarted_when_it_fails_and_judged_once_its_data_is_at_rest() {
    let exploration = script(
        r#"while :; do
          id=$(q 'select min(id) from jobs having count(*) > 0') || exit
          [ "$id" ] || { sleep 0.2; continue; }
          q "insert into effects values ($id)" && q "delete from jobs where id = $id" || exit
        done"#,
    );
    let schema =
        "create table jobs as select generate_series(1, 3) id; create table effects (job int)";
    exploration.pgchaos.write("schema.sql", schema);
    let flags = "--setup schema.sql --kinds reset --only 'insert into' --settle 1s --rest-after 1s";
    explore(&exploration, flags)
        .finish()
        .exits(1)
        .says("It is a worker");
    let twice = |occurrence| json!(["after-commit", occurrence, "duplicate-write"]);
    assert_eq!(failed(&exploration), [twice(1), twice(2)]);
    assert_eq!(exploration.all("cells").len(), 4);
}

#[test]
fn what_cannot_be_a_reference_is_inconclusive_and_says_why() {
    for (body, why) in [
        (
            "while q \"insert into orders default values\"; do sleep 0.1; done",
            "orders kept changing",
        ),
        (
            "q 'select 1'; echo 'Error: no key'; exit 3",
            "exited with status 3 (`Error: no key`)",
        ),
        (
            "PGPORT=1 q 'select 1' || true",
            "the agents tried 127.0.0.1:1, and no agent connected to the disposable server",
        ),
        (
            "q 'insert into orders default values'; q 'create database own'; PGDATABASE=own q 'create table t ()'",
            "wrote in the database `own`",
        ),
    ] {
        let exploration = script(body);
        explore(&exploration, "--setup schema.sql --duration 1s")
            .finish()
            .exits(4)
            .says(why);
        assert_eq!(exploration.all("cells").len(), 0);
    }
    Pgchaos::create()
        .call("explore")
        .finish()
        .exits(2)
        .says("nothing to explore");
}

#[test]
fn the_users_own_database_is_reset_only_by_their_setup() {
    let postgres = Postgres::start();
    postgres.sql("create table precious as select 1");
    let exploration = script(r#"q "insert into t values (1)" || q "insert into t values (1)""#);
    let dsn = format!("--dsn '{}'", postgres.dsn());
    explore(&exploration, &dsn)
        .finish()
        .exits(2)
        .says("never resets your database unasked");

    exploration.pgchaos.write(
        "schema.sql",
        "drop table if exists t; create table t (v int)",
    );
    explore(&exploration, &format!("{dsn} --setup schema.sql"))
        .finish()
        .exits(1);
    assert_eq!(
        failed(&exploration),
        [json!(["after-commit", 1, "duplicate-write"])]
    );
    assert_eq!(postgres.count("precious"), 1);
}

#[test]
fn a_program_that_reaches_another_host_is_run_only_once_unless_that_is_allowed() {
    let (here, there) = (Namespace::create(), Namespace::create());
    here.plug_into(&there, 7);
    let exploration = script(
        r#"echo >> runs; PGHOST=10.0.7.1 PGPORT=81 q 'select 1'; q "insert into orders (item) values ('tea')""#,
    );
    for (flag, exit, runs) in [("", 2, 1), ("--allow-other-hosts", 0, 7)] {
        let mut call = explore(&exploration, &format!("--setup schema.sql {flag}"));
        call.command.in_namespace(&here);
        call.finish()
            .exits(exit)
            .says("10.0.7.1")
            .says("at least 5 times more");
        assert_eq!(exploration.pgchaos.read("runs").lines().count(), runs);
    }
}
