//! `vanish`: the server gets a reset and the agent hears nothing, now or later.

use super::*;

impl Definition for Vanish {
    fn properties(&self) -> (Subject, Lifetime, Symptom) {
        (Subject::Connections, Once, AgentHalfOpen)
    }

    fn behaviour(&self, _: &Fault) -> Behaviour {
        Behaviour::End(Box::new(Self {}))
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
