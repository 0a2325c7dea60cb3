//! A query under `[expect] no_rows` that gave rows, or an `[expect] command` that failed.

use itertools::Itertools;
use serde_json::json;

use super::coverage::needed_for_data;
use super::outcome::A_DATABASE;
use super::{Check, CheckOutcome, Finding, RunState, Seen};
use crate::history::{LastLines, Phase, counted};

pub const CHECK: Check = Check {
    judge: check,
    asked_by: |plan| {
        let queries = (!plan.expect.no_rows.is_empty()).then_some("`no_rows` under [expect]");
        queries.or(plan
            .expect
            .command
            .as_ref()
            .map(|_| "`command` under [expect]"))
    },
    judges_the_work: true,
};

const CURE: &str =
    "Make the writes that keep it true in one transaction, and let a constraint enforce it.";

fn check(run: &RunState) -> CheckOutcome {
    let expect = &run.plan.expect;
    let mut outcome = match expect.command {
        None => return queries(run),
        Some(_) if expect.no_rows.is_empty() => {
            let seen = Seen::of(run.checked.iter().len(), |_| "the command succeeded".into());
            CheckOutcome::on(seen, "work that comes to rest")
        }
        Some(_) => queries(run),
    };
    match &run.checked {
        None => outcome.doubt(
            "`command` under [expect] gave no answer",
            "work that comes to rest",
        ),
        Some(Ok(())) => {}
        Some(Err(failure)) => {
            let (how, output) = failure.split_once('\n').unwrap_or((failure, ""));
            let output = LastLines::of(&output.lines().map(str::trim).join("\n"));
            let cause = output.cause().map(|line| format!(": {line}"));
            let finding = Finding {
                summary: format!("the check {how}{}", cause.unwrap_or_default()),
                evidence: json!({ "command": expect.command, "output": output }),
                cure: CURE,
                ..Finding::default()
            };
            outcome.findings.push(finding.after(run, run.only_hit()));
        }
    }
    outcome
}

fn queries(run: &RunState) -> CheckOutcome {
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
            cure: CURE,
            ..Finding::default()
        };
        outcome.findings.push(finding.after(run, run.only_hit()));
    }
    outcome
}
