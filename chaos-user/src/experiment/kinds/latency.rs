//! `latency`: each reply arrives late, by `delay` give or take `jitter`.

use super::*;

impl Keys for Latency {
    #[rustfmt::skip]
    const KEYS: &[Key] = &[
        key("delay", Shape::Duration, "How late each reply is.")
            .required().flag(Group::Kind, "TIME", "latency: how late each reply is"),
        key("jitter", Shape::Duration, "How much the delay varies.")
            .default("0s").flag(Group::Kind, "TIME", "latency: how much the delay varies"),
    ];

    fn read(section: &Section) -> Option<Self> {
        let jitter = section.get_or_default("jitter", values::duration);
        let delay = section.require("delay", "\"50ms\"", values::positive_duration)?;
        Some(Self { delay, jitter })
    }
}

impl Definition for Latency {
    fn properties(self: Box<Self>) -> (Behaviour, Lifetime, Symptom) {
        (Behaviour::Relay(self), UntilLifted, Slowness)
    }

    fn details(&self) -> String {
        match self.jitter {
            Duration::ZERO => format!(" {}", span(self.delay)),
            jitter => format!(" {} (jitter {})", span(self.delay), span(jitter)),
        }
    }
}

impl Relay for Latency {
    fn carry(&self, _: &mut [u8], times: Times, random: &mut Rng) -> Option<Duration> {
        let longest = self.delay + self.jitter;
        Some(times.ready + longest.saturating_sub(self.jitter.mul_f64(2.0 * random.f64())))
    }
}

#[test]
fn jitter_spreads_the_delay_both_ways() {
    let [delay, jitter] = [50, 10].map(Duration::from_millis);
    let (latency, mut random) = (Latency { delay, jitter }, Rng::with_seed(1));
    let due = |_| latency.carry(&mut [], Times::default(), &mut random);
    let mut delays = Vec::from_iter((0..1000).map(due).map(|it| it.unwrap().as_millis()));
    delays.sort_unstable();
    assert_eq!((delays[0], delays[999]), (40, 59));
}
