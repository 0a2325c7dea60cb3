//! Work done over time, from the best source that the run had.

use super::Series;
use crate::history::Event;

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
        // Agents tell the very moment, where a sample only brackets it.
        let sources = [
            ("tasks completed", &self.reported),
            ("tasks finished", &self.finished.gains),
            ("executions", &self.executed.gains),
        ];
        sources.into_iter().find(|(_, series)| !series.is_empty())
    }
}

impl Sampled {
    fn gain(&mut self, since: Option<f64>, count: u64) {
        let Some(since) = since else { return };
        if count > 0 {
            self.gains.spread(self.latest, since, count as f64);
        }
        self.latest = since;
    }
}
