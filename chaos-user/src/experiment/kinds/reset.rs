//! `reset`: both ends get an RST.

use super::*;

impl Definition for Reset {
    fn properties(&self) -> (Subject, Lifetime, Symptom) {
        (Subject::Connections, Instant, Failure)
    }

    fn behaviour(&self, _: &Fault) -> Behaviour {
        Behaviour::End(Box::new(Self {}))
    }
}

impl Ending for Reset {
    fn end(&self, cut: &Cut) -> Vec<ForgedSegment> {
        let mut segments = cut.resets_for_server();
        segments.push(cut.reset_for_agent());
        segments
    }
}
