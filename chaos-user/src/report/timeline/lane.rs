//! One agent over time.

use super::{Faults, Gauge, Series};
use crate::history::HealthState;

/// A column that holds several shows the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Condition {
    Gone,
    Unconnected,
    Connected,
    Unknown,
    Unhealthy,
}

#[derive(Default)]
pub struct Lane {
    pub name: String,
    pub tracks: Option<Tracks>,

    pub(super) health: Option<HealthState>,
    connections: u32,
    is_gone: bool,
    had_trouble: bool,
}

#[derive(Default)]
pub struct Tracks {
    pub condition: Series<Gauge<Condition>>,
    pub attempts: Series<u32>,
    pub hits: Series<Faults>,
    pub exits: Series<u32>,
}

impl Lane {
    pub(super) fn new(name: &str, is_drawn: bool) -> Self {
        Self {
            name: name.into(),
            tracks: is_drawn.then(Tracks::default),
            ..Self::default()
        }
    }

    pub(super) fn join(&mut self, is_replacement: bool) {
        self.is_gone = false;
        self.had_trouble |= is_replacement;
        self.health.get_or_insert(match is_replacement {
            true => HealthState::Unhealthy,
            false => HealthState::Healthy,
        });
    }

    pub(super) fn exit(&mut self, since: f64, was_stopped: bool) {
        self.is_gone = true;
        if !was_stopped {
            self.count(since, |tracks| &mut tracks.exits);
        }
    }

    /// Says whether this is a reconnect.
    pub(super) fn open(&mut self, since: f64, existing: bool) -> bool {
        self.connections = self.connections.saturating_add(1);
        if !existing {
            self.count(since, |tracks| &mut tracks.attempts);
        }
        !existing && self.had_trouble
    }

    pub(super) fn close(&mut self) {
        self.connections = self.connections.saturating_sub(1);
    }

    pub(super) fn take_hit(&mut self, since: f64, fault: usize) {
        self.had_trouble = true;
        if let Some(tracks) = &mut self.tracks {
            tracks.hits.add(since, Faults::only(fault));
        }
    }

    pub(super) fn note_condition(&mut self, since: f64) {
        self.had_trouble |= self.health == Some(HealthState::Unhealthy);
        let condition = match self.health {
            _ if self.is_gone => Condition::Gone,
            Some(HealthState::Unhealthy) => Condition::Unhealthy,
            Some(HealthState::Unknown) => Condition::Unknown,
            _ if self.connections > 0 => Condition::Connected,
            _ => Condition::Unconnected,
        };
        if let Some(tracks) = &mut self.tracks {
            tracks.condition.set(since, condition);
        }
    }

    fn count(&mut self, since: f64, track: fn(&mut Tracks) -> &mut Series<u32>) {
        if let Some(tracks) = &mut self.tracks {
            track(tracks).add(since, 1);
        }
    }
}
