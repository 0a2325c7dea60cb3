//! Histories that are hard to stage for real: near misses, poolers, a full server.

use serde_json::{Value, json};

use super::tests::{RESET, Timed, back, event, exited, hit, hit_with, judged, lifted};
use super::verdict::Judgement;

const ORPHAN: &str = "[[fault]]\nkind = 'orphan'\n";
const TASKS: &str = "[queue]\ntasks = 'select 1'\n";

/// `agent-1` opens connection 1 from port 4000, and a fault cuts it at 1 s. Then come `events`.
fn after_a_cut(tables: &[&str], events: impl IntoIterator<Item = Timed>) -> Judgement {
    let fields = json!({
        "connection": 1, "client": "10.0.0.1:4000", "server": "10.0.0.2:5432",
        "existing": true, "busy": true, "awaiting": true,
    });
    let on = |at, what| event(at, &format!("connection-{what}"), fields.clone());
    let mut all = vec![on(0.1, "opened"), on(1.0, "struck"), hit(1.0)];
    all.extend([on(1.0, "closed"), on(1.0, "released")]);
    all.extend(events);
    all.sort_by(|a, b| a.0.total_cmp(&b.0));
    judged(tables, all)
}

fn kinds(judgement: &Judgement) -> Vec<&str> {
    judgement.findings.iter().map(|it| it.kind).collect()
}

fn sample(at: f64, finished: u64, changes: Value) -> Timed {
    let counts = json!({ "pending": 0, "running": 1, "done": 0, "failed": 0 });
    let fields = json!({ "counts": counts, "finished": finished, "changes": changes });
    event(at, "tasks", fields)
}

fn claim(at: f64, owner: &str) -> Timed {
    let change = json!({ "task": "7", "state": "running", "owner": owner });
    sample(at, 0, json!([change]))
}

fn said(at: f64, name: &str) -> Timed {
    event(at, "agent-event", json!({ "name": name, "task_id": "7" }))
}

/// A backend that fell idle at the cut with a lock, as seen at `at`.
fn holder(at: f64, port: u16) -> Timed {
    let backend = json!({
        "pid": 99, "client": format!("10.0.0.9:{port}"), "application": "", "state": "idle", "age": 60.0 + at,
        "state_age": at - 1.0, "statement": "", "locks": ["advisory lock 1"], "blocks": 0,
    });
    let fields = json!({ "connections": 5, "slots": 97, "holders": [backend] });
    event(at, "backends", fields)
}

fn no_holder(at: f64, connections: u32) -> Timed {
    let fields = json!({ "connections": connections, "slots": 97, "holders": [] });
    event(at, "backends", fields)
}

#[test]
fn a_task_is_stuck_only_if_something_shows_that_it_is_not_just_long() {
    let judge = |finished, more: &[Timed]| {
        let events = [claim(0.9, "agent-1"), sample(20.0, finished, json!([]))];
        after_a_cut(&[RESET, TASKS], [&events, more].concat())
    };
    assert_eq!(kinds(&judge(500, &[])), ["stuck-task"]);
    assert_eq!(kinds(&judge(0, &[])), [""; 0]);
    assert_eq!(kinds(&judge(500, &[said(0.8, "task_started")])), [""; 0]);
    assert_eq!(
        kinds(&judge(0, &[exited(1.5, "agent-1", 0)])),
        ["stuck-task"]
    );
}

#[test]
fn a_task_stays_stuck_when_its_owner_is_blanked() {
    let blanked = sample(4.0, 0, json!([{ "task": "7", "state": "running" }]));
    let mut events = vec![claim(0.9, "w1"), blanked];
    events.extend([2.0, 3.0, 20.0].map(|at| sample(at, 5, json!([]))));
    assert_eq!(kinds(&after_a_cut(&[RESET, TASKS], events)), ["stuck-task"]);
}

#[test]
fn a_task_that_took_effect_and_is_pending_again_is_a_doubt_unless_it_was_so_before() {
    let pending = |at| event(at, "executed-but-pending", json!({ "tasks": ["7"] }));
    let finished = sample(3.0, 5, json!([]));
    let worked = [back(1.1), finished, said(3.0, "task_executed")];
    let exit = |events: &[Timed]| after_a_cut(&[RESET, TASKS], [&worked, events].concat()).exit;
    assert_eq!(exit(&[pending(2.0)]), 4);
    assert_eq!(exit(&[pending(0.5), pending(2.0)]), 0);
}

#[test]
fn a_second_claim_is_not_a_second_execution() {
    let judgement = after_a_cut(&[RESET, TASKS], [claim(0.9, "a"), claim(3.0, "b")]);
    assert_eq!(kinds(&judgement), [""; 0]);
    assert!(judgement.notes[0].starts_with("claimed again: task 7."));

    let twice = |name| after_a_cut(&[RESET], [said(0.9, name), said(2.0, name)]);
    assert_eq!(kinds(&twice("task_started")), [""; 0]);
    assert_eq!(
        twice("task_executed").findings[0].summary,
        "task 7 ran twice, because the reset at 00:01.000 hit agent-1"
    );
}

