//! How often an agent sends requests, as the samples show it.

use std::ops::Range;

#[derive(Default)]
pub struct Pace {
    pub last_request: Option<f64>,
    /// When it was last seen to await an answer, or 0.
    pub last_wait: f64,
    /// The two longest times between requests, outages aside. The longer comes first.
    pub longest_pauses: [f64; 2],
    pub longest_pause_since_outage: Option<Range<f64>>,
}

impl Pace {
    /// `recovered` is when its latest outage ended: 0 if it had none, and `at` if that goes on.
    pub(super) fn note_request(&mut self, at: f64, recovered: f64) {
        let Some(previous) = self.last_request.replace(at) else {
            return;
        };
        let start = previous.max(recovered);
        let ([longest, second], length) = (self.longest_pauses, at - start);
        self.longest_pauses = [longest.max(length), second.max(longest.min(length))];
        let kept = self.longest_pause_since_outage.take();
        let kept = kept.filter(|it| it.start >= recovered && it.end - it.start > length);
        self.longest_pause_since_outage = kept.or(Some(start..at));
    }
}
