//! A row or an object of the runs without faults is lacking, and nothing said that the work failed.

use super::Check;
use super::compared::{self, things};
use crate::history::{Difference, DifferenceKind};

pub const CHECK: Check = Check {
    judge: |run| compared::judge(run, describe),
    asked_by: compared::asked_by,
    judges_the_work: true,
};

const CURE: &str = "Retry the write or fail loudly, and record that the work is taken or done in \
                    the transaction that does it.";

fn describe(difference: &Difference) -> Option<(String, &'static str)> {
    (difference.kind == DifferenceKind::Missing)
        .then(|| (format!("lacks {}", things(difference)), CURE))
}
