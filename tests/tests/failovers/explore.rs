//! `explore --kinds` with the faults on the server.

use pgchaos_tests::explore::Exploration;
use pgchaos_tests::*;

/// It retries all of its work after any failure, though the first half may be committed.
const SCRIPT: &str = r#"
work() { "$1" -Xq -v ON_ERROR_STOP=1 -c "insert into orders values (1)" -c "insert into invoices values (1)"; }
for try in 1 2 3 4 5 6 7 8 9; do work "$1" && exit; sleep 0.5; done; exit 1"#;

#[test]
fn a_retry_of_too_much_is_found_by_each_kind_and_its_repro_fails() {
    let pgchaos = Pgchaos::create();
    pgchaos.write("agent.sh", SCRIPT);
    pgchaos.write(
        "schema.sql",
        "create table orders (n int); create table invoices (n int)",
    );
    let psql = Postgres::system_binaries().join("psql");
    let line = format!(
        "explore --seed 7 --out out --runs 1 --setup schema.sql --kinds serialization-failure,demote,failover -- sh agent.sh {}",
        psql.display()
    );
    pgchaos.call(&line).finish().exits(1);
    let exploration = Exploration { pgchaos };
    let describe = |cell: &serde_json::Value| {
        let [kind, when, statement, verdict] =
            ["kind", "when", "statement", "verdict"].map(|key| cell[key].as_str().unwrap());
        format!(
            "{kind} {when} {} {verdict}",
            statement.split(' ').nth(2).unwrap()
        )
    };
    let mut cells = Vec::from_iter(exploration.all("cells").iter().map(describe));
    cells.sort();
    assert_eq!(
        cells,
        [
            "demote after-commit invoices held",
            "demote after-commit orders failed",
            "failover after-commit invoices failed",
            "failover after-commit orders failed",
            "failover before-statement invoices failed",
            "failover before-statement orders held",
            "serialization-failure before-statement invoices failed",
            "serialization-failure before-statement orders held",
        ]
    );
    assert_eq!(Vec::from_iter(exploration.findings()), ["duplicate-write"]);
    let repros = exploration.repros();
    let repro = repros
        .iter()
        .find(|it| it.contains("serialization"))
        .unwrap();
    exploration
        .repeat(repro, &Pgchaos::create())
        .finish()
        .exits(1);
}
