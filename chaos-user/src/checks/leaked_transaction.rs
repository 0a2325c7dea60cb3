//! A transaction that nobody will end: its connection is dead, or its agent has forgotten it.

use serde_json::json;

use super::abandoned::{self, abandoned, overdue};
use super::describe_hit::describe_hit;
use super::run_state::{Hit, Holding};
use super::words::{MOST_CASES, distinct, one_or_many};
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

pub const CHECK: Check = Check {
    judge: check,
    asked_by: |plan| {
        plan.expect
            .transactions_end_within
            .map(|_| "`transactions_end_within` under [expect]")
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
    let dead = overdue(
        run,
        is_bare,
        ("transactions_end_within", limit),
        &mut outcome,
    );
    let dead = dead.iter().map(|it| {
        (
            it.holding,
            it.agent,
            it.hit,
            it.tell(run, limit),
            it.evidence(),
        )
    });
    let leaked = forgotten(run)
        .into_iter()
        .filter(|it| it.due <= it.holding.seen)
        .map(|it| {
            let backend = &it.holding.backend;
            let open = backend.transaction_age.unwrap_or(backend.state_age);
            let how = format!(
                "for {open:.1} s on a connection that {} still has, after {}",
                it.agent,
                describe_hit(run, it.hit)
            );
            (
                it.holding,
                it.agent,
                it.hit,
                how,
                json!({ "agent": it.agent, "backend": backend, "seconds": open }),
            )
        });
    let leaks: Vec<_> = leaked.chain(dead).collect();
    let Some((holding, _, hit, how, _)) = leaks.first() else {
        return outcome;
    };
    let pids: Vec<_> = leaks
        .iter()
        .map(|(holding, ..)| holding.backend.pid.to_string())
        .collect();
    let sentence = format!(
        "backend {} kept a transaction open {how}",
        holding.backend.pid
    );
    let finding = Finding {
        summary: one_or_many(&pids, "backends were left in a transaction", sentence),
        agents: distinct(leaks.iter().map(|&(_, agent, ..)| agent)),
        at: Some(hit.at),
        evidence: json!({ "backends": leaks.iter().take(MOST_CASES).map(|(.., evidence)| evidence).collect::<Vec<_>>() }),
        cure: "After an error or a timeout, roll back or close the connection before it returns to the pool; and set idle_in_transaction_session_timeout.",
        ..Finding::default()
    };
    outcome.findings.push(finding.after(run, Some(*hit)));
    outcome
}

pub fn forgotten(run: &RunState) -> Vec<Forgotten<'_>> {
    let open = run
        .backends
        .current()
        .filter(|holding| holding.backend.state.starts_with("idle in"));
    let on_live_connections = open.filter(|holding| abandoned(run, holding).is_none());
    on_live_connections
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
