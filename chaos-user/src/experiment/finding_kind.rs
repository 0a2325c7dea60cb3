//! The kinds of finding.

use super::Plan;

/// Hands the one list of them to a macro, in the order of the checks: each as a variant, its
/// spelling in `report.json` and `[expect] allow`, and the module of `checks` that finds it. The
/// list is here because a file is read before any check can be named.
macro_rules! with_finding_kinds {
    ($then:ident) => {
        $then! {
            DuplicateExecution = "duplicate-execution" by duplicate_execution,
            LostWrite = "lost-write" by lost_write,
            RepeatedCall = "repeated-call" by repeated_call,
            DuplicateWrite = "duplicate-write" by duplicate_write,
            MissingWrite = "missing-write" by missing_write,
            DivergedData = "diverged-data" by diverged_data,
            StuckTask = "stuck-task" by stuck_task,
            OrphanedLock = "orphaned-lock" by orphaned_lock,
            RetryStorm = "retry-storm" by retry_storm,
            LeakedTransaction = "leaked-transaction" by leaked_transaction,
            HungAgent = "hung-agent" by hung_agent,
            CrashedAgent = "crashed-agent" by crashed_agent,
            SlowRecovery = "slow-recovery" by slow_recovery,
            PoolExhaustion = "pool-exhaustion" by pool_exhaustion,
            BrokenCorrelation = "broken-correlation" by broken_correlation,
            BrokenInvariant = "broken-invariant" by broken_invariant,
            LogPattern = "log-pattern" by log_pattern,
            CannotResume = "cannot-resume" by cannot_resume,
            FailedTest = "failed-test" by failed_test,
        }
    };
}
pub(crate) use with_finding_kinds;

macro_rules! finding_kind {
    ($($kind:ident = $name:literal by $check:ident,)*) => {
        super::words::words! { pub enum FindingKind { $($kind = $name,)* } }
    };
}
with_finding_kinds!(finding_kind);

impl FindingKind {
    /// Whether a run of this plan has its check. A test is judged by itself, and by the user's own checks.
    pub fn applies_to(self, plan: &Plan) -> bool {
        use FindingKind::*;
        let is_test = plan.target.selector.test().is_some();
        match self {
            FailedTest => is_test,
            BrokenInvariant | LogPattern => true,
            RepeatedCall | DuplicateWrite | MissingWrite | DivergedData | CannotResume => {
                plan.compare.is_some()
            }
            _ => !is_test,
        }
    }
}
