//! From a history to findings and a verdict. Nothing here reads anything else.
//!
//! A check is one file with a function of the [`Story`], and one line in [`CHECKS`].

mod abandoned;
mod broken_correlation;
mod broken_invariant;
mod crashed_agent;
mod duplicate_execution;
#[cfg(test)]
mod evidence_tests;
mod finding;
mod hung_agent;
mod leaked_transaction;
mod log_pattern;
mod lost_write;
mod orphaned_lock;
mod pool_exhaustion;
mod reconnect;
mod retry_storm;
mod settle;
mod silence;
mod slow_recovery;
mod story;
mod stuck_task;
#[cfg(test)]
mod tests;
mod verdict;
mod words;

pub use finding::{CheckResult, Finding, Outcome};
pub use reconnect::{Reconnect, Reconnects};
pub use settle::{has_lingering_tasks, has_overdue_tasks, is_worth_waiting};
pub use story::{Story, Victim};
pub use verdict::judge;
pub use words::{distinct, some_of};

type Check = fn(&Story) -> Outcome;

/// By the kind of finding that each makes.
const CHECKS: [(&str, Check); 13] = [
    ("duplicate-execution", duplicate_execution::check),
    ("lost-write", lost_write::check),
    ("stuck-task", stuck_task::check),
    ("orphaned-lock", orphaned_lock::check),
    ("retry-storm", retry_storm::check),
    ("leaked-transaction", leaked_transaction::check),
    ("hung-agent", hung_agent::check),
    ("crashed-agent", crashed_agent::check),
    ("slow-recovery", slow_recovery::check),
    ("pool-exhaustion", pool_exhaustion::check),
    ("broken-correlation", broken_correlation::check),
    ("broken-invariant", broken_invariant::check),
    ("log-pattern", log_pattern::check),
];
