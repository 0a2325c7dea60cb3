//! A value that was the same in every run without faults differs.

use super::compared::{self, things};
use super::words::some_of;
use super::{Check, CheckOutcome, RunState};
use crate::history::{Difference, DifferenceKind};

pub const CHECK: Check = Check {
    judge: check,
    asked_by: compared::asked_by,
    judges_the_work: true,
};

const CURE: &str = "Make the change safe to repeat and to interrupt: one transaction, which also \
                    records that it was made.";
const CURE_FOR_CLAIMS: &str = "A claim can commit without its owner hearing of it. Let claims \
                               expire, or have the owner look for its own after an error.";
const CURE_FOR_DDL: &str = "Run the DDL in one transaction with the record of it, or have a second \
                            run finish what the first left.";

fn check(run: &RunState) -> CheckOutcome {
    let mut outcome = compared::judge(run, describe);
    if let Some(comparison) = &run.comparison {
        let is_cited = comparison.differences.iter().any(|it| it.is_excused);
        let failures = comparison.failures.iter().skip(is_cited.into());
        (outcome.notes).extend(failures.chain(&comparison.notes).cloned());
    }
    outcome
}

fn describe(difference: &Difference) -> Option<(String, &'static str)> {
    let things = things(difference);
    let fields: Vec<_> = difference
        .fields
        .iter()
        .map(|it| format!("`{it}`"))
        .collect();
    Some(match (difference.kind, &difference.table) {
        (DifferenceKind::Claimed, _) => (format!("has {things} left claimed"), CURE_FOR_CLAIMS),
        (DifferenceKind::Changed, None) => (format!("differs in {things}"), CURE_FOR_DDL),
        (DifferenceKind::Changed, _) if fields.is_empty() => (format!("differs in {things}"), CURE),
        (DifferenceKind::Changed, _) => {
            (format!("differs in {} of {things}", some_of(&fields)), CURE)
        }
        (DifferenceKind::Left, None) => (format!("has {things} left behind"), CURE_FOR_DDL),
        (DifferenceKind::Left, _) => (format!("has {things} left behind"), CURE),
        _ => return None,
    })
}
