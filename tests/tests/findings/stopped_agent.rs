//! One answer after a hit does not show that an agent works on.

use crate::script::*;

/// Only one of two copies is hit. `poll` keeps one connection, as does `listen`, which stays silent.
const WORKER: &str = "
    poll() { printf '%s\\n' 'select 1 \\watch 0.2' | psql -q > /dev/null; }
    listen() { { echo 'listen jobs;'; sleep 60; } | psql -q; }
    if psql -qc 'insert into effects (task_id) values (1)'; then $unharmed; else $after_the_hit; fi";

fn run(after_the_hit: &str, unharmed: &str) -> Script {
    let script = Script::create();
    script.run(
        &format!("after_the_hit={after_the_hit} unharmed={unharmed}{WORKER}"),
        &format!(
            "target.count = 2\nend_early = true\nsettle = '5s'\nexpect.hung_after = '3s'\n{LOSE_A_COMMIT}"
        ),
    );
    script
}

#[test]
fn a_worker_that_falls_silent_while_its_copy_polls_is_hung() {
    let script = run("listen", "poll");
    assert_eq!(script.pgchaos.findings(), ["hung-agent"]);
    assert!(script.summary().contains("left the work to the others"));
}

#[test]
fn workers_that_both_poll_or_both_listen_hold() {
    for work in ["poll", "listen"] {
        let report = run(work, work).pgchaos.report();
        assert_eq!(report["verdict"], "held", "{report:#}");
    }
}
