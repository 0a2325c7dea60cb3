//! `stall`: the server acknowledges and never answers, so only the agent's own timeouts fire.

use super::*;

impl Definition for Stall {
    fn properties(&self) -> (Subject, Lifetime, Symptom) {
        (Subject::Connections, UntilLifted, NoReplies)
    }

    fn behaviour(&self, _: &Fault) -> Behaviour {
        Behaviour::Relay(Box::new(self.clone()))
    }
}

impl Relay for Stall {
    fn carry(
        &self,
        _: &mut [u8],
        _: Duration,
        _: Duration,
        _: &mut fastrand::Rng,
    ) -> Option<Duration> {
        None
    }
}
