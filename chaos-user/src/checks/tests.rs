use super::verdict::Judgement;
use super::*;
use crate::experiment::{Draft, Overrides};
use crate::history::{Event, FORMAT, HealthState, Phase, Record, Repeated, Verdict};

const HEAD: &str = "name = 't'\nduration = '30s'\n[target]\ncommand = ['true']\n";
const RESET: &str = "[[fault]]\nkind = 'reset'\n";
const QUEUE: &str = "[queue]\nexecutions = 'select 1'\n";

pub fn judged(tables: &[&str], events: Vec<(f64, Event)>) -> Judgement {
    let text = [&[HEAD], tables].concat().concat();
    let plan = Draft::parse(&text, "t.toml", ".")
        .unwrap()
        .plan(&Overrides::default())
        .unwrap();
    let record = |(at, event)| Record {
        event,
        at,
        time: String::new(),
    };
    let (run, version, kernel) = Default::default();
    let started = Event::Started {
        format: FORMAT,
        revision: 0,
        run,
        version,
        kernel,
        seed: 1,
        plan: Box::new(plan),
        injection: false,
    };
    let mut run = RunState::begin(&record((0.0, started))).unwrap();
    run.take(record((0.0, Event::Armed { took_ms: 1.0 })));
    events
        .into_iter()
        .map(record)
        .for_each(|record| run.take(record));
    judge(&run)
}

fn hit(at: f64) -> (f64, Event) {
    let address = "127.0.0.1:1".parse().ok();
    let (kind, agent) = ("reset".into(), "agent-1".into());
    (
        at,
        Event::Hit {
            outside: false,
            pids: Vec::new(),
            service: crate::experiment::database(),
            fault: 0,
            kind,
            firing: 1,
            agent,
            connection: Some(1),
            client: address,
            server: address,
            statement: None,
            outcome: None,
            commit: None,
        },
    )
}

fn health(at: f64, state: HealthState) -> (f64, Event) {
    (
        at,
        Event::AgentHealth {
            agent: "agent-1".into(),
            state,
        },
    )
}

fn executions(phase: Phase, total: u64, repeated: &[(&str, u64)]) -> (f64, Event) {
    let repeated = repeated.iter().map(|&(task, executions)| Repeated {
        task: task.into(),
        executions,
    });
    (
        9.0,
        Event::Executions {
            phase,
            total,
            repeated: repeated.collect(),
            nulls: 0,
            column: None,
        },
    )
}

#[test]
fn a_fault_that_never_fired_is_no_pass_and_no_failure() {
    let recovery = || vec![hit(1.0), health(2.0, HealthState::Healthy)];
    assert_eq!(judged(&[RESET], recovery()).exit, 0);
    assert_eq!(judged(&[RESET], vec![]).exit, 4);
    assert_eq!(judged(&[RESET, RESET], recovery()).exit, 4);
    assert_eq!(
        judged(
            &[RESET, QUEUE],
            vec![executions(Phase::After, 2, &[("7", 2)])]
        )
        .exit,
        4
    );
}

#[test]
fn a_run_holds_only_if_something_judged_the_work() {
    let silent = judged(&[RESET], vec![hit(1.0)]);
    assert_eq!(silent.verdict, Verdict::Inconclusive);
    assert!(silent.doubts[0].starts_with("nothing judged the work: agent-1 sent nothing"));
    let worked = |total| {
        judged(
            &[RESET, QUEUE],
            vec![hit(1.0), executions(Phase::After, total, &[])],
        )
    };
    assert_eq!([worked(1).exit, worked(0).exit], [0, 4]);
}

#[test]
fn only_this_runs_duplicates_count() {
    let before = executions(Phase::Before, 4, &[("1", 2), ("2", 2)]);
    let after = executions(Phase::After, 9, &[("1", 2), ("2", 3), ("3", 2)]);
    let judgement = judged(&[RESET, QUEUE], vec![before, hit(1.0), after]);
    assert_eq!(
        judgement.findings[0].summary,
        "2 tasks ran more than once: 2, 3; task 2 ran 3 times, after the reset at 00:01.000 hit agent-1"
    );
}

