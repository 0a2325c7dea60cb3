//! `orphan`: the agent gets a reset and the server hears nothing, so its backend lives on.

use super::*;

impl Definition for Orphan {
    fn properties(self: Box<Self>) -> (Behaviour, Lifetime, Symptom) {
        (Behaviour::End(self), Once, ServerHalfOpen)
    }
}

impl Ending for Orphan {
    fn end(&self, cut: &Cut) -> Vec<ForgedSegment> {
        vec![cut.reset_for_agent()]
    }

    fn remains(&self) -> Remains {
        Remains::Server
    }
}
