//! Puts what the kernel reports into the history.

use std::time::Duration;

use super::session::Session;
use crate::experiment::ServiceId;
use crate::history::{Event, HitOutcome};
use crate::kernel::{Activity, Hit, Notice};
use crate::observe::mask_literals;
use crate::target::{AgentId, Change};

/// After each hit, every connection reports a try and an answer. Only these connections' are news.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Unanswered,
    Struck,
}

impl Session<'_> {
    /// Deals with what the kernel has reported so far.
    pub fn catch_up(&mut self) {
        self.injector.attend(&mut self.roster);
        let (joined, left): (Vec<_>, Vec<_>) = self
            .roster
            .take_changes()
            .into_iter()
            .partition(|change| matches!(change, Change::Joined(_)));
        // Started agents join when they start. The others leave first, to make room.
        for change in left
            .into_iter()
            .chain(joined)
            .filter(|_| self.swarm.is_none())
            .collect::<Vec<_>>()
        {
            match change {
                Change::Joined(agent) => {
                    self.join(agent, self.roster.agent(agent).pids.first().copied())
                }
                Change::Left(agent) => self.leave(agent, None),
            }
        }
        for notice in self.injector.take_notices() {
            match notice {
                Notice::Activity {
                    agent,
                    service,
                    connection,
                    at,
                    what,
                } => self.note_activity(agent, service, connection, at, what),
                Notice::Hit(hit) => self.note_hit(hit),
                Notice::Note(text) => self.log.note(&text),
                Notice::Doubt(text) => self.log.doubt(&text),
            }
        }
    }

    fn note_activity(
        &mut self,
        id: AgentId,
        service: ServiceId,
        connection: u64,
        at: Duration,
        what: Activity,
    ) {
        let (agent, standing) = (self.name(id), self.standings.get(&connection).copied());
        let event = match what {
            Activity::Opened { existing, client } => {
                self.standings
                    .extend((!existing).then_some((connection, Standing::Unanswered)));
                Some(Event::ConnectionOpened {
                    connection,
                    agent,
                    service: self.plan.service_name(service).into(),
                    existing,
                    client: Some(client),
                })
            }
            Activity::Struck { busy, awaiting } => {
                self.standings.insert(connection, Standing::Struck);
                Some(Event::ConnectionStruck {
                    connection,
                    agent,
                    busy,
                    awaiting,
                })
            }
            Activity::Tried => (standing == Some(Standing::Struck))
                .then_some(Event::ConnectionTried { connection, agent }),
            Activity::Answered => self
                .standings
                .remove(&connection)
                .map(|_| Event::ConnectionAnswered { connection, agent }),
            Activity::Released => Some(Event::ConnectionReleased { connection, agent }),
            Activity::Closed => {
                self.standings.remove(&connection);
                Some(Event::ConnectionClosed { connection, agent })
            }
        };
        event
            .into_iter()
            .for_each(|event| self.log.record_at(at, event));
        let change = self.vitals.note(id, service, what, at);
        self.note_health(id, change, at);
    }

    fn note_hit(&mut self, hit: Hit) {
        let Hit {
            fault,
            connection,
            client,
            server,
            ..
        } = hit;
        let (kind, firing) = (
            self.plan.faults[fault].kind.name().into(),
            self.schedule.firing(fault, hit.counted),
        );
        let statement = hit.statement.map(|sql| {
            if self.plan.show_literals {
                self.log.scrubbed(&sql)
            } else {
                mask_literals(&sql)
            }
        });
        self.log.record_at(
            hit.at,
            Event::Hit {
                fault,
                kind,
                service: self.plan.faults[fault].service.clone(),
                firing,
                agent: self.name(hit.agent),
                connection,
                client,
                server,
                statement,
                outcome: hit.outcome_unknown.then_some(HitOutcome::Unknown),
            },
        );
    }
}
