//! From a history to findings and a verdict. Nothing here reads anything else.
//!
//! A check is one file with a [`Check`], its `mod` line, and a line in `experiment/finding_kind.rs`.

mod abandoned;
mod backlog;
mod broken_correlation;
mod broken_invariant;
mod cannot_resume;
mod compared;
mod coverage;
mod crashed_agent;
mod cures;
mod describe_hit;
mod diverged_data;
mod duplicate_execution;
mod duplicate_write;
#[cfg(test)]
mod evidence_tests;
mod exits;
mod failed_test;
mod finding;
mod hung_agent;
mod leaked_transaction;
mod log_pattern;
mod lost_commits;
mod lost_sources;
mod lost_write;
mod missing_write;
mod orphaned_lock;
mod outcome;
mod pool_exhaustion;
mod prepared;
mod reconnect;
mod recovery;
mod repeated_call;
mod retry_storm;
mod run_state;
mod settle;
mod slow_recovery;
mod stopped_agent;
mod stuck_task;
#[cfg(test)]
mod tests;
mod unfired;
mod verdict;
mod words;

pub use coverage::needed_for_data;
pub use finding::Finding;
pub use outcome::{CheckResult, Status};
pub use reconnect::{Reconnect, Reconnects};
pub use run_state::{RunState, Victim};
pub use settle::{has_overdue_tasks, has_tasks_running_since_a_hit, is_worth_waiting};
pub use verdict::judge;
pub use words::{distinct, some_of};

use self::outcome::{CheckOutcome, Seen};
use crate::experiment::{FindingKind, Plan, with_finding_kinds};

struct Check {
    judge: fn(&RunState) -> CheckOutcome,
    /// The key by which the user asked for it, if they did. Then it must not be skipped.
    asked_by: fn(&Plan) -> Option<&'static str>,
    /// Whether a pass shows that the work went well, and not just that one mishap was absent.
    judges_the_work: bool,
}

macro_rules! checks {
    ($($kind:ident = $name:literal by $check:ident,)*) => {
        const CHECKS: &[(FindingKind, Check)] = &[$((FindingKind::$kind, $check::CHECK),)*];
    };
}
with_finding_kinds!(checks);
