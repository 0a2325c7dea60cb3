//! When the compared data changed, as its samples tell.

#[derive(Default)]
pub struct DataChanges {
    pub sampled: Option<f64>,
    /// The time of the latest sample that differed from the one before.
    pub changed: Option<f64>,
    /// What differed in that sample.
    pub tables: Vec<String>,
    pub longest_pause: f64,
}

impl DataChanges {
    pub(super) fn sample(&mut self, at: f64, changed: Vec<String>) {
        self.sampled = Some(at);
        if !changed.is_empty() {
            let pause = self.changed.replace(at).map_or(0.0, |before| at - before);
            self.longest_pause = self.longest_pause.max(pause);
            self.tables = changed;
        }
    }

    /// For how many seconds after `since` the samples have shown no change.
    pub fn quiet_after(&self, since: f64) -> f64 {
        self.sampled.unwrap_or(0.0) - self.changed.unwrap_or(0.0).max(since)
    }
}
