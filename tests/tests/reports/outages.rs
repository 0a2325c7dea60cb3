//! What a report says of an outage: when its storm began, and whether it ended.

use serde_json::{Value, json};

use crate::staged::Staged;

fn blackholed_to_the_end() -> Staged {
    let mut run = Staged::with_faults(&["blackhole"]);
    run.plan["faults"][0]["direction"] = json!("both");
    run.hit(3.0, 0, 0);
    run.roll_back(4.0);
    run
}

fn fate(run: &mut Staged) -> Value {
    let agent = &run.report()["reconnects"]["agents"][0];
    json!([agent["recovered"], agent["noticed_by"]])
}

#[test]
fn an_agent_never_recovered_only_if_the_run_waited_for_it() {
    let (never, unknown) = (json!([false, "never"]), json!([null, "not-watched"]));
    let mut waited = blackholed_to_the_end();
    waited.tell(14.0, "settled", json!({ "recovered": false }));
    assert_eq!(fate(&mut waited), never);

    let mut injection = blackholed_to_the_end();
    injection.is_injection = true;
    assert_eq!(fate(&mut injection), unknown);
    injection.tell(4.0, "agent-exited", json!({ "code": 1, "stopped": false }));
    assert_eq!(fate(&mut injection), never);

    let mut stopped = blackholed_to_the_end();
    stopped.tell(3.9, "interrupted", json!({ "signal": "SIGINT" }));
    stopped.tell(4.0, "settled", json!({ "recovered": false }));
    assert_eq!(fate(&mut stopped), unknown);
    let row = stopped.open().texts("#agents tbody td");
    assert_eq!(row[1..4], ["not watched", "–", "not watched"]);
}

#[test]
fn a_storm_is_dated_from_the_hit_that_began_it() {
    let mut run = Staged::with_faults(&["refuse"]);
    for attempt in 1..200 {
        let at = 2.99 + attempt as f64 / 100.0;
        let opened = json!({ "connection": attempt, "existing": false });
        run.tell(at, "connection-opened", opened);
        run.hit(at + 0.002, 0, attempt);
        let closed = json!({ "connection": attempt });
        run.tell(at + 0.003, "connection-closed", closed);
    }
    run.roll_back(5.0);
    let report = run.report();
    let mut findings = report["findings"].as_array().unwrap().iter();
    let storm = findings.find(|it| it["kind"] == "retry-storm").unwrap();
    let summary = storm["summary"].as_str().unwrap();
    let dates = "from 00:03.002, after the refuse at 00:03.002";
    assert!(summary.contains(dates), "{summary}");
    assert_eq!(storm["at"], storm["hit_at"]);
}
