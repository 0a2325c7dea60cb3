//! From a history to findings and a verdict. Nothing here reads anything else.
//!
//! A check is one file with a function of the [`Story`], and one line in [`CHECKS`].

mod broken_invariant;
mod crashed_agent;
mod duplicate_execution;
mod finding;
mod slow_recovery;
mod story;
#[cfg(test)]
mod tests;
mod verdict;

pub use finding::{CheckResult, Finding, Outcome};
pub use story::Story;
pub use verdict::{Judgement, judge};

/// By the kind of finding that each makes.
const CHECKS: [(&str, fn(&Story) -> Outcome); 4] = [
    ("duplicate-execution", duplicate_execution::check),
    ("broken-invariant", broken_invariant::check),
    ("crashed-agent", crashed_agent::check),
    ("slow-recovery", slow_recovery::check),
];
