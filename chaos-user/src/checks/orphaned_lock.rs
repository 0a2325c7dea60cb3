//! A lock that the server went on holding for a connection whose agent had lost it.

use serde_json::json;

use super::abandoned::{self, Abandoned, overdue};
use super::run_state::Holding;
use super::words::{cases, distinct, one_or_many};
use super::{Check, CheckOutcome, Finding, RunState, prepared};

pub const CHECK: Check = Check {
    judge: check,
    asked_by: |plan| {
        (plan.expect.locks_freed_within).and(Some("`locks_freed_within` under [expect]"))
    },
    judges_the_work: false,
};

fn check(run: &RunState) -> CheckOutcome {
    let limit = run.plan.expect.locks_freed_within;
    let mut outcome = abandoned::outcome(run, None);
    prepared::judge(run, true, &mut outcome);
    let has_locks = |holding: &Holding| !holding.backend.locks.is_empty();
    let orphans = overdue(run, has_locks, ("locks_freed_within", limit), &mut outcome);
    let Some(longest) = orphans.first() else {
        return outcome;
    };
    let backend = &longest.holding.backend;
    let (locks, how) = (backend.locks.join(" and "), longest.tell(run, limit));
    let sentence = format!("backend {} held {locks} {how}", backend.pid);
    let pids: Vec<_> = orphans.iter().map(|it| it.holding.backend.pid).collect();
    let finding = Finding {
        summary: one_or_many(&pids, "backends held locks for dead connections", sentence),
        agents: distinct(orphans.iter().map(|it| it.agent)),
        at: Some(longest.since),
        evidence: json!({ "backends": cases(&orphans, Abandoned::evidence) }),
        cure: match (backend.state.as_str(), backend.transaction_age) {
            ("active", _) => {
                "Set statement_timeout, or client_connection_check_interval, so that a statement does not outlive its client."
            }
            (_, Some(_)) => {
                "Set idle_in_transaction_session_timeout, and tcp_keepalives_idle on the server."
            }
            (_, None) => {
                "Set idle_session_timeout on the lock's connection and ping it, set tcp_keepalives_idle on the server, or use a lease in place of the lock."
            }
        },
        ..Finding::default()
    };
    outcome.findings.push(finding.after(run, Some(longest.hit)));
    outcome
}
