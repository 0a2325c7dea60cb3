//! The agents' health, and the abort that rests on it.

use std::time::Duration;

use super::session::Session;
use crate::history::{Event, HealthState};
use crate::kernel::now;
use crate::observe::Headcount;
use crate::target::AgentId;

impl Session<'_> {
    /// `[health]` speaks for every agent at once.
    pub fn headcount(&self) -> Headcount {
        let watched = self.vitals.count();
        let all = (watched.healthy + watched.unhealthy + watched.unknown).max(1);
        match (&self.probe, self.probe_passes) {
            (None, _) => watched,
            (_, None) => Headcount {
                unknown: all,
                ..Headcount::default()
            },
            (_, Some(true)) => Headcount {
                healthy: all,
                ..Headcount::default()
            },
            (_, Some(false)) => Headcount {
                unhealthy: all,
                ..Headcount::default()
            },
        }
    }

    pub fn weigh_abort(&mut self) {
        self.update_abort(now());
        if self.is_armed
            && !self.must_stop
            && let Some(abort) = self
                .abort
                .as_ref()
                .filter(|abort| abort.due().is_some_and(|due| due <= now()))
        {
            self.abort_because(abort.reason());
        }
    }

    fn update_abort(&mut self, at: Duration) {
        let count = self.headcount();
        if self.is_armed
            && let Some(holds) = self
                .abort
                .as_mut()
                .and_then(|abort| abort.update(count, at))
        {
            self.log.record_at(at, Event::AbortCondition { holds });
        }
    }

    pub fn abort_because(&mut self, reason: String) {
        self.log.record(Event::Aborted { reason });
        self.must_stop = true;
    }

    pub fn note_probe(&mut self, healthy: bool, detail: &str) {
        let story = &self.log.story;
        let is_awaited = story.rolled_back.is_some()
            && story.settled.is_none()
            && story.health_after_rollback.is_none();
        if self.probe_passes.replace(healthy) != Some(healthy) || is_awaited {
            self.log.record(Event::SwarmHealth {
                healthy,
                detail: self.log.scrubbed(detail),
            });
        }
    }

    pub fn note_health(&mut self, id: AgentId, change: Option<HealthState>, at: Duration) {
        if let Some(state) = change {
            self.log.record_at(
                at,
                Event::AgentHealth {
                    agent: self.name(id),
                    state,
                },
            );
            self.update_abort(at);
        }
    }
}
