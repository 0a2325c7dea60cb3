//! What a `kill` or a `restart` hit, and whether it came back. This is part of `report.json`.

use serde::Serialize;

use super::{FaultStory, Story, Strike};

#[derive(Clone, Debug, Serialize)]
pub struct Victim {
    pub name: String,
    pub at: f64,
    /// Seconds from the hit, or `None` if that was not seen to happen.
    pub ended_after: Option<f64>,
    pub came_back_after: Option<f64>,
    #[serde(skip)]
    pub strike: Strike,
    #[serde(skip)]
    pub is_agent: bool,
}

impl Story {
    /// Whether a `restart` had the server down at some time between these.
    pub fn was_restarting(&self, from: f64, until: f64) -> bool {
        let mut victims = self.faults.iter().flat_map(|fault| &fault.victims);
        victims.any(|it| {
            !self.kind_of(it.strike).kills() && it.at <= until && self.way_clear(it.strike) >= from
        })
    }
}

impl FaultStory {
    pub(super) fn add_victim(&mut self, name: String, strike: Strike, is_agent: bool) {
        self.victims.push(Victim {
            name,
            at: strike.at,
            ended_after: None,
            came_back_after: None,
            strike,
            is_agent,
        });
    }

    pub(super) fn end_victim(&mut self, name: &str, at: f64) {
        let mut victims = self.victims.iter_mut();
        if let Some(victim) = victims.rfind(|it| it.name == name && it.ended_after.is_none()) {
            victim.ended_after = Some(at - victim.at);
        }
    }

    /// The user's own restart is not seen to end the server.
    pub(super) fn return_victim(&mut self, name: &str, seconds: f64) {
        let away = self
            .victims
            .iter_mut()
            .filter(|it| it.name == name && it.came_back_after.is_none());
        if let Some(victim) = away.max_by_key(|it| it.ended_after.is_some()) {
            victim.came_back_after = Some(seconds);
        }
    }
}
