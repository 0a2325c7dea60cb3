//! Notices that a clock was stepped, by holding it against the monotonic one.

use std::ops::Range;
use std::time::Duration;

/// In seconds. Far more than a clock is slewed between two readings.
const LEAST_STEP: f64 = 1.0;

#[derive(Default)]
pub struct ClockWatch {
    /// How far the clock was ahead of the monotonic one, at the least and at the most.
    lead: Option<(f64, f64)>,
}

impl ClockWatch {
    /// The clock showed `reading` at some time in `asked`. Gives any step since the last reading.
    pub fn step(&mut self, asked: Range<Duration>, reading: f64) -> Option<f64> {
        let [least, most] = [asked.end, asked.start].map(|time| reading - time.as_secs_f64());
        let (was_least, was_most) = self.lead.replace((least, most))?;
        let (forward, back) = (least - was_most, most - was_least);
        (forward > LEAST_STEP)
            .then_some(forward)
            .or((back < -LEAST_STEP).then_some(back))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_answer_is_no_step_and_a_step_is_told_once() {
        let (mut watch, at) = (ClockWatch::default(), Duration::from_secs);
        assert_eq!(watch.step(at(0)..at(0), 100.0), None);
        assert_eq!(watch.step(at(1)..at(9), 108.0), None);
        assert_eq!(watch.step(at(10)..at(10), 110.0), None);
        assert_eq!(watch.step(at(11)..at(11), 171.0), Some(60.0));
        assert_eq!(watch.step(at(12)..at(12), 172.0), None);
        assert_eq!(watch.step(at(13)..at(13), 143.0), Some(-30.0));
    }
}
