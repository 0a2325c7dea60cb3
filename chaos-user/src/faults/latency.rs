//! `latency`: each reply arrives late, by `delay` give or take `jitter`.

use std::time::Duration;

use super::Relay;

pub struct Latency {
    pub delay: Duration,
    pub jitter: Duration,
}

impl Relay for Latency {
    fn carry(
        &self,
        _: &mut [u8],
        ready: Duration,
        _: Duration,
        random: &mut fastrand::Rng,
    ) -> Option<Duration> {
        let longest = self.delay + self.jitter;
        Some(ready + longest.saturating_sub(self.jitter.mul_f64(2.0 * random.f64())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jitter_spreads_the_delay_both_ways() {
        let latency = Latency {
            delay: Duration::from_millis(50),
            jitter: Duration::from_millis(10),
        };
        let mut random = fastrand::Rng::with_seed(1);
        let mut delays: Vec<_> = (0..1000)
            .map(|_| {
                latency
                    .carry(&mut [], Duration::ZERO, Duration::ZERO, &mut random)
                    .unwrap()
                    .as_millis()
            })
            .collect();
        delays.sort_unstable();
        assert_eq!((delays[0], delays[999]), (40, 59));
    }
}
