//! Which differences a failure that the data itself records can explain.

use std::collections::BTreeSet;

use super::cases::{Case, TableCases};
use super::names::{ID, JOB, Words};
use super::row::Row;
use super::rules::SET;
use crate::history::DifferenceKind as Kind;

/// Marks what is missing or unfinished as excused, unless it is known to belong to other work than
/// that which failed.
pub fn excuse(tables: &mut [TableCases]) {
    let failing = || tables.iter().filter(|it| !it.failures.is_empty());
    if failing().next().is_none() {
        return;
    }
    // The jobs that wait behind a failed one count as failed with it.
    let unfinished = failing().flat_map(|table| {
        let waiting = table.cases.iter().filter(|it| it.kind != Kind::Claimed);
        table.failures.iter().chain(waiting)
    });
    let jobs: Option<Vec<_>> = unfinished.map(|it| job_of(it.row.as_ref()?)).collect();
    let jobs: BTreeSet<String> = jobs.into_iter().flatten().map(Into::into).collect();
    for table in tables {
        let is_job_table = !table.failures.is_empty();
        let is_of_failed_job = |case: &Case| Some(jobs.contains(missing_job(case)?));
        let names_the_jobs = (table.cases.iter()).any(|it| is_of_failed_job(it) == Some(true));
        for case in &mut table.cases {
            case.is_excused = match case.kind {
                Kind::Repeated => false,
                Kind::Claimed => !is_job_table,
                _ => !names_the_jobs || is_of_failed_job(case) != Some(false),
            };
        }
    }
}

fn missing_job(case: &Case) -> Option<&str> {
    named_job(case.row.as_ref().filter(|_| case.kind == Kind::Missing)?)
}

/// The job that a row is, or else the one that it is about.
fn job_of(row: &Row) -> Option<&str> {
    let is_id = |field| Words::of(field).ends_with("id uuid");
    let own = (row.values.iter()).find(|it| it.is_key && is_id(&it.field));
    own.map(|it| it.text.as_str()).or_else(|| named_job(row))
}

fn named_job(row: &Row) -> Option<&str> {
    let named = row.values.iter().find(|value| {
        let words = Words::of_field(&value.field);
        words.ends_with(ID) && words.has(JOB) && value.text != SET
    });
    named.map(|it| it.text.as_str())
}
