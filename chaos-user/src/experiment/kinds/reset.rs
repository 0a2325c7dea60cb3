//! `reset`: both ends get an RST.

use super::*;

impl Definition for Reset {
    fn properties(self: Box<Self>) -> (Behaviour, Lifetime, Symptom) {
        (Behaviour::End(self), Instant, Failure)
    }
}

impl Ending for Reset {
    fn end(&self, cut: &Cut) -> Vec<ForgedSegment> {
        let mut segments = cut.resets_for_server();
        segments.push(cut.reset_for_agent());
        segments
    }
}
