//! Work done over time, from the best source that the run had.

use super::Series;
use crate::experiment::Plan;
use crate::history::Event;

/// What was sampled or logged while pgchaos attached is recorded all at once, within this many
/// seconds, and no later than `LATEST_BACKLOG` after the origin.
const BACKLOG: f64 = 0.1;
const LATEST_BACKLOG: f64 = 1.0;
/// Seconds. Over a longer time between two samples, it hardly matters when the first was taken.
const LONG_GAP: f64 = 2.5;

pub struct Throughput {
    finished: Work,
    executed: Work,
    executed_total: Option<u64>,
    reported: Work,
}

#[derive(Default)]
pub struct Work {
    pub gains: Series<f64>,
    /// Earlier gains include work from before the timeline's origin, and so give no rate.
    pub known_from: f64,
    /// The agents were at work before the run, and it is not yet known where the backlog ends.
    is_catching_up: bool,
    first: Option<f64>,
    latest: f64,
}

impl Throughput {
    pub(super) fn of(plan: &Plan) -> Self {
        let work = || Work {
            is_catching_up: !plan.target.selector.is_started(),
            ..Work::default()
        };
        Self {
            finished: work(),
            executed: work(),
            executed_total: None,
            reported: work(),
        }
    }

    /// `since` is `None` before the timeline's origin.
    pub(super) fn take(&mut self, since: Option<f64>, event: &Event) {
        match event {
            Event::Tasks { finished, .. } => self.finished.sample(since, *finished),
            Event::Executed { total } | Event::Executions { total, .. } => {
                let before = self.executed_total.replace(*total).unwrap_or(*total);
                if matches!(event, Event::Executed { .. }) {
                    self.executed.sample(since, total.saturating_sub(before));
                }
            }
            Event::AgentEvent(said) if said.name == "task_completed" => self.reported.one(since),
            _ => {}
        }
    }

    /// What is counted, and how many over time.
    pub fn best(&self) -> Option<(&'static str, &Work)> {
        // Agents tell the very moment, where a sample only brackets it.
        let sources = [
            ("tasks completed", &self.reported),
            ("tasks finished", &self.finished),
            ("executions", &self.executed),
        ];
        sources.into_iter().find(|(_, work)| !work.gains.is_empty())
    }
}

impl Work {
    fn sample(&mut self, since: Option<f64>, count: u64) {
        let Some(since) = since else { return };
        if self.is_catching_up {
            // The first sample after the backlog counts from the last in it, whose time is lost.
            self.is_catching_up = since < *self.first.get_or_insert(since) + BACKLOG;
            if since - self.latest < LONG_GAP {
                self.known_from = since;
            }
        }
        if count > 0 {
            self.gains.spread(self.latest, since, count as f64);
        }
        self.latest = since;
    }

    fn one(&mut self, since: Option<f64>) {
        let Some(since) = since else { return };
        if std::mem::take(&mut self.is_catching_up) && since < LATEST_BACKLOG {
            self.known_from = since + BACKLOG;
        }
        self.gains.add(since, 1.0);
    }
}
