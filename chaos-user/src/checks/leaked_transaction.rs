//! A transaction that nobody will end: its connection is dead, or its agent has forgotten it.

use serde_json::{Value, json};

use super::abandoned::{self, abandoned, overdue};
use super::describe_hit::describe_hit;
use super::run_state::{Hit, Holding};
use super::words::{cases, distinct, one_or_many};
use super::{Check, CheckOutcome, Finding, RunState, prepared};

/// Without a limit, how long a transaction that shows the signs of a leak may stay idle.
const GRACE: f64 = 2.0;

/// A transaction that was still open at the last sample, on a live connection of an agent that was hit.
pub struct Forgotten<'a> {
    holding: &'a Holding,
    agent: &'a str,
    hit: Hit,
    /// When it has been open for too long.
    pub due: f64,
}

struct Leak<'a> {
    pid: u32,
    agent: &'a str,
    hit: Hit,
    /// Such as `for 2.1 s after …`.
    how: String,
    evidence: Value,
}

pub const CHECK: Check = Check {
    judge: check,
    asked_by: |plan| {
        (plan.expect.transactions_end_within).and(Some("`transactions_end_within` under [expect]"))
    },
    judges_the_work: false,
};

fn check(run: &RunState) -> CheckOutcome {
    let limit = run.plan.expect.transactions_end_within;
    let untracked = run.backends.view.as_ref().filter(|it| it.untracked > 0);
    let needs = untracked.map(|_| "`track_activities = on` for the agents' sessions".into());
    let mut outcome = abandoned::outcome(run, needs);
    prepared::judge(run, false, &mut outcome);
    // One with locks is an orphaned lock, which says more.
    let is_bare = |holding: &Holding| {
        holding.backend.locks.is_empty() && holding.backend.state.starts_with("idle in")
    };
    let key = "transactions_end_within";
    let dead = overdue(run, is_bare, (key, limit), &mut outcome);
    let dead = dead.iter().map(|it| Leak {
        pid: it.holding.backend.pid,
        agent: it.agent,
        hit: it.hit,
        how: it.tell(run, limit),
        evidence: it.evidence(),
    });
    let forgotten = forgotten(run);
    let live = forgotten.iter().filter(|it| it.due <= it.holding.seen);
    let live = live.map(|it| {
        let (backend, agent, hit) = (&it.holding.backend, it.agent, describe_hit(run, it.hit));
        let open = backend.transaction_age.unwrap_or(backend.state_age);
        Leak {
            pid: backend.pid,
            agent,
            hit: it.hit,
            how: format!("for {open:.1} s on a connection that {agent} still has, after {hit}"),
            evidence: json!({ "agent": agent, "backend": backend, "seconds": open }),
        }
    });
    let leaks: Vec<_> = live.chain(dead).collect();
    let Some(Leak { pid, hit, how, .. }) = leaks.first() else {
        return outcome;
    };
    let pids: Vec<_> = leaks.iter().map(|it| it.pid).collect();
    let sentence = format!("backend {pid} kept a transaction open {how}");
    let finding = Finding {
        summary: one_or_many(&pids, "backends were left in a transaction", sentence),
        agents: distinct(leaks.iter().map(|it| it.agent)),
        at: Some(hit.at),
        evidence: json!({ "backends": cases(&leaks, |it| it.evidence.clone()) }),
        cure: "After an error or a timeout, roll back or close the connection before it returns to the pool; and set idle_in_transaction_session_timeout.",
        ..Finding::default()
    };
    outcome.findings.push(finding.after(run, Some(*hit)));
    outcome
}

pub fn forgotten(run: &RunState) -> Vec<Forgotten<'_>> {
    (run.backends.current())
        .filter(|it| it.backend.state.starts_with("idle in") && abandoned(run, it).is_none())
        .filter_map(|holding| suspect(run, holding))
        .collect()
}

/// A long task may keep a transaction open on purpose. So without a limit, it must have failed, or
/// be on a connection that fell silent and that the agent replaced.
fn suspect<'a>(run: &'a RunState, holding: &'a Holding) -> Option<Forgotten<'a>> {
    let (backend, tie) = (&holding.backend, holding.tie.as_ref());
    let name = tie
        .map(|(agent, _)| agent.as_str())
        .or_else(|| run.agent_called(&backend.application))?;
    let agent = run.agents.get(name)?;
    let began = holding.seen - backend.transaction_age.unwrap_or(backend.state_age);
    let connection = tie.and_then(|(_, cookie)| agent.connection(*cookie));
    let hit = connection.and_then(|it| it.hit).or(agent.last_hit)?;
    let clear = run.way_clear(hit).max(began);
    let due = match run.plan.expect.transactions_end_within {
        Some(limit) => clear + limit.as_secs_f64(),
        None => {
            let was_replaced = connection
                .filter(|it| {
                    it.hit.is_some() && run.silences(hit) && began < run.lifted(hit) + GRACE
                })
                .and_then(|it| agent.attempts(hit, it.asked?, f64::MAX).next());
            let has_failed = backend.state.ends_with("(aborted)");
            (has_failed || was_replaced.is_some())
                .then_some(clear.max(holding.seen - backend.state_age) + GRACE)?
        }
    };
    // An agent that is still waiting for its answer is hung, and has forgotten nothing.
    let is_waiting = connection.is_some_and(|it| it.waiting_at(run.end()).is_some());
    (!is_waiting).then_some(Forgotten {
        holding,
        agent: name,
        hit,
        due,
    })
}
