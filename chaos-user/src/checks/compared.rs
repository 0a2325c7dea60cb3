//! What the three checks of the comparison with runs that had no fault have in common.

use serde_json::json;

use super::coverage::needed_for_data;
use super::describe_hit::describe_hit;
use super::words::some_of;
use super::{CheckOutcome, Finding, RunState, Seen};
use crate::experiment::Plan;
use crate::history::{Answered, Comparison, Difference, DifferenceKind, counted};

/// For a difference that is a check's own: what it says of the table or the schema, and the cure.
pub type Describe = fn(&Difference) -> Option<(String, &'static str)>;

pub fn asked_by(plan: &Plan) -> Option<&'static str> {
    plan.compare.as_ref().map(|_| "[compare]")
}

pub fn judge(run: &RunState, describe: Describe) -> CheckOutcome {
    let Some(comparison) = &run.comparison else {
        return CheckOutcome::skipped("a snapshot of the data at the end of the run");
    };
    let mut outcome = evidence(run, comparison);
    let exit = run.failed_loudly();
    for difference in &comparison.differences {
        let Some((what, cure)) = describe(difference) else {
            continue;
        };
        let summary = match &difference.table {
            Some(table) => format!("`{table}` {what}"),
            None => format!("the schema {what}"),
        };
        let recorded = comparison
            .failures
            .first()
            .filter(|_| difference.is_excused);
        let loud = recorded.or(exit.as_ref().filter(|_| difference.kind.is_excusable()));
        let weight = loud.cloned().map(Weight::Excused);
        match weight.unwrap_or_else(|| by_the_load(run, comparison, difference)) {
            Weight::Excused(failure) => {
                (outcome.notes).push(format!("{summary}, which is no finding: {failure}"))
            }
            Weight::Unknown(needs) => outcome.doubt(
                format!("{summary}, and the load may have been told of a failure"),
                needs,
            ),
            Weight::Finding(though) => {
                (outcome.findings).push(finding(run, difference, summary + &though, cure))
            }
        }
    }
    outcome
}

enum Weight {
    /// By this failure.
    Excused(String),
    /// What it would take to know.
    Unknown(&'static str),
    /// With a clause on what the load was told.
    Finding(String),
}

/// A request that failed may have taken effect or not. One that succeeded must have, exactly once.
fn by_the_load(run: &RunState, comparison: &Comparison, difference: &Difference) -> Weight {
    let expected = run.expected_answers.as_ref().zip(difference.table.as_ref());
    let is_excusable = difference.kind.is_excusable()
        || expected.is_some_and(|(it, table)| it.may_be_undeleted(table, &run.load));
    match run.answered().filter(|_| is_excusable) {
        None => Weight::Finding(String::new()),
        Some(Answered::Unknown(needs)) => Weight::Unknown(needs),
        Some(Answered::AsWithoutFaults) => Weight::Finding(", though no request failed".into()),
        Some(Answered::RefusedLater) => {
            Weight::Finding(", though the request that was hit succeeded".into())
        }
        Some(Answered::Failed(requests)) => {
            let failure = run.load.describe_failure(requests);
            match lacks_too_many(run, comparison, difference, requests) {
                true => Weight::Finding(format!(", though only {failure}")),
                false => Weight::Excused(failure),
            }
        }
    }
}

/// Whether more rows are missing than the failed requests would have inserted. Then a request that
/// was answered with success has had no effect.
fn lacks_too_many(
    run: &RunState,
    comparison: &Comparison,
    difference: &Difference,
    failed_requests: Option<u64>,
) -> bool {
    use DifferenceKind::{Extra, Missing, Repeated};
    let expected = run.expected_answers.as_ref().zip(failed_requests);
    let most =
        expected.and_then(|(it, failed)| it.most_missing(difference.table.as_ref()?, failed));
    // A row may only have another key than in the references.
    let others = comparison.differences.iter();
    let added =
        others.filter(|it| it.table == difference.table && matches!(it.kind, Extra | Repeated));
    let added: u64 = added.map(|it| it.count).sum();
    difference.kind == Missing && most.is_some_and(|most| difference.count > most + added)
}

fn evidence(run: &RunState, comparison: &Comparison) -> CheckOutcome {
    let Comparison {
        tables,
        rows,
        objects,
        written,
        varying,
        ..
    } = comparison;
    // Every database has a schema, `public`, so one object shows nothing.
    let seen = Seen::of(tables + objects.saturating_sub(1), |_| {
        let (rows, tables) = (counted(*rows, "row"), counted(*tables, "table"));
        format!("{rows} of {tables} and the schema, against runs without faults")
    });
    let needs = match written {
        0 => needed_for_data(run),
        _ => (*written == varying.len() as u64).then(|| {
            format!(
                "work that writes the same number of rows each time; that of {} varies",
                some_of(varying)
            )
        }),
    };
    CheckOutcome::on(seen, "a table in the database that is not ignored").unless(needs)
}

fn finding(
    run: &RunState,
    difference: &Difference,
    summary: String,
    cure: &'static str,
) -> Finding {
    let hit = run.only_hit();
    let after = hit.map(|hit| format!(", after {}", describe_hit(run, hit)));
    let again = run.ran_again.map(|_| " and the command was run again");
    let lease = (difference.kind == DifferenceKind::Claimed).then_some("; a lease may free it");
    let patterns = difference.ignore.iter().map(|it| json!(it).to_string());
    Finding {
        summary: [
            Some(&*summary),
            after.as_deref(),
            after.as_ref().and(again),
            lease,
        ]
        .into_iter()
        .flatten()
        .collect(),
        evidence: json!({
            "table": difference.table,
            "count": difference.count,
            "rows": difference.rows,
            "ignore": format!("ignore = [{}]", patterns.collect::<Vec<_>>().join(", ")),
        }),
        cure,
        ..Finding::default()
    }
    .after(run, hit)
}

/// Such as `2 rows`, or for the schema `index jobs.by_state and 1 more`.
pub fn things(difference: &Difference) -> String {
    match (&difference.table, difference.rows.first(), difference.count) {
        (None, Some(first), 1) => first.row.clone(),
        (None, Some(first), count) => format!("{} and {} more", first.row, count.saturating_sub(1)),
        (_, _, count) => counted(count, "row"),
    }
}
