//! What the acts do to the history, and to the agents' health.

use std::net::SocketAddr;

use anyhow::Result;

use super::victims::Victim;
use crate::history::{Event, HealthState};
use crate::kernel::{Activity, Glimpse, now};
use crate::run::notices::Standing;
use crate::run::session::Session;
use crate::target::AgentId;

/// What one hit landed on.
#[derive(Default)]
pub struct Blow {
    name: String,
    is_outside: bool,
    connection: Option<u64>,
    ends: Option<(SocketAddr, SocketAddr)>,
    pids: Vec<u32>,
}

impl Blow {
    pub(super) fn on(victim: &Victim) -> Self {
        Self {
            name: victim.name.clone(),
            is_outside: victim.agent.is_none(),
            pids: victim.pids(),
            ..Self::default()
        }
    }

    pub(super) fn outside(name: &str) -> Self {
        Self {
            name: name.into(),
            is_outside: true,
            ..Self::default()
        }
    }
}

impl Session<'_> {
    pub(super) fn record_blow(&mut self, fault: usize, firing: u32, blow: Blow) {
        self.log.record(Event::Hit {
            fault,
            kind: self.plan.faults[fault].kind.name().into(),
            service: self.plan.faults[fault].service.clone(),
            firing,
            agent: blow.name,
            outside: blow.is_outside,
            connection: blow.connection,
            client: blow.ends.map(|(client, _)| client),
            server: blow.ends.map(|(_, server)| server),
            pids: blow.pids,
            statement: None,
            outcome: None,
            commit: None,
        });
    }

    pub(super) fn blow_on(&self, connection: &Glimpse) -> Blow {
        Blow {
            name: self.name(connection.agent),
            connection: Some(connection.cookie),
            ends: Some((connection.client, connection.server)),
            ..Blow::default()
        }
    }

    /// The server is about to end these. Until it has, their answers show no recovery.
    pub(super) fn doom(&mut self, connections: &[Glimpse]) -> Result<()> {
        self.catch_up();
        connections.iter().for_each(|it| self.injector.strike(it));
        self.catch_up();
        for connection in connections {
            if let Some(standing) = self.standings.get_mut(&connection.cookie) {
                *standing = Standing::Doomed;
            }
        }
        self.injector.expect_answers()
    }

    /// Those that the server has not ended after all may show that they work.
    pub(super) fn reprieve(&mut self) -> Result<()> {
        self.catch_up();
        let doomed = self
            .standings
            .values_mut()
            .filter(|it| **it == Standing::Doomed);
        doomed.for_each(|standing| *standing = Standing::Struck);
        self.injector.expect_answers()
    }

    /// An attempt to connect has ended with no answer. If a fault has shut the server, it is a hit.
    pub fn note_turned_away(&mut self, agent: AgentId, connection: u64) {
        let Some((fault, firing)) = self.acts.chores.shutting_the_server() else {
            return;
        };
        let what = Activity::Struck {
            busy: true,
            awaiting: false,
        };
        let change = self.vitals.note(agent, chaos_ebpf::DATABASE, what, now());
        self.note_health(agent, change, now());
        let (name, connection) = (self.name(agent), Some(connection));
        self.record_blow(
            fault,
            firing,
            Blow {
                name,
                connection,
                ..Blow::default()
            },
        );
        let renewed = self.injector.expect_answers();
        self.fail_on(renewed);
    }

    /// Makes the agent unhealthy until it is answered. False if it was so already.
    pub fn fell(&mut self, agent: AgentId) -> bool {
        let change = self.vitals.fell(agent);
        self.note_health(agent, change, now());
        change == Some(HealthState::Unhealthy)
    }

    pub(super) fn revive(&mut self, agent: AgentId, wholly: bool) {
        let change = self.vitals.revive(agent, wholly);
        self.note_health(agent, change, now());
    }

    /// For where an error cannot be passed up: the run is rolled back, and exits 5.
    pub fn fail_on<T>(&mut self, outcome: Result<T>) -> Option<T> {
        if let Err(error) = &outcome {
            self.log.fail(&format!("{error:#}"));
            self.must_stop = true;
        }
        outcome.ok()
    }
}
