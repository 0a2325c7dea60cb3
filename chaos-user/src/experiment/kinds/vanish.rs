//! `vanish`: the server gets a reset and the agent hears nothing, now or later.

use super::*;

impl Definition for Vanish {
    fn properties(self: Box<Self>) -> (Behaviour, Lifetime, Symptom) {
        (Behaviour::End(self), Once, AgentHalfOpen)
    }
}

impl Ending for Vanish {
    fn end(&self, cut: &Cut) -> Vec<ForgedSegment> {
        cut.resets_for_server()
    }

    fn remains(&self) -> Remains {
        Remains::Agent
    }
}
