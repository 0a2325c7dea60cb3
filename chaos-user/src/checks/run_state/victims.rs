//! What a `kill` or a `restart` hit, and whether it came back. This is part of `report.json`.

use serde::Serialize;

use super::{FaultState, Hit};

#[derive(Clone, Debug, Serialize)]
pub struct Victim {
    pub name: String,
    pub at: f64,
    /// Seconds from the hit, or `None` if that was not seen to happen.
    pub ended_after: Option<f64>,
    pub came_back_after: Option<f64>,
    #[serde(skip)]
    pub hit: Hit,
    #[serde(skip)]
    pub is_agent: bool,
}

impl FaultState {
    pub(super) fn add_victim(&mut self, name: String, hit: Hit, is_agent: bool) {
        self.victims.push(Victim {
            name,
            at: hit.at,
            ended_after: None,
            came_back_after: None,
            hit,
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
        let away =
            (self.victims.iter_mut()).filter(|it| it.name == name && it.came_back_after.is_none());
        if let Some(victim) = away.max_by_key(|it| it.ended_after.is_some()) {
            victim.came_back_after = Some(seconds);
        }
    }
}
