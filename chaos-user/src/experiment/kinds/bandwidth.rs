//! `bandwidth`: each connection's replies arrive no faster than `rate`.

use super::*;

impl Keys for Bandwidth {
    #[rustfmt::skip]
    const KEYS: &[Key] = &[
        key("rate", Shape::Text, r#"How fast replies flow, in bytes (`"1MB/s"`) or bits (`"8Mbit"`)."#)
            .required().flag(Group::Kind, "RATE", "bandwidth: such as 1MB/s or 8Mbit"),
    ];

    fn read(section: &Section) -> Option<Self> {
        let bytes_per_second = section.require("rate", "\"1MB/s\"", values::rate)?;
        Some(Self { bytes_per_second })
    }
}

impl Definition for Bandwidth {
    fn properties(self: Box<Self>) -> (Behaviour, Lifetime, Symptom) {
        (Behaviour::Relay(self), UntilLifted, Slowness)
    }

    fn details(&self) -> String {
        match self.bytes_per_second as f64 {
            rate @ 1e6.. => format!(" {}MB/s", rate / 1e6),
            rate @ 1e3.. => format!(" {}kB/s", rate / 1e3),
            rate => format!(" {rate}B/s"),
        }
    }
}

impl Relay for Bandwidth {
    fn carry(&self, bytes: &mut [u8], times: Times, _: &mut Rng) -> Option<Duration> {
        let seconds = bytes.len() as f64 / self.bytes_per_second as f64;
        Some(times.ready.max(times.previous) + Duration::from_secs_f64(seconds))
    }

    /// A segment on loopback can be 64 KiB; at a low rate the agent should see a trickle, not
    /// a long silence and then all of it.
    fn burst(&self) -> usize {
        (self.bytes_per_second / 50).max(1) as usize
    }
}

#[test]
fn bytes_queue_behind_those_before_them_and_idle_time_is_not_saved_up() {
    let link = Bandwidth {
        bytes_per_second: 100,
    };
    for seconds in [[1, 5, 6], [9, 5, 10]] {
        let [ready, previous, due] = seconds.map(Duration::from_secs);
        let (times, random) = (Times { ready, previous }, &mut Rng::with_seed(1));
        assert_eq!(link.carry(&mut [0; 100], times, random), Some(due));
    }
}
