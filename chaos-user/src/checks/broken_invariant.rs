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
    for invariant in after.iter().filter(|it| it.rows > 0) {
        let (sql, rows) = (&invariant.sql, invariant.rows);
        let before = (run.invariants.iter()).find(|it| it.phase == Phase::Before && it.sql == *sql);
        let rows_before = before.map_or(0, |before| before.rows);
        let already = match rows_before {
            0 => String::new(),
            _ => format!(" ({rows_before} before the first fault)"),
        };
        let finding = Finding {
            summary: format!("{sql} gave {}{already}", counted(rows, "row")),
            evidence: json!({ "sql": sql, "rows": rows, "rows_before": rows_before, "sample": invariant.sample }),
            cure: "Make the writes that keep it true in one transaction, and let a constraint \
                   enforce it.",
            ..Finding::default()
        };
        outcome.findings.push(finding.after(run, run.only_hit()));
    }
    outcome
}
