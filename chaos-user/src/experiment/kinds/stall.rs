//! `stall`: the server acknowledges and never answers, so only the agent's own timeouts fire.

use super::*;

impl Definition for Stall {
    fn properties(self: Box<Self>) -> (Behaviour, Lifetime, Symptom) {
        (Behaviour::Relay(self), UntilLifted, NoReplies)
    }
}

impl Relay for Stall {
    fn carry(&self, _: &mut [u8], _: Times, _: &mut Rng) -> Option<Duration> {
        None
    }
}
