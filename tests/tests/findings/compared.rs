//! The comparison with runs that had no fault, on a real server. Its logic has unit tests.

use pgchaos_tests::*;
use serde_json::{Value, json};

/// Names that need quoting, a partitioned table, and settings that change how values read.
const SCHEMA: &str = r#"
    create schema "o""dd";
    create type mood as enum ('fine');
    create table "o""dd"."Orders" (id serial primary key, "what is" text, mood mood default 'fine',
        token uuid default gen_random_uuid(), body jsonb, blob bytea, at timestamptz default now());
    create table lines (parent int references "o""dd"."Orders", n int) partition by list (n);
    create table lines_1 partition of lines default;
    create materialized view later as select 1 with no data;
    create table nothing ();
"#;
const ORDER: &str = r#"
    begin;
    insert into "o""dd"."Orders" ("what is", body, blob) values (E'a\tsecret\n',
        json_build_object('n', 1, 'luck', random(), 'by', :'agent'), repeat('x', 99)::bytea);
    insert into lines values (lastval(), 7);
    commit;
"#;

/// Runs `sql` until it succeeds, with `fault` as the keys of a reset.
fn retried(sql: &str, fault: &str, compare: &str) -> (Pgchaos, Ended) {
    let pgchaos = Pgchaos::create();
    let psql = Postgres::system_binaries().join("psql");
    let psql = format!("{} -Xq -v agent=$PGCHAOS_AGENT", psql.display());
    pgchaos.write(
        "agent.sh",
        &format!("{psql} -f work.sql || {psql} -f work.sql"),
    );
    pgchaos.write("schema.sql", SCHEMA);
    pgchaos.write("work.sql", sql);
    pgchaos.write(
        "test.toml",
        &format!(
            "name = 'test'\nduration = '30s'\nbaseline = '0s'
             [postgres]\nsetup = 'schema.sql'
             [target]\ncommand = ['sh', 'agent.sh']
             [[fault]]\nkind = 'reset'\ntimes = 1\n{fault}
             [compare]\n{compare}"
        ),
    );
    let ended = pgchaos.call("run test.toml --out out").finish();
    (pgchaos, ended)
}

fn evidence(pgchaos: &Pgchaos) -> Vec<Value> {
    let findings = pgchaos.report()["findings"].as_array().unwrap().clone();
    findings.iter().map(|it| it["evidence"].clone()).collect()
}

#[test]
fn a_retry_after_a_rollback_skips_a_key_and_holds() {
    let (pgchaos, ended) = retried(ORDER, "when = 'before-commit'", "");
    ended.exits(0);
    let notes = pgchaos.report()["notes"].to_string();
    for noise in [
        "lines.parent: it refers",
        "Orders.body.luck: it differs",
        "Orders.body.by: it names",
    ] {
        assert!(notes.contains(noise), "{notes}");
    }
}

#[test]
fn a_retry_after_a_commit_is_shown_masked_with_the_line_that_accepts_it() {
    let fault = "when = 'after-commit'\nsql = 'insert into lines'";
    let (pgchaos, ended) = retried(ORDER, fault, "");
    (ended.exits(1).says("twice; without faults once")).says(r#"ignore = ["o\"dd.Orders"]"#);
    assert_eq!(pgchaos.findings(), ["duplicate-write"]);
    let lines = json!({
        "table": "lines",
        "count": 1,
        "rows": [{ "row": "n = ?", "found": "twice", "expected": "once" }],
        "ignore": r#"ignore = ["lines"]"#,
    });
    assert_eq!(evidence(&pgchaos)[1], lines);
    assert!(pgchaos.read("out/report.html").contains("<dd>n = ?</dd>"));
    for file in ["history.jsonl", "report.json", "report.html", "junit.xml"] {
        assert!(!pgchaos.read(&format!("out/{file}")).contains("secret"));
    }
    let ignore = r#"ignore = ["o\"dd.Orders", "lines"]"#;
    retried(ORDER, fault, ignore).1.exits(0);
}

#[test]
fn a_migration_that_is_skipped_once_begun_leaves_the_schema_unfinished() {
    let migration = r"
        select to_regclass('begun') is null as is_new \gset
        create index on lines (n);
        \if :is_new
        create table begun (a int);
        alter table begun add constraint positive check (a > 0) not valid;
        alter table begun validate constraint positive;
        alter table begun alter a set not null;
        alter type mood add value 'better';
        create function answer() returns int language sql as 'select 42';
        \endif";
    let fault = "when = 'before-statement'\nsql = 'validate'";
    let (pgchaos, ended) = retried(migration, fault, "");
    ended.exits(1);
    let rows = evidence(&pgchaos).into_iter();
    let rows = rows.flat_map(|it| it["rows"].as_array().unwrap().clone());
    let rows: Vec<_> = rows.map(|it| json!([it["row"], it["found"]])).collect();
    let expected = json!([
        ["index lines.lines_n_idx1", "a copy of another"],
        ["function answer()", "absent"],
        ["column begun.a", "integer"],
        ["constraint begun.positive", "CHECK ((a > ?)) NOT VALID"],
        ["enum mood", "?"],
    ]);
    assert_eq!(json!(rows), expected);
}
