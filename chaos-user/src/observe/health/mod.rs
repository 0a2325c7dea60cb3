//! Each agent's health, from what its connections do.
//!
//! Only the service on which an agent was hit can show that it is over the hit.

#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;
use utoipa::ToSchema;

use crate::experiment::ServiceId;
use crate::history::HealthState;
use crate::kernel::Activity;
use crate::target::AgentId;

/// An event loop closes a dead socket at once, even if it has no use for it. An agent that
/// closes it later has come back to use it.
const TIDYING_UP: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = Agents)]
pub struct Headcount {
    pub healthy: usize,
    pub unhealthy: usize,
    pub unknown: usize,
}

#[derive(Default)]
pub struct HealthTracker {
    agents: BTreeMap<AgentId, AgentHealth>,
    /// Exited agents whose places newcomers can take, the longest gone first.
    vacancies: VecDeque<AgentId>,
    count: Headcount,
}

#[derive(Default)]
struct AgentHealth {
    connected: BTreeSet<ServiceId>,
    has_been_answered: bool,
    has_exited: bool,
    /// It exited, or never got in. An answer from any service ends that.
    is_down: bool,
    /// It is down because of a fault on its processes.
    is_hindered: bool,
    /// Each service's last hit since that service's last answer.
    unanswered: BTreeMap<ServiceId, UnansweredHit>,
}

struct UnansweredHit {
    at: Duration,
    /// The agent needed the service then, or has since.
    is_felt: bool,
}

impl AgentHealth {
    fn state(&self) -> HealthState {
        if self.is_down || self.unanswered.values().any(|hit| hit.is_felt) {
            HealthState::Unhealthy
        } else if self.unanswered.is_empty() {
            HealthState::Healthy
        } else {
            HealthState::Unknown
        }
    }

    fn note(&mut self, service: ServiceId, what: &Activity, at: Duration) {
        let tries = match *what {
            Activity::Opened { existing, .. } => {
                self.connected.insert(service);
                self.has_been_answered |= existing;
                !existing
            }
            Activity::Answered => {
                (self.has_been_answered, self.is_down, self.is_hindered) = (true, false, false);
                self.unanswered.remove(&service);
                false
            }
            Activity::Struck { busy, .. } => {
                let is_felt = self.unanswered.get(&service).is_some_and(|it| it.is_felt);
                let hit = UnansweredHit { at, is_felt };
                self.unanswered.insert(service, hit);
                busy
            }
            Activity::Tried => true,
            Activity::Released => {
                (self.unanswered.get(&service)).is_some_and(|it| at > it.at + TIDYING_UP)
            }
            Activity::Closed => {
                self.is_down |= !self.has_been_answered && self.state() == HealthState::Healthy;
                false
            }
        };
        if let Some(hit) = self.unanswered.get_mut(&service) {
            hit.is_felt |= tries;
        }
    }
}

impl HealthTracker {
    pub fn count(&self) -> Headcount {
        self.count
    }

    /// Gives the exited agent that this one replaces. Either way, one that comes back is
    /// unhealthy until it is answered.
    pub fn join(&mut self, agent: AgentId, may_replace: bool) -> Option<AgentId> {
        self.vacancies.retain(|&other| other != agent);
        let replaced = (may_replace && !self.agents.contains_key(&agent))
            .then(|| self.vacancies.pop_front())
            .flatten();
        let before = self.agents.remove(&replaced.unwrap_or(agent));
        self.count.healthy += usize::from(before.is_none());
        let mut health = before.unwrap_or_default();
        // Only the reasons for its being unhealthy carry over.
        health.connected.clear();
        (health.has_been_answered, health.has_exited) = (false, false);
        self.agents.insert(agent, health);
        replaced
    }

    /// Gives the new state, if it is one.
    pub fn exit(&mut self, agent: AgentId) -> Option<HealthState> {
        self.vacancies
            .extend(self.agents.contains_key(&agent).then_some(agent));
        self.change(agent, |health| {
            (health.has_exited, health.is_down) = (true, true)
        })
    }

    /// Gives the new state, if it is one.
    pub fn note(
        &mut self,
        agent: AgentId,
        service: ServiceId,
        what: &Activity,
        at: Duration,
    ) -> Option<HealthState> {
        self.change(agent, |health| {
            if !health.has_exited {
                health.note(service, what, at);
            }
        })
    }

    /// A fault keeps the agent from its work. Gives the new state, if it is one.
    pub fn mark_unhealthy(&mut self, agent: AgentId) -> Option<HealthState> {
        self.change(agent, |health| {
            (health.is_down, health.is_hindered) = (true, true)
        })
    }

    /// Undoes [`Self::mark_unhealthy`]. With `wholly`, it also forgets the hits on the agent's
    /// connections, though no answer has come. Gives the new state, if it is one.
    pub fn mark_healthy(&mut self, agent: AgentId, wholly: bool) -> Option<HealthState> {
        self.change(agent, |health| {
            (health.is_down, health.is_hindered) = (health.has_exited, false);
            health.unanswered.retain(|_, _| !wholly);
        })
    }

    /// Whether no agent that a fault hit is still failing. `may_return` says whether an exited
    /// one is worth waiting for.
    pub fn have_recovered(&self, may_return: bool) -> bool {
        let is_unhealthy = |health: &AgentHealth| {
            health.state() == HealthState::Unhealthy
                && (health.is_hindered || !health.unanswered.is_empty())
                && (may_return || !health.has_exited)
        };
        !self.agents.values().any(is_unhealthy)
    }

    pub fn have_all_connected(&self) -> bool {
        self.alive().all(|health| !health.connected.is_empty())
    }

    pub fn have_all_connected_to(&self, service: ServiceId) -> bool {
        self.alive().all(|it| it.connected.contains(&service))
    }

    pub fn have_all_been_answered(&self) -> bool {
        self.alive().all(|health| health.has_been_answered)
    }

    fn alive(&self) -> impl Iterator<Item = &AgentHealth> {
        self.agents.values().filter(|health| !health.has_exited)
    }

    fn change(
        &mut self,
        agent: AgentId,
        change: impl FnOnce(&mut AgentHealth),
    ) -> Option<HealthState> {
        let health = self.agents.get_mut(&agent)?;
        let before = health.state();
        change(health);
        let state = health.state();
        *self.count.of(before) -= 1;
        *self.count.of(state) += 1;
        (before != state).then_some(state)
    }
}

impl FromIterator<HealthState> for Headcount {
    fn from_iter<I: IntoIterator<Item = HealthState>>(states: I) -> Self {
        let mut count = Self::default();
        states.into_iter().for_each(|state| *count.of(state) += 1);
        count
    }
}

impl Headcount {
    fn of(&mut self, state: HealthState) -> &mut usize {
        match state {
            HealthState::Healthy => &mut self.healthy,
            HealthState::Unhealthy => &mut self.unhealthy,
            HealthState::Unknown => &mut self.unknown,
        }
    }
}
