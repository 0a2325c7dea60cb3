//! A row is there more often than in the runs without faults.

use super::Check;
use super::compared::{self, things};
use crate::history::{Difference, DifferenceKind, counted};

pub const CHECK: Check = Check {
    judge: |run| compared::judge(run, describe),
    asked_by: compared::asked_by,
    judges_the_work: true,
};

const CURE: &str = "An error does not say that the write failed. Give the row a unique key that a \
                    retry repeats, and insert it with ON CONFLICT DO NOTHING.";
const CURE_FOR_DDL: &str =
    "Name the index or the constraint, and create it only if it is not there.";

fn describe(difference: &Difference) -> Option<(String, &'static str)> {
    let things = things(difference);
    Some(match (difference.kind, &difference.table) {
        (DifferenceKind::Repeated, None) => (format!("has a second copy, {things}"), CURE_FOR_DDL),
        (DifferenceKind::Repeated, _) => (
            format!("has {}", counted(difference.count, "duplicate row")),
            CURE,
        ),
        (DifferenceKind::Extra, _) => (format!("has {things} more than without faults"), CURE),
        _ => return None,
    })
}
