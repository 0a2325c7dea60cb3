//! `bandwidth`: each connection's replies arrive no faster than `rate`.

use std::time::Duration;

use super::Relay;

pub struct Bandwidth {
    pub bytes_per_second: u64,
}

impl Relay for Bandwidth {
    fn carry(
        &self,
        bytes: &mut [u8],
        ready: Duration,
        previous: Duration,
        _: &mut fastrand::Rng,
    ) -> Option<Duration> {
        let on_the_wire =
            Duration::from_secs_f64(bytes.len() as f64 / self.bytes_per_second as f64);
        Some(ready.max(previous) + on_the_wire)
    }

    /// A segment on loopback can be 64 KiB; at a low rate the agent should see a trickle, not
    /// a long silence and then all of it.
    fn burst(&self) -> usize {
        (self.bytes_per_second / 50).max(1) as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_queue_behind_those_before_them_and_idle_time_is_not_saved_up() {
        let (link, second) = (
            Bandwidth {
                bytes_per_second: 100,
            },
            Duration::from_secs(1),
        );
        let due = |ready, previous| {
            link.carry(
                &mut [0; 100],
                ready,
                previous,
                &mut fastrand::Rng::with_seed(1),
            )
        };
        assert_eq!(due(second, 5 * second), Some(6 * second));
        assert_eq!(due(9 * second, 5 * second), Some(10 * second));
    }
}
