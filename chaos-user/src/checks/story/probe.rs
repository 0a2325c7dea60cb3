//! The times when `[health]` failed.

use super::{Story, Strike};

pub struct Failing {
    pub from: f64,
    pub until: Option<f64>,
}

impl Story {
    pub(super) fn take_probe(&mut self, passes: bool, at: f64) {
        self.health_passes = Some(passes);
        // What follows the settling is pgchaos stopping the agents.
        if self.settled.is_some() {
            return;
        }
        if self.rolled_back.is_some() {
            self.health_after_rollback = Some(passes);
        }
        match self
            .probe_failures
            .last_mut()
            .filter(|it| it.until.is_none())
        {
            Some(failing) => failing.until = passes.then_some(at),
            None if passes => {}
            None => self.probe_failures.push(Failing {
                from: at,
                until: None,
            }),
        }
    }

    pub fn passes_health_check(&self) -> bool {
        match self.revision {
            0 => {
                self.plan.health.is_some()
                    && self.probe_failures.iter().all(|it| it.until.is_some())
            }
            _ => self.health_after_rollback == Some(true),
        }
    }

    /// Of the hits before it ended, the one that stood in the way the longest.
    pub fn hit_behind(&self, failing: &Failing) -> Option<Strike> {
        let hits = self.hits_between(None, 0.0, failing.until.unwrap_or(self.end()));
        hits.max_by(|&a, &b| self.way_clear(a).total_cmp(&self.way_clear(b)))
    }
}
