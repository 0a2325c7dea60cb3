//! Two-phase transactions that were prepared during the run, and that nobody has finished.

use serde_json::json;

use super::describe_hit::describe_hit;
use super::run_state::Prepared;
use super::words::{cases, one_or_many};
use super::{CheckOutcome, Finding, RunState};

/// Without a limit, how long after the rollback one may stay prepared.
const GRACE: f64 = 2.0;

/// Those that are there at the last sample. They have no backend, and so no agent.
pub fn pending(run: &RunState) -> impl Iterator<Item = &Prepared> {
    let last_hit = run.hits.last().map_or(f64::MIN, |it| run.way_clear(it.hit));
    let all = run.backends.view.iter().flat_map(|view| &view.prepared);
    // Later ones are the everyday work of agents that have recovered.
    all.filter(move |it| (0.0..last_hit + GRACE).contains(&it.since))
}

/// Whether the latest sample came too soon after the last hit to list what that left prepared.
pub fn is_too_soon(run: &RunState) -> bool {
    const TIME_TO_BE_LISTED: f64 = 0.3;
    let is_possible = run.backends.view.iter().any(|it| it.allows_two_phase);
    let times = run.backends.sampled.zip(run.hits.last());
    is_possible && times.is_some_and(|(sampled, last)| sampled < last.hit.at + TIME_TO_BE_LISTED)
}

/// Adds those that hold locks, or else those that hold none.
pub fn judge(run: &RunState, with_locks: bool, outcome: &mut CheckOutcome) {
    let expect = &run.plan.expect;
    let limit = match with_locks {
        true => expect.locks_freed_within,
        false => expect.transactions_end_within,
    };
    let limit = limit.map_or(GRACE, |limit| limit.as_secs_f64());
    let now = run.backends.sampled.unwrap_or(0.0);
    let hit_of = |it: &Prepared| {
        let since = run.most_harmful(run.hits_between(None, it.since - GRACE, f64::MAX));
        since.or_else(|| run.hit_to_blame(None, it.since))
    };
    let chosen = pending(run).filter(|it| it.transaction.locks.is_empty() != with_locks);
    let (overdue, young): (Vec<_>, Vec<_>) = chosen
        .filter_map(|it| Some((it, hit_of(it)?)))
        .partition(|(it, hit)| now - it.since.max(run.way_clear(*hit)) > limit);
    if let Some(gid) = young.first().map(|(it, _)| &it.transaction.gid) {
        let why = format!("the transaction `{gid}` was still prepared at the end");
        outcome.doubt(why, "a longer `settle`");
    }
    if is_too_soon(run) {
        outcome.doubt(
            "the run ended too soon after a hit to see a transaction that it left prepared",
            "a longer `settle`",
        );
    }
    let Some(&(first, hit)) = overdue.first() else {
        return;
    };
    let gid = &first.transaction.gid;
    let locks = first.transaction.locks.join(" and ");
    let sentence = format!(
        "the two-phase transaction `{gid}` stayed prepared for {:.1} s{}{locks}, after {}",
        now - first.since,
        if with_locks { ", holding " } else { "" },
        describe_hit(run, hit)
    );
    let gids: Vec<_> = overdue.iter().map(|(it, _)| &it.transaction.gid).collect();
    let finding = Finding {
        summary: one_or_many(&gids, "two-phase transactions were left prepared", sentence),
        at: Some(first.since),
        evidence: json!({ "prepared": cases(&overdue, |(it, _)| json!(it.transaction)) }),
        cure: "After a lost connection, look in pg_prepared_xacts, and finish each transaction with \
               COMMIT PREPARED or ROLLBACK PREPARED. No timeout and no restart ends one.",
        ..Finding::default()
    };
    outcome.findings.push(finding.after(run, Some(hit)));
}
