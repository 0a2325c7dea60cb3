//! A query under `[expect] no_rows` that gave rows.

use serde_json::json;

use super::coverage::needed_for_data;
use super::outcome::A_DATABASE;
use super::{Check, CheckOutcome, Finding, RunState, Seen};
use crate::history::{Phase, counted};

pub const CHECK: Check = Check {
    judge: check,
    asked_by: |plan| (!plan.expect.no_rows.is_empty()).then_some("`no_rows` under [expect]"),
    judges_the_work: true,
};

fn check(run: &RunState) -> CheckOutcome {
    if run.plan.expect.no_rows.is_empty() {
        return CheckOutcome::skipped("`no_rows` under [expect]");
    }
    let after: Vec<_> = (run.invariants.iter())
        .filter(|invariant| invariant.phase == Phase::After)
        .collect();
    let passing: u64 = after.iter().map(|it| it.passing).sum();
    let seen = Seen::of(after.len(), |count| {
        let queries = match count {
            1 => "1 query".into(),
            _ => format!("{count} queries"),
        };
        match passing {
            0 => format!("{queries} gave no rows"),
            _ => format!("{queries} gave no rows but {passing} of work in progress, which went"),
        }
    });
    let is_whole = after.len() == run.plan.expect.no_rows.len();
    let mut outcome =
        CheckOutcome::on(seen.filter(|_| is_whole), A_DATABASE).unless(needed_for_data(run));
    for invariant in after.iter().filter(|it| it.kept_changing) {
        outcome.doubt(
            format!("{} gave other rows at each look", invariant.sql),
            "a column named `id`, or ending in `_id`, by which to tell a row that went from one that changed; or agents whose work comes to an end",
        );
    }
    let only_hit = run.only_hit();
    let findings = after
        .iter()
        .filter(|invariant| invariant.rows > 0)
        .map(|invariant| {
            let before = run
                .invariants
                .iter()
                .find(|other| other.phase == Phase::Before && other.sql == invariant.sql);
            let rows_before = before.map_or(0, |before| before.rows);
            let already = if rows_before > 0 {
                format!(" ({rows_before} before the first fault)")
            } else {
                String::new()
            };
            Finding {
                summary: format!(
                    "{} gave {}{already}",
                    invariant.sql,
                    counted(invariant.rows, "row")
                ),
                evidence: json!({
                    "sql": invariant.sql,
                    "rows": invariant.rows,
                    "rows_before": rows_before,
                    "sample": invariant.sample,
                }),
                cure: "Make the writes that keep it true in one transaction, and let a constraint \
                       enforce it.",
                ..Finding::default()
            }
            .after(run, only_hit)
        });
    outcome.with(findings)
}
