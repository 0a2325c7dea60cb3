//! A query under `[expect] no_rows` that gave rows.

use serde_json::json;

use super::finding::A_DATABASE;
use super::{Finding, Outcome, Story};
use crate::history::{Phase, counted};

pub fn check(story: &Story) -> Outcome {
    if story.plan.expect.no_rows.is_empty() {
        return Outcome::skipped("`no_rows` under [expect]");
    }
    let mut after = story
        .invariants
        .iter()
        .filter(|invariant| invariant.phase == Phase::After)
        .peekable();
    if after.peek().is_none() {
        return Outcome::skipped(A_DATABASE);
    }
    let only_hit = (story.hits.len() == 1).then(|| story.hits[0].strike);
    let findings = after
        .filter(|invariant| invariant.rows > 0)
        .map(|invariant| {
            let before = story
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
                kind: "broken-invariant",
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
            .after(story, only_hit)
        });
    findings.collect()
}
