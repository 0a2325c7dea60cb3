//! `stall`: the server acknowledges and never answers, so only the agent's own timeouts fire.

use std::time::Duration;

use super::Relay;

pub struct Stall;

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
