//! The property behind every verdict: whatever befalls one source of evidence, a run that failed
//! does not come to hold. `PGCHAOS_EVIDENCE_ROUNDS` tries more points in time.

use pgchaos_tests::Event;
use pgchaos_tests::Pgchaos;
use serde_json::Value;

const SOURCES: [&[Event]; 9] = [
    &[Event::Backends],
    &[Event::Tasks, Event::LiveOwners, Event::ExecutedButPending],
    &[Event::Executions, Event::Executed],
    &[Event::Invariant],
    &[Event::Writes],
    &[Event::AgentEvent, Event::LogMatched, Event::OutputRead],
    &[Event::AgentExited],
    &[Event::Hit],
    &[
        Event::ConnectionOpened,
        Event::ConnectionAnswered,
        Event::ConnectionStruck,
        Event::ConnectionTried,
        Event::ConnectionReleased,
        Event::ConnectionClosed,
        Event::AgentHealth,
    ],
];

#[derive(Clone, Copy, Debug)]
enum Loss {
    Dropped,
    TruncatedAt(f64),
    /// What is late beyond the run's end comes just then, as from a buffer.
    DelayedBy(f64),
}

fn at(record: &Value) -> f64 {
    record["at"].as_f64().unwrap()
}

fn after_loss(history: &[Value], source: &[Event], loss: Loss) -> Vec<Value> {
    let (mut finished, records) = history
        .split_last()
        .map(|(last, rest)| (last.clone(), rest))
        .unwrap();
    // The count of records would give every loss away, and leave the checks untried.
    finished.as_object_mut().unwrap().remove("records").unwrap();
    let mut kept: Vec<Value> = (records.iter().cloned())
        .filter_map(|mut record| {
            match loss {
                _ if !source.iter().any(|name| name.is(&record)) => {}
                Loss::Dropped => return None,
                Loss::TruncatedAt(time) if at(&record) >= time => return None,
                Loss::TruncatedAt(_) => {}
                Loss::DelayedBy(time) => {
                    record["at"] = (at(&record) + time).min(at(&finished)).into()
                }
            }
            Some(record)
        })
        .collect();
    kept.sort_by(|a, b| at(a).total_cmp(&at(b)));
    kept.push(finished);
    kept
}

/// `run` has failed, and has its history in `out`.
pub fn assert_no_loss_makes_it_hold(run: &Pgchaos) {
    let history = run.history();
    let time_of = |name: Event| at(history.iter().find(|it| name.is(it)).unwrap());
    let (armed, end) = (time_of(Event::Armed), time_of(Event::Finished));
    let rounds = std::env::var("PGCHAOS_EVIDENCE_ROUNDS").map_or(1, |it| it.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(7);
    for source in SOURCES {
        let mut losses = vec![Loss::Dropped];
        for _ in 0..rounds {
            losses.push(Loss::TruncatedAt(armed + random.f64() * (end - armed)));
            losses.push(Loss::DelayedBy(random.f64() * (end - armed)));
        }
        for loss in losses {
            let lines: Vec<_> = after_loss(&history, source, loss)
                .iter()
                .map(Value::to_string)
                .collect();
            run.write("damaged/history.jsonl", &lines.join("\n"));
            let ended = run.call("report damaged").finish();
            assert!(
                matches!(ended.status.code(), Some(1 | 4)),
                "{source:?} {loss:?}"
            );
        }
    }
}

#[test]
fn a_history_that_lacks_a_record_says_so() {
    let script = crate::script::Script::create();
    script.run("task 1", crate::script::LOSE_A_COMMIT).exits(0);
    let mut lines: Vec<_> = script
        .pgchaos
        .history()
        .iter()
        .map(Value::to_string)
        .collect();
    lines.retain(|line| !line.contains(r#""event":"attached""#));
    script.pgchaos.write("out/history.jsonl", &lines.join("\n"));
    script
        .pgchaos
        .call("report out")
        .finish()
        .exits(4)
        .says("the history lacks 1 record");
}
