//! A worker with a long start-up: its work is still found, or the map says why not.

use pgchaos_tests::explore::{Exploration, text};
use pgchaos_tests::*;

const FLAGS: &str = "--kinds reset --runs 1";

/// It inserts again when it loses the reply. At its first start it pauses before it begins.
fn worker_after(start_up: &str, pause: f64) -> Exploration {
    let exploration = Exploration::of(
        "[postgres]
         setup = 'create table effects (task_id int)'
         [target]
         command = ['sh', 'agent.sh']
         [queue]
         executions = 'select task_id from effects'",
    );
    let psql = Postgres::system_binaries().join("psql");
    let psql = format!("{} -XAq -v ON_ERROR_STOP=1", psql.display());
    let agent = format!(
        "until {psql} -f start.sql >/dev/null 2>&1; do sleep 0.2; done
         [ -e warm ] || {{ sleep {pause}; touch warm; }}
         for task in $(seq 300); do
             until {psql} -c \"insert into effects values ($task)\"; do sleep 0.2; done
             sleep 0.2
         done"
    );
    exploration.pgchaos.write("agent.sh", &agent);
    let start_up = format!("set client_min_messages = warning;\n{start_up}");
    exploration.pgchaos.write("start.sql", &start_up);
    exploration
}

/// Fifty go in one request, so that no host is too busy to copy them all.
fn drops(count: usize) -> String {
    let end = |number| if number % 50 == 49 { ";" } else { "\\;" };
    let drop = |number| format!("drop table if exists old_{number}{}\n", end(number));
    (0..count).map(drop).collect()
}

#[test]
fn the_work_after_a_thousand_start_up_statements_and_a_pause_is_explored() {
    let exploration = worker_after(&drops(1100), 3.5);
    exploration.call(FLAGS).finish().exits(1);
    assert!(exploration.findings().contains("duplicate-execution"));
    let work = exploration.all("statements").pop().unwrap();
    assert_eq!(work["text"], "insert into effects values (?)");
    assert!(work["after"].is_null(), "the recording missed it");
}

#[test]
fn a_limit_that_is_reached_is_a_doubt_and_outlasts_a_resume() {
    let too_long = format!("select '{}';\n", "x".repeat(1 << 20));
    let exploration = worker_after(&(too_long + &drops(10_000)), 0.0);
    for flags in [FLAGS, "--resume"] {
        exploration.call(flags).finish().exits(4);
        let doubts: Vec<_> = exploration.all("doubts").iter().map(text).collect();
        let doubts = doubts.concat();
        assert!(doubts.contains("than a run keeps (10000"), "{doubts}");
        assert!(doubts.contains("could not read 1 request"), "{doubts}");
    }
}
