//! How an agent noticed and came back, as `report.json` tells it.

use serde_json::Value;

use crate::trial::Trial;

fn first_agent(trial: &Trial) -> Value {
    trial.pgchaos.report()["reconnects"]["agents"][0].clone()
}

#[test]
fn silence_is_noticed_by_the_agents_own_timeout() {
    let agent = first_agent(&Trial::mended("leaked-transaction").holds());
    assert_eq!(agent["noticed_by"], "own-timeout");
    assert!(agent["time_to_notice"].as_f64().unwrap() > 0.5);
}

#[test]
fn backoff_is_seen_and_attempts_count_against_their_limit() {
    let edits = [
        (", \"--bug\", \"retry-storm\"", ""),
        ("[queue]", "[expect]\nrecover_within_attempts = 2\n[queue]"),
    ];
    let trial = Trial::run("retry-storm", &edits).finds("slow-recovery");
    let agent = first_agent(&trial);
    assert_eq!(agent["backoff"], "growing");
    assert_eq!(agent["recovered"], true);
    assert_eq!(agent["attempts"], trial.finding()["evidence"]["attempts"]);
}
