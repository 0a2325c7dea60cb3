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
    fn properties(&self) -> (Subject, Lifetime, Symptom) {
        (Subject::Connections, UntilLifted, Slowness)
    }

    fn behaviour(&self, _: &Fault) -> Behaviour {
        Behaviour::Relay(Box::new(self.clone()))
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
