//! The clock that the programs use.

use std::time::Duration;

use nix::time::{ClockId, clock_gettime};

/// `CLOCK_MONOTONIC`, which no change of the date moves.
pub fn now() -> Duration {
    read(ClockId::CLOCK_MONOTONIC)
}

/// Keeps a recurring task to one part in `share` of a core, within bounds on the pause between turns.
pub struct Pace {
    pub share: u32,
    pub shortest: Duration,
    pub longest: Duration,
}

impl Pace {
    /// Runs the task, and gives its result and when it is next due. The cost is processor time,
    /// so that a busy host does not make it rarer.
    pub fn keep<T>(&self, task: impl FnOnce() -> T) -> (T, Duration) {
        let used = || read(ClockId::CLOCK_THREAD_CPUTIME_ID);
        let before = used();
        let result = task();
        let rest = ((used() - before) * self.share).clamp(self.shortest, self.longest);
        (result, now() + rest)
    }
}

fn read(clock: ClockId) -> Duration {
    clock_gettime(clock).expect("Linux has this clock").into()
}