#[test]
fn an_orphan_is_tied_by_port_under_nat_and_by_time_behind_a_pooler() {
    let tied_by = |port| {
        let held = [holder(1.2, port), holder(4.9, port)];
        let judgement = after_a_cut(&[ORPHAN], [held, [lifted(5.0), no_holder(5.1, 4)]].concat());
        assert_eq!(kinds(&judgement), ["orphaned-lock"]);
        judgement.findings[0].evidence["backends"][0]["tied_by"].clone()
    };
    assert_eq!(tied_by(4000), "client port");
    assert_eq!(tied_by(6000), "the time at which it fell idle");
    let strangers = [back(1.1), holder(1.2, 6000), lifted(5.0), holder(9.0, 6000)];
    assert_eq!(after_a_cut(&[ORPHAN], strangers).exit, 0);
}

#[test]
fn a_lock_that_the_server_frees_is_judged_by_its_limit() {
    let exit = |limit: &str, freed: f64| {
        let mut events = vec![back(1.1), holder(3.9, 4000), lifted(5.0)];
        events.push(no_holder(freed, 4));
        after_a_cut(&[ORPHAN, "[expect]\n", limit], events).exit
    };
    assert_eq!(exit("", 4.1), 0);
    assert_eq!(exit("locks_freed_within = '2s'", 4.1), 1);
    assert_eq!(exit("locks_freed_within = '9s'", 4.1), 0);
    assert_eq!(exit("locks_freed_within = '9s'", 5.1), 4);
}

#[test]
fn an_orphan_too_brief_to_be_sampled_passes_no_limit() {
    let exit = |lift| {
        let events = [back(1.1), lifted(lift), no_holder(lift, 4)];
        after_a_cut(&[ORPHAN, "[expect]\nlocks_freed_within = '1s'"], events).exit
    };
    assert_eq!([exit(1.2), exit(5.0)], [4, 0]);
}

#[test]
fn a_server_that_stays_full_is_exhausted() {
    let full_until = |at| after_a_cut(&[ORPHAN], [no_holder(2.0, 97), no_holder(at, 9)]);
    assert_eq!(kinds(&full_until(2.5)), [""; 0]);
    assert_eq!(kinds(&full_until(6.0)), ["pool-exhaustion"]);
}

#[test]
fn a_line_counts_if_a_command_was_under_way_though_its_hit_came_later() {
    let tables = [
        "[[fault]]\nkind = 'command'\nrun = 'true'\n",
        "[expect]\nno_logs = 'panic'\n",
    ];
    let printed_at = |at| {
        let started = event(1.0, "fault-started", json!({ "fault": 0 }));
        let line = event(
            at,
            "log-matched",
            json!({ "pattern": "panic", "line": "panic" }),
        );
        let hit = hit_with(3.0, json!({ "agent": "the host", "outside": true }));
        let mut events = [started, line, hit];
        events.sort_by(|a, b| a.0.total_cmp(&b.0));
        judged(&tables, events)
    };
    assert_eq!(kinds(&printed_at(0.5)), [""; 0]);
    let judgement = printed_at(1.5);
    assert_eq!(kinds(&judgement), ["log-pattern"]);
    assert_eq!(judgement.findings[0].hit_at, Some(3.0));
}

#[test]
fn an_exit_is_the_faults_doing_only_if_nothing_else_explains_it() {
    let exit = |at, agent| exited(at, agent, 1);
    let second = json!({ "connection": 2, "existing": false });
    let on = |at, what| event(at, &format!("connection-{what}"), second.clone());
    let reconnects = [on(1.1, "opened"), on(1.2, "answered"), back(1.2)];
    let judge = |more: &[Timed]| after_a_cut(&[RESET], [&reconnects, more].concat());
    assert_eq!(kinds(&judge(&[exit(1.5, "agent-1")])), ["crashed-agent"]);
    let slow_to_go = [on(1.5, "closed"), exit(6.0, "agent-1")];
    assert_eq!(kinds(&judge(&slow_to_go)), ["crashed-agent"]);
    assert_eq!(judge(&[exit(4.0, "agent-1")]).exit, 4);
    let third = json!({ "connection": 3, "existing": true });
    let pooled = [event(0.2, "connection-opened", third), exit(4.0, "agent-1")];
    assert_eq!(kinds(&judge(&pooled)), ["crashed-agent"]);
    assert_eq!(judge(&[exit(6.0, "agent-2")]).exit, 4);
    assert_eq!(judge(&[exit(0.5, "agent-2"), exit(1.5, "agent-1")]).exit, 0);
}

