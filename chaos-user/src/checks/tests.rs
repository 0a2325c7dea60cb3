use serde_json::{Value, json};

use super::verdict::Judgement;
use super::*;
use crate::experiment::{Draft, Overrides};
use crate::history::{Event, FORMAT, Record, Verdict};

const HEAD: &str = "name = 't'\nduration = '30s'\n[target]\ncommand = ['true']\n";
pub const RESET: &str = "[[fault]]\nkind = 'reset'\n";
const QUEUE: &str = "[queue]\nexecutions = 'select 1'\n";
const LIMIT: &str = "[expect]\nrecover_within = '2s'\n";

pub type Timed = (f64, Event);

/// As a history would store it. It is `agent-1`'s, unless `fields` name another agent.
pub fn event(at: f64, name: &str, mut fields: Value) -> Timed {
    fields["event"] = name.into();
    fields["agent"] = fields["agent"].as_str().unwrap_or("agent-1").into();
    (at, serde_json::from_value(fields).unwrap())
}

/// The state of a run that is armed at once, and whose file ends in `tables`.
pub fn folded(tables: &[&str], events: impl IntoIterator<Item = Timed>) -> RunState {
    let draft = Draft::parse(&(HEAD.to_owned() + &tables.concat()), "t.toml", ".").unwrap();
    let plan = draft.plan(&Overrides::default()).unwrap();
    let record = |(at, event)| {
        let time = String::new();
        Record { event, at, time }
    };
    let started = json!({ "format": FORMAT, "run": "", "version": "", "kernel": "", "seed": 1, "plan": plan });
    let mut run = RunState::begin(&record(event(0.0, "started", started))).unwrap();
    run.take(record((0.0, Event::Armed { took_ms: 1.0 })));
    events.into_iter().for_each(|event| run.take(record(event)));
    run
}

pub fn judged(tables: &[&str], events: impl IntoIterator<Item = Timed>) -> Judgement {
    judge(&folded(tables, events))
}

pub fn hit_with(at: f64, mut fields: Value) -> Timed {
    (fields["fault"], fields["kind"], fields["firing"]) = (0.into(), "".into(), 1.into());
    event(at, "hit", fields)
}

pub fn hit(at: f64) -> Timed {
    hit_with(at, json!({ "connection": 1 }))
}

pub fn back(at: f64) -> Timed {
    event(at, "agent-health", json!({ "state": "healthy" }))
}

pub fn lifted(at: f64) -> Timed {
    (at, Event::FaultEnded { fault: 0 })
}

pub fn exited(at: f64, agent: &str, code: i32) -> Timed {
    let fields = json!({ "agent": agent, "code": code, "stopped": false });
    event(at, "agent-exited", fields)
}

fn executions(phase: &str, total: u64, repeated: &[(&str, u64)]) -> Timed {
    let fields = json!({ "phase": phase, "total": total, "repeated": repeated });
    event(9.0, "executions", fields)
}

fn ran_twice() -> Timed {
    executions("after", 2, &[("7", 2)])
}

#[test]
fn a_fault_that_never_fired_is_no_pass_and_no_failure() {
    assert_eq!(judged(&[RESET], [hit(1.0), back(2.0)]).exit, 0);
    assert_eq!(judged(&[RESET], []).exit, 4);
    assert_eq!(judged(&[RESET, RESET], [hit(1.0), back(2.0)]).exit, 4);
    assert_eq!(judged(&[RESET, QUEUE], [ran_twice()]).exit, 4);
}

#[test]
fn a_run_holds_only_if_something_judged_the_work() {
    let silent = judged(&[RESET], [hit(1.0)]);
    assert_eq!(silent.verdict, Verdict::Inconclusive);
    assert!(silent.doubts[0].starts_with("nothing judged the work: agent-1 sent nothing"));
    let worked = |total| judged(&[RESET, QUEUE], [hit(1.0), executions("after", total, &[])]);
    assert_eq!([worked(1).exit, worked(0).exit], [0, 4]);
}

#[test]
fn only_this_runs_duplicates_count() {
    let before = executions("before", 4, &[("1", 2), ("2", 2)]);
    let after = executions("after", 9, &[("1", 2), ("2", 3), ("3", 2)]);
    assert_eq!(
        judged(&[RESET, QUEUE], [before, hit(1.0), after]).findings[0].summary,
        "2 tasks ran more than once: 2, 3; task 2 ran 3 times, after the reset at 00:01.000 hit agent-1"
    );
}

#[test]
fn at_least_once_delivery_allows_duplicates() {
    let tables = [RESET, QUEUE, "delivery = 'at-least-once'"];
    let judgement = judged(&tables, [hit(1.0), ran_twice()]);
    assert_eq!(judgement.verdict, Verdict::Held);
}

#[test]
fn a_failure_outranks_an_abort_which_outranks_a_finding_which_outranks_a_doubt() {
    let mut events = vec![hit(1.0)];
    let mut exit_with = |event| {
        events.push((9.0, event));
        judged(&[RESET, QUEUE], events.clone()).exit
    };
    assert_eq!(exit_with(Event::Doubt { text: "d".into() }), 4);
    assert_eq!(exit_with(ran_twice().1), 1);
    assert_eq!(exit_with(Event::Aborted { reason: "a".into() }), 3);
    assert_eq!(exit_with(Event::Failure { text: "f".into() }), 5);
}

#[test]
fn recovery_is_timed_from_when_the_fault_lets_go() {
    let down = event(1.0, "agent-health", json!({ "state": "unhealthy" }));
    let events = [down, hit(1.0), lifted(6.0), back(7.0)];
    let under = |fault| judged(&[fault, LIMIT], events.clone());
    let blackhole = "[[fault]]\nkind = 'blackhole'\n";
    assert_eq!(under(blackhole).verdict, Verdict::Held);
    assert_eq!(under(RESET).findings[0].kind, "slow-recovery");
}

#[test]
fn a_health_check_that_is_slow_to_pass_again_or_never_does_is_not_held() {
    let answer = |at, ok| event(at, "swarm-health", json!({ "healthy": ok, "detail": "" }));
    let settled = (9.0, Event::Settled { recovered: false });
    let (start, end) = (
        [hit(1.0), answer(1.5, false)],
        [settled, answer(9.5, false)],
    );
    let verdict = |limit, later: &[Timed]| {
        let tables = [RESET, "[health]\ncommand = ['true']\n", limit];
        judged(&tables, [&start, later, &end].concat()).verdict
    };
    assert_eq!(verdict(LIMIT, &[answer(3.9, true)]), Verdict::Held);
    assert_eq!(verdict(LIMIT, &[answer(4.1, true)]), Verdict::Failed);
    assert_eq!(verdict(LIMIT, &[]), Verdict::Failed);
    assert_eq!(verdict("", &[answer(8.0, true)]), Verdict::Held);
    assert_eq!(verdict("", &[]), Verdict::Inconclusive);
    let done = [back(1.55), exited(1.6, "agent-1", 0)];
    assert_eq!(verdict(LIMIT, &done), Verdict::Held);
}

#[test]
fn an_exit_that_pgchaos_caused_is_no_crash() {
    let exit = |ours| {
        event(
            2.0,
            "agent-exited",
            json!({ "signal": 15, "stopped": ours }),
        )
    };
    let stopped = judged(&[RESET], [hit(1.0), back(1.5), exit(true)]);
    assert_eq!(stopped.verdict, Verdict::Held);
    let crashed = judged(&[RESET], [hit(1.0), exit(false)]);
    assert_eq!(crashed.findings[0].kind, "crashed-agent");
}