#[test]
fn at_least_once_delivery_allows_duplicates() {
    let events = vec![hit(1.0), executions(Phase::After, 2, &[("7", 2)])];
    assert_eq!(
        judged(&[RESET, QUEUE, "delivery = 'at-least-once'"], events).verdict,
        Verdict::Held
    );
}

#[test]
fn a_failure_outranks_an_abort_which_outranks_a_finding_which_outranks_a_doubt() {
    let mut events = vec![hit(1.0)];
    let mut exit_with = |event| {
        events.push((9.0, event));
        judged(&[RESET, QUEUE], events.clone()).exit
    };
    assert_eq!(exit_with(Event::Doubt { text: "d".into() }), 4);
    assert_eq!(exit_with(executions(Phase::After, 2, &[("7", 2)]).1), 1);
    assert_eq!(exit_with(Event::Aborted { reason: "a".into() }), 3);
    assert_eq!(exit_with(Event::Failure { text: "f".into() }), 5);
}

#[test]
fn recovery_is_timed_from_when_the_fault_lets_go() {
    let limit = "[expect]\nrecover_within = '2s'\n";
    let events = vec![
        health(1.0, HealthState::Unhealthy),
        hit(1.0),
        (6.0, Event::FaultEnded { fault: 0 }),
        health(7.0, HealthState::Healthy),
    ];
    assert_eq!(
        judged(&["[[fault]]\nkind = 'blackhole'\n", limit], events.clone()).verdict,
        Verdict::Held
    );
    assert_eq!(
        judged(&[RESET, limit], events).findings[0].kind,
        "slow-recovery"
    );
}

#[test]
fn a_health_check_that_is_slow_to_pass_again_or_never_does_is_not_held() {
    let (probe, limit) = (
        "[health]\ncommand = ['true']\n",
        "[expect]\nrecover_within = '2s'\n",
    );
    let answer = |at, healthy| {
        (
            at,
            Event::SwarmHealth {
                healthy,
                detail: String::new(),
            },
        )
    };
    let verdict = |limit, later: &[(f64, Event)]| {
        let settled = [
            (9.0, Event::Settled { recovered: false }),
            answer(9.5, false),
        ];
        let events = [&[hit(1.0), answer(1.5, false)], later, &settled].concat();
        judged(&[RESET, probe, limit], events).verdict
    };
    assert_eq!(verdict(limit, &[answer(3.9, true)]), Verdict::Held);
    assert_eq!(verdict(limit, &[answer(4.1, true)]), Verdict::Failed);
    assert_eq!(verdict(limit, &[]), Verdict::Failed);
    assert_eq!(verdict("", &[answer(8.0, true)]), Verdict::Held);
    assert_eq!(verdict("", &[]), Verdict::Inconclusive);

    let done = Event::AgentExited {
        agent: "agent-1".into(),
        code: Some(0),
        signal: None,
        stopped: false,
        killed: false,
        detached: false,
    };
    assert_eq!(
        verdict(limit, &[health(1.55, HealthState::Healthy), (1.6, done)]),
        Verdict::Held
    );
}

#[test]
fn an_exit_that_pgchaos_caused_is_no_crash() {
    let exit = |stopped| {
        (
            2.0,
            Event::AgentExited {
                agent: "agent-1".into(),
                code: None,
                signal: Some(15),
                stopped,
                killed: false,
                detached: false,
            },
        )
    };
    assert_eq!(
        judged(
            &[RESET],
            vec![hit(1.0), health(1.5, HealthState::Healthy), exit(true)]
        )
        .verdict,
        Verdict::Held
    );
    assert_eq!(
        judged(&[RESET], vec![hit(1.0), exit(false)]).findings[0].kind,
        "crashed-agent"
    );
}
