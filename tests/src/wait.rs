//! Waiting for what sends no event.

use std::thread;
use std::time::{Duration, Instant};

use crate::host;

/// How long a test listens before it calls a connection silent. A busy host cannot fail such a
/// test: it only makes silence more likely.
pub const A_WHILE: Duration = Duration::from_millis(400);

/// The bound on every wait. It turns a hang into a failure, and is no claim about speed.
pub fn patience() -> Duration {
    Duration::from_secs(if host::is_guest() { 240 } else { 45 })
}

#[track_caller]
pub fn eventually(what: &str, condition: impl FnMut() -> bool) {
    assert!(comes_true(condition), "gave up waiting until {what}");
}

/// Waits until `look` finds nothing, or else tells what it found last.
#[track_caller]
pub fn none_left<T: std::fmt::Debug>(what: &str, mut look: impl FnMut() -> Vec<T>) {
    let mut left = Vec::new();
    let is_clear = comes_true(|| {
        left = look();
        left.is_empty()
    });
    assert!(is_clear, "{what} are left: {left:?}");
}

/// For `Drop`, where a second panic would abort the process.
pub(crate) fn comes_true(mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + patience();
    while !condition() {
        if Instant::now() > deadline {
            return false;
        }
        thread::sleep(Duration::from_millis(10));
    }
    true
}
