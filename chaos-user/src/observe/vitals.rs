//! Each agent's health, from what its connections do.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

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

#[derive(Clone, Copy)]
struct Vital {
    state: HealthState,
    has_connected: bool,
    has_been_answered: bool,
    has_exited: bool,
    /// The last hit since its last answer.
    struck: Option<Duration>,
}

impl Vitals {
    pub fn count(&self) -> Headcount {
        self.count
    }

    #[cfg(test)]
    fn state(&self, agent: AgentId) -> Option<HealthState> {
        self.agents.get(&agent).map(|vital| vital.state)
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
        let (state, struck) = before.map_or((HealthState::Healthy, None), |before| {
            (before.state, before.struck)
        });
        self.agents.insert(
            agent,
            Vital {
                state,
                struck,
                has_connected: false,
                has_been_answered: false,
                has_exited: false,
            },
        );
        replaced
    }

    /// Gives the new state, if it is one.
    pub fn exit(&mut self, agent: AgentId) -> Option<HealthState> {
        self.agents.get_mut(&agent)?.has_exited = true;
        self.vacancies.push_back(agent);
        self.set(agent, HealthState::Unhealthy)
    }

    /// Gives the new state, if it is one.
    pub fn note(&mut self, agent: AgentId, what: Activity, at: Duration) -> Option<HealthState> {
        let vital = self
            .agents
            .get_mut(&agent)
            .filter(|vital| !vital.has_exited)?;
        let is_unknown = vital.state == HealthState::Unknown;
        let state = match what {
            Activity::Opened { existing, .. } => {
                vital.has_connected = true;
                vital.has_been_answered |= existing;
                (is_unknown && !existing).then_some(HealthState::Unhealthy)?
            }
            Activity::Answered => {
                (vital.has_been_answered, vital.struck) = (true, None);
                HealthState::Healthy
            }
            Activity::Struck { busy, .. } => {
                vital.struck = Some(at);
                if busy || vital.state == HealthState::Unhealthy {
                    HealthState::Unhealthy
                } else {
                    HealthState::Unknown
                }
            }
            Activity::Tried if is_unknown => HealthState::Unhealthy,
            Activity::Released if is_unknown && at > vital.struck? + TIDYING_UP => {
                HealthState::Unhealthy
            }
            Activity::Closed if !vital.has_been_answered && !is_unknown => HealthState::Unhealthy,
            _ => return None,
        };
        self.set(agent, state)
    }

    /// Whether no agent that a fault hit is still failing. `may_return` says whether an exited
    /// one is worth waiting for.
    pub fn have_recovered(&self, may_return: bool) -> bool {
        let is_ailing = |vital: &Vital| {
            vital.state == HealthState::Unhealthy
                && vital.struck.is_some()
                && (may_return || !vital.has_exited)
        };
        !self.agents.values().any(is_ailing)
    }

    pub fn have_all_connected(&self) -> bool {
        self.agents
            .values()
            .all(|vital| vital.has_connected || vital.has_exited)
    }

    pub fn have_all_been_answered(&self) -> bool {
        self.agents
            .values()
            .all(|vital| vital.has_been_answered || vital.has_exited)
    }

    fn set(&mut self, agent: AgentId, state: HealthState) -> Option<HealthState> {
        let before = std::mem::replace(&mut self.agents.get_mut(&agent)?.state, state);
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

#[cfg(test)]
mod tests {
    use HealthState::*;

    use super::*;

    fn opened(existing: bool) -> Activity {
        Activity::Opened {
            existing,
            client: "127.0.0.1:1".parse().unwrap(),
        }
    }

    /// The state of an agent with an open connection, after activities at these milliseconds.
    fn after(activities: &[(u64, Activity)]) -> HealthState {
        let mut vitals = Vitals::default();
        vitals.join(0, true);
        vitals.note(0, opened(true), Duration::ZERO);
        for &(at, what) in activities {
            vitals.note(0, what, Duration::from_millis(at));
        }
        vitals.state(0).unwrap()
    }

    #[test]
    fn a_busy_agent_is_unhealthy_until_it_is_answered_and_a_handshake_is_no_answer() {
        let (hit, reconnect) = (
            (
                1,
                Activity::Struck {
                    busy: true,
                    awaiting: true,
                },
            ),
            (2, opened(false)),
        );
        assert_eq!(after(&[hit, reconnect]), Unhealthy);
        assert_eq!(after(&[hit, reconnect, (3, Activity::Answered)]), Healthy);
    }

    #[test]
    fn an_idle_agent_is_unknown_until_it_tries() {
        let hit = (
            1,
            Activity::Struck {
                busy: false,
                awaiting: false,
            },
        );
        assert_eq!(
            after(&[hit, (2, Activity::Closed), (3, Activity::Released)]),
            Unknown
        );
        assert_eq!(after(&[hit, (900, Activity::Released)]), Unhealthy);
        assert_eq!(after(&[hit, (900, Activity::Tried)]), Unhealthy);
    }

    #[test]
    fn an_agent_that_never_gets_in_is_unhealthy() {
        let mut vitals = Vitals::default();
        vitals.join(0, true);
        vitals.note(0, opened(false), Duration::ZERO);
        assert_eq!(
            vitals.note(0, Activity::Closed, Duration::ZERO),
            Some(Unhealthy)
        );
    }

    #[test]
    fn a_newcomer_takes_an_exited_agents_place() {
        let mut vitals = Vitals::default();
        vitals.join(0, true);
        vitals.exit(0);
        assert_eq!(vitals.join(1, true), Some(0));
        assert_eq!(
            vitals.count(),
            Headcount {
                healthy: 0,
                unhealthy: 1,
                unknown: 0
            }
        );
        vitals.note(1, Activity::Answered, Duration::ZERO);
        assert_eq!(
            vitals.count(),
            Headcount {
                healthy: 1,
                unhealthy: 0,
                unknown: 0
            }
        );
    }
}
