//! Statements as the map learns them, on a server of the user's own.

use pgchaos_tests::explore::{Exploration, text};
use pgchaos_tests::*;

const SECRET: &str = "hunter2-literal";
/// Its text is the start of the other's, and both are longer than a firing's event holds.
const SHORT: &str = "update \"<b>\" set a = 'hunter2-literal' where b = 1";
const RECOVERY: &str = "delete from \"<b>\" where b = 1";

fn explores_psql(sslmode: &str, flags: &str) {
    let options = PostgresOptions {
        tls: sslmode != "disable",
        ..PostgresOptions::default()
    };
    let postgres = Postgres::start_with(&options);
    postgres.sql("create table precious as select 1");
    let short = SHORT.to_owned() + &" and b is not null".repeat(20);
    let exploration = Exploration::of(
        "settle = '2s'
         [postgres]
         setup = 'drop table if exists \"<b>\"; create table \"<b>\" as select text $$$$ a, 1 b'
         [target]
         command = ['sh', 'agent.sh']",
    );
    let pgchaos = &exploration.pgchaos;
    pgchaos.write("work.sql", &format!("{short} and a = a;\n{short};"));
    pgchaos.write("recover.sql", RECOVERY);
    let psql = Postgres::system_binaries().join("psql");
    let psql = format!("{} -XAq -v ON_ERROR_STOP=1 -f", psql.display());
    let agent = format!("{psql} work.sql || until {psql} recover.sql; do sleep 0.2; done");
    pgchaos.write("agent.sh", &agent);

    let flags = format!("--kinds reset --runs 1 --dsn '{}' {flags}", postgres.dsn());
    let call = exploration.call(&flags).env("PGSSLMODE", sslmode);
    let ended = call.finish().says("one at a time");
    assert!(!ended.stderr().contains(SECRET));

    let statements = exploration.all("statements");
    let texts: Vec<_> = statements.iter().map(|it| text(&it["text"])).collect();
    let masked = short.replace(&format!("'{SECRET}'"), "?").replace('1', "?");
    let longer = format!("{masked} and a = a");
    assert_eq!(texts, [longer, masked, RECOVERY.replace('1', "?")]);
    assert!(statements[1]["after"].is_null() && statements[2]["after"].is_object());

    // A cell that hit the first statement in place of the second would not have heard both.
    let cells = exploration.all("cells");
    let mut aimed = cells.iter().filter(|cell| cell["when"] != "request");
    assert_eq!(aimed.clone().count(), 6);
    assert!(aimed.all(|cell| cell["verdict"] == "held"), "{cells:?}");
    let mut second = cells.iter().filter(|cell| cell["statement"] == *texts[1]);
    let second = second.find(|it| it["when"] == "before-statement").unwrap();
    let log = text(&second["report"]).replace("report.html", "agent-1.log");
    assert!(pgchaos.read(&format!("out/{log}")).contains("work.sql:2:"));

    for file in pgchaos.files_in("out") {
        let stored = std::fs::read_to_string(&file).unwrap();
        assert!(!stored.contains(SECRET), "{}", file.display());
    }
    assert!(!pgchaos.read("out/map.html").contains("<b>&quot;"));
    assert_eq!(postgres.count("precious"), 1);
}

#[test]
fn in_plaintext() {
    explores_psql("disable", "");
}

#[test]
fn under_tls_with_probes_on_the_server() {
    explores_psql("require", "");
}

#[test]
fn under_tls_with_probes_on_the_agent() {
    explores_psql("require", "--probes agent");
}
