//! Each agent's health, from what its connections do.
//!
//! Only the service on which an agent was hit can show that it is over the hit.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use crate::experiment::ServiceId;
use crate::history::HealthState;
use crate::kernel::Activity;
use crate::target::AgentId;

/// An event loop closes a dead socket at once, even if it has no use for it. An agent that
/// closes it later has come back to use it.
const TIDYING_UP: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Headcount {
    pub healthy: usize,
    pub unhealthy: usize,
    pub unknown: usize,
}

#[derive(Default)]
pub struct Vitals {
    agents: BTreeMap<AgentId, Vital>,
    /// Exited agents whose places newcomers can take, the longest gone first.
    vacancies: VecDeque<AgentId>,
    count: Headcount,
}

#[derive(Default)]
struct Vital {
    connected: BTreeSet<ServiceId>,
    has_been_answered: bool,
    has_exited: bool,
    /// It exited, or never got in. An answer from any service ends that.
    is_down: bool,
    /// A fault on its processes is why.
    was_felled: bool,
    /// Each service's last hit since that service's last answer.
    wounds: BTreeMap<ServiceId, Wound>,
}

struct Wound {
    at: Duration,
    /// The agent needed the service then, or has since.
    is_felt: bool,
}

impl Vital {
    fn state(&self) -> HealthState {
        if self.is_down || self.wounds.values().any(|wound| wound.is_felt) {
            HealthState::Unhealthy
        } else if self.wounds.is_empty() {
            HealthState::Healthy
        } else {
            HealthState::Unknown
        }
    }

    fn note(&mut self, service: ServiceId, what: Activity, at: Duration) {
        let tries = match what {
            Activity::Opened { existing, .. } => {
                self.connected.insert(service);
                self.has_been_answered |= existing;
                !existing
            }
            Activity::Answered => {
                (self.has_been_answered, self.is_down, self.was_felled) = (true, false, false);
                self.wounds.remove(&service);
                false
            }
            Activity::Struck { busy, .. } => {
                let is_felt = self.wounds.get(&service).is_some_and(|it| it.is_felt);
                self.wounds.insert(service, Wound { at, is_felt });
                busy
            }
            Activity::Tried => true,
            Activity::Released => {
                (self.wounds.get(&service)).is_some_and(|it| at > it.at + TIDYING_UP)
            }
            Activity::Closed => {
                self.is_down |= !self.has_been_answered && self.state() == HealthState::Healthy;
                false
            }
        };
        if let Some(wound) = self.wounds.get_mut(&service) {
            wound.is_felt |= tries;
        }
    }
}

impl Vitals {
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
        let Vital {
            is_down,
            was_felled,
            wounds,
            ..
        } = before.unwrap_or_default();
        self.agents.insert(
            agent,
            Vital {
                is_down,
                was_felled,
                wounds,
                ..Vital::default()
            },
        );
        replaced
    }

    /// Gives the new state, if it is one.
    pub fn exit(&mut self, agent: AgentId) -> Option<HealthState> {
        self.vacancies
            .extend(self.agents.contains_key(&agent).then_some(agent));
        self.change(agent, |vital| {
            (vital.has_exited, vital.is_down) = (true, true)
        })
    }

    /// Gives the new state, if it is one.
    pub fn note(
        &mut self,
        agent: AgentId,
        service: ServiceId,
        what: Activity,
        at: Duration,
    ) -> Option<HealthState> {
        self.change(agent, |vital| {
            if !vital.has_exited {
                vital.note(service, what, at);
            }
        })
    }

    /// A fault keeps the agent from its work. Gives the new state, if it is one.
    pub fn fell(&mut self, agent: AgentId) -> Option<HealthState> {
        self.change(agent, |vital| {
            (vital.is_down, vital.was_felled) = (true, true)
        })
    }

    /// The agent is over that, and if `wholly` over the hits on its connections too, with no
    /// answer to show for it. Gives the new state, if it is one.
    pub fn revive(&mut self, agent: AgentId, wholly: bool) -> Option<HealthState> {
        self.change(agent, |vital| {
            (vital.is_down, vital.was_felled) = (vital.has_exited, false);
            vital.wounds.retain(|_, _| !wholly);
        })
    }

    /// Whether no agent that a fault hit is still failing. `may_return` says whether an exited
    /// one is worth waiting for.
    pub fn have_recovered(&self, may_return: bool) -> bool {
        let is_ailing = |vital: &Vital| {
            vital.state() == HealthState::Unhealthy
                && (vital.was_felled || !vital.wounds.is_empty())
                && (may_return || !vital.has_exited)
        };
        !self.agents.values().any(is_ailing)
    }

    pub fn have_all_connected(&self) -> bool {
        self.agents
            .values()
            .all(|vital| !vital.connected.is_empty() || vital.has_exited)
    }

    pub fn have_all_connected_to(&self, service: ServiceId) -> bool {
        let mut vitals = self.agents.values();
        vitals.all(|vital| vital.connected.contains(&service) || vital.has_exited)
    }

    pub fn have_all_been_answered(&self) -> bool {
        self.agents
            .values()
            .all(|vital| vital.has_been_answered || vital.has_exited)
    }

    fn change(&mut self, agent: AgentId, change: impl FnOnce(&mut Vital)) -> Option<HealthState> {
        let vital = self.agents.get_mut(&agent)?;
        let before = vital.state();
        change(vital);
        let state = vital.state();
        *self.count.of(before) -= 1;
        *self.count.of(state) += 1;
        (before != state).then_some(state)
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
