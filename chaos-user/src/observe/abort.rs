//! The abort condition, and the window for which it must hold.

use std::time::Duration;

use super::Headcount;
use crate::experiment::{Abort, Amount, Comparison, Counted};

pub struct AbortWindow {
    abort: Abort,
    holds_since: Option<Duration>,
}

impl AbortWindow {
    pub fn new(abort: Abort) -> Self {
        Self {
            abort,
            holds_since: None,
        }
    }

    /// With no agent to count, nothing is known, and the condition does not hold.
    pub fn holds_for(&self, count: Headcount) -> bool {
        let (condition, known) = (self.abort.condition, count.healthy + count.unhealthy);
        let counted = match condition.counted {
            Counted::HealthyAgents => count.healthy,
            Counted::UnhealthyAgents => count.unhealthy,
        } as f64;
        let (value, limit) = match condition.limit {
            Amount::Percent(percent) => (counted * 100.0, percent * known as f64),
            Amount::Count(limit) => (counted, limit.into()),
        };
        known > 0
            && match condition.comparison {
                Comparison::Below => value < limit,
                Comparison::AtMost => value <= limit,
                Comparison::Above => value > limit,
                Comparison::AtLeast => value >= limit,
            }
    }

    /// Gives whether the condition holds, if that has changed.
    pub fn update(&mut self, count: Headcount, now: Duration) -> Option<bool> {
        let holds = self.holds_for(count);
        let has_changed = holds != self.holds_since.is_some();
        self.holds_since = holds.then(|| self.holds_since.unwrap_or(now));
        has_changed.then_some(holds)
    }

    /// When the run aborts, unless the condition breaks first.
    pub fn due(&self) -> Option<Duration> {
        self.holds_since.map(|since| since + self.abort.window)
    }

    pub fn reason(&self) -> String {
        let window = humantime::format_duration(self.abort.window);
        format!("{} held for {window}", self.abort.condition)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::experiment::Condition;

    fn under_half_for_ten_seconds() -> AbortWindow {
        let condition = Condition {
            counted: Counted::HealthyAgents,
            comparison: Comparison::Below,
            limit: Amount::Percent(50.0),
        };
        let window = Duration::from_secs(10);
        AbortWindow::new(Abort { condition, window })
    }

    fn count(healthy: usize, unhealthy: usize, unknown: usize) -> Headcount {
        Headcount {
            healthy,
            unhealthy,
            unknown,
        }
    }

    #[test]
    fn half_is_not_under_half_and_the_unknown_are_left_out() {
        let window = under_half_for_ten_seconds();
        assert!(!window.holds_for(count(2, 2, 0)));
        assert!(window.holds_for(count(1, 2, 0)));
        assert!(!window.holds_for(count(1, 0, 9)));
        assert!(!window.holds_for(count(0, 0, 4)));
    }

    #[test]
    fn the_window_runs_from_the_last_break() {
        let (mut window, at) = (under_half_for_ten_seconds(), Duration::from_secs);
        assert_eq!(window.update(count(0, 4, 0), at(1)), Some(true));
        assert_eq!(window.update(count(1, 3, 0), at(5)), None);
        assert_eq!(window.due(), Some(at(11)));
        assert_eq!(window.update(count(4, 0, 0), at(10)), Some(false));
        assert_eq!(window.due(), None);
        window.update(count(0, 4, 0), at(12));
        assert_eq!(window.due(), Some(at(22)));
    }
}
