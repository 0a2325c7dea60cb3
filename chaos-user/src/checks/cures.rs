//! The cures that depend on the fault. A check's own is for a connection that was lost.

use super::{Finding, RunState};
use crate::experiment::{FindingKind, Kind};

const AFTER_AN_ERROR: &str = "The error undid only its own transaction. Retry all of that one, and nothing that came before it or that it sent elsewhere.";
const AFTER_A_DEMOTION: &str = "Treat 25006 as a lost connection: discard the session, connect again and retry. A ping does not show that a session can write.";
const AFTER_LOST_COMMITS: &str = "Replicate synchronously what must not be lost: set synchronous_standby_names, and leave synchronous_commit on. Or check such writes after a failover, and make them again under the same key.";

pub fn for_its_fault(run: &RunState, kind: FindingKind, finding: &Finding) -> Option<&'static str> {
    use FindingKind::*;
    let fault = finding.fault?;
    let is_too_much = matches!(kind, DuplicateWrite | DuplicateExecution | RepeatedCall);
    let is_too_little = matches!(kind, LostWrite | MissingWrite | DivergedData | StuckTask);
    match &run.plan.faults[fault].kind {
        it if it.raises() && (is_too_much || is_too_little) => Some(AFTER_AN_ERROR),
        Kind::Demote if is_too_little => Some(AFTER_A_DEMOTION),
        _ if is_too_little && run.faults[fault].commits_lost > Some(0) => Some(AFTER_LOST_COMMITS),
        _ => None,
    }
}
