//! `demote`: the open sessions turn read-only, as on a primary that has become a standby.

use super::*;

impl Definition for Demote {
    fn properties(self: Box<Self>) -> (Behaviour, Lifetime, Symptom) {
        (Behaviour::OnServer(ServerAct::Demote), UntilLifted, Failure)
    }
}
