//! The part of `lost-write` that is about a `failover`, whose standby lacked the last commits.

use serde_json::json;

use super::run_state::Hit;
use super::{Finding, RunState};
use crate::history::{clock, counted};

/// The failover that lost commits, and how many.
pub fn failover(run: &RunState) -> Option<(Hit, u64)> {
    run.faults.iter().enumerate().find_map(|(index, fault)| {
        let count = fault.commits_lost.filter(|&count| count > 0)?;
        Some((run.first_hit_of(index)?, count))
    })
}

/// A finding, or a note if the data shows that the agents made the writes again.
pub fn judge(run: &RunState) -> Option<Result<String, Finding>> {
    let (hit, count) = failover(run)?;
    let summary = format!(
        "the failover at {} lost {} that the old primary had committed",
        clock(hit.at),
        counted(count, "transaction")
    );
    let is_whole = match (&run.comparison, &run.looked_up_writes) {
        (Some(comparison), _) => comparison.differences.is_empty(),
        (None, Some((believed, missing))) => *believed > 0 && missing.is_empty(),
        (None, None) => false,
    };
    if is_whole {
        return Some(Ok(format!("{summary}, and the data is whole all the same")));
    }
    let finding = Finding {
        summary,
        at: Some(hit.at),
        evidence: json!({ "transactions": count }),
        ..Finding::default()
    };
    Some(Err(finding.after(run, Some(hit))))
}