#[test]
fn work_that_stops_at_a_hit_is_a_doubt() {
    let pending = |at, finished| {
        let counts = json!({ "pending": 9, "running": 0, "done": 1, "failed": 0 });
        let fields = json!({ "counts": counts, "finished": finished, "changes": [] });
        event(at, "tasks", fields)
    };
    let exit = |finished| {
        let events = [pending(0.9, 1), back(1.1), pending(9.0, finished)];
        after_a_cut(&[RESET, TASKS], events).exit
    };
    assert_eq!([exit(1), exit(0)], [0, 4]);
}

/// `agent-1` is answered just after the cut. Each agent sends at its times, in tenths of a second,
/// and the run ends at 10 s.
fn beside_a_copy(tables: &[&str], times: [&[u32]; 2], more: &[Timed]) -> Judgement {
    let mut events = vec![health(1.0, "unhealthy"), health(1.1, "healthy")];
    for (agent, times) in ["agent-1", "agent-2"].into_iter().zip(times) {
        events.extend(times.iter().map(|&it| sent(f64::from(it) / 10.0, agent)));
    }
    events.push(event(10.0, "settled", json!({ "recovered": true })));
    after_a_cut(tables, events.into_iter().chain(more.iter().cloned()))
}

fn health(at: f64, state: &str) -> Timed {
    event(at, "agent-health", json!({ "state": state }))
}

fn sent(at: f64, agent: &str) -> Timed {
    event(at, "agents-active", json!({ "sent": [agent] }))
}

fn every(step: usize, until: u32) -> Vec<u32> {
    (2..until).step_by(step).collect()
}

fn has_stopped(judgement: &Judgement) -> bool {
    let mut doubts = judgement.doubts.iter();
    doubts.any(|it| it.contains("agent-1 was answered after the hit, but showed no work"))
}

#[test]
fn an_agent_that_stops_after_one_answer_has_not_come_back() {
    for pause in [5, 20] {
        let judgement = beside_a_copy(&[RESET], [&[2, 12], &every(pause, 100)], &[]);
        assert!(has_stopped(&judgement) && judgement.exit == 4);
    }
    // A timer's request does not show work, however late it comes.
    for timer in [52, 99] {
        let times = [2, 12, timer];
        assert!(has_stopped(&beside_a_copy(
            &[RESET],
            [&times, &every(5, 100)],
            &[]
        )));
    }
    let limit = "[expect]\nhung_after = '5s'\n";
    let judgement = beside_a_copy(&[RESET, limit], [&[2, 12], &every(5, 100)], &[]);
    assert_eq!(kinds(&judgement), ["hung-agent"]);

    // Its copy drains the queue, and then only listens.
    let pending = |left: u32| {
        let counts = json!({ "pending": left, "running": 0, "done": 0, "failed": 0 });
        let fields = json!({ "counts": counts, "finished": 1, "changes": [] });
        event(6.0 - f64::from(left) / 2.0, "tasks", fields)
    };
    let drained: Vec<_> = (0..10).map(pending).collect();
    let judgement = beside_a_copy(&[RESET, TASKS], [&[2, 12], &every(5, 60)], &drained);
    assert!(has_stopped(&judgement));
}

#[test]
fn an_agent_that_listens_polls_slowly_or_is_busy_elsewhere_has_not_stopped() {
    let steady = every(5, 100);
    let waits = event(
        9.9,
        "agents-active",
        json!({ "sent": [], "waiting": ["agent-1"] }),
    );
    let cases: [(_, [&[u32]; 2], &[_]); 6] = [
        ("both listen", [&[2, 12], &[2]], &[]),
        ("the copy ends its work", [&[2, 12], &every(5, 60)], &[]),
        ("both poll slowly", [&[2, 12], &[2, 92]], &[]),
        ("it alone polls slowly", [&[2, 12, 52, 92], &steady], &[]),
        ("it worked on for long", [&every(5, 68), &steady], &[]),
        ("it waits for a lock", [&[2, 12], &steady], &[waits]),
    ];
    for (case, times, more) in cases {
        assert_eq!(beside_a_copy(&[RESET], times, more).exit, 0, "{case}");
    }
    let in_a_task =
        |owner| beside_a_copy(&[RESET, TASKS], [&[2, 12], &steady], &[claim(1.2, owner)]);
    assert!(!has_stopped(&in_a_task("agent-1")) && has_stopped(&in_a_task("agent-2")));
}

#[test]
fn an_answer_at_the_last_moment_shows_no_work_beside_a_copy_that_works() {
    let mut events = vec![
        health(1.0, "unhealthy"),
        health(9.7, "healthy"),
        sent(9.8, "agent-1"),
    ];
    assert_eq!(after_a_cut(&[RESET], events.clone()).exit, 0);
    events.extend((1..20).map(|it| sent(f64::from(it) / 2.0, "agent-2")));
    assert!(has_stopped(&after_a_cut(&[RESET], events)));
}
