//! Work done over time, from the best source that the run had.

use super::Series;
use super::series::Column;
use crate::history::Event;

/// A sample's gain was made since the sample before. But samples that show no change are not
/// recorded, so a longer gap than this was a standstill and not slow work.
const LONGEST_SAMPLE_GAP: f64 = 0.5;
const SLICES: u8 = 16;

impl Column for f64 {
    fn then(self, later: Self) -> Self {
        self + later
    }
}

#[derive(Default)]
pub struct Throughput {
    finished: Sampled,
    executed: Sampled,
    executed_total: Option<u64>,
    reported: Series<f64>,
}

#[derive(Default)]
struct Sampled {
    gains: Series<f64>,
    latest: f64,
}

impl Throughput {
    /// `since` is `None` before the timeline's origin.
    pub(super) fn take(&mut self, since: Option<f64>, event: &Event) {
        match event {
            Event::Tasks { finished, .. } => self.finished.gain(since, *finished),
            Event::Executed { total } | Event::Executions { total, .. } => {
                let before = self.executed_total.replace(*total).unwrap_or(*total);
                if matches!(event, Event::Executed { .. }) {
                    self.executed.gain(since, total.saturating_sub(before));
                }
            }
            Event::AgentEvent(said) if said.name == "task_completed" => since
                .into_iter()
                .for_each(|since| self.reported.add(since, 1.0)),
            _ => {}
        }
    }

    /// What is counted, and how many over time.
    pub fn best(&self) -> Option<(&'static str, &Series<f64>)> {
        let sources = [
            ("tasks finished", &self.finished.gains),
            ("executions", &self.executed.gains),
            ("tasks reported done", &self.reported),
        ];
        sources.into_iter().find(|(_, series)| !series.is_empty())
    }
}

impl Sampled {
    fn gain(&mut self, since: Option<f64>, count: u64) {
        let Some(since) = since else { return };
        let gap = (since - self.latest).min(LONGEST_SAMPLE_GAP);
        self.latest = since;
        for slice in (0..SLICES).filter(|_| count > 0) {
            let back = gap * (f64::from(slice) + 0.5) / f64::from(SLICES);
            self.gains
                .add(since - back, count as f64 / f64::from(SLICES));
        }
    }
}
