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
    /// Struck by a fault that the server has yet to carry out.
    Doomed,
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
        let mut killed = Vec::new();
        for notice in self.injector.take_notices() {
            match notice {
                Notice::Activity {
                    agent,
                    service,
                    connection,
                    at,
                    what,
                } => self.note_activity(agent, service, connection, at, what),
                // A killed agent's connection was tidied away; the hit was on the agent.
                Notice::Hit(hit) if self.plan.faults[hit.fault].is_timed_act() => {}
                Notice::Hit(hit) => {
                    let kills = self.plan.faults[hit.fault].kind.kills();
                    killed.extend(kills.then_some((hit.fault, hit.connection)));
                    self.note_hit(hit);
                }
                Notice::Note(text) => self.log.note(&text),
                Notice::Doubt(text) => self.log.doubt(&text),
            }
        }
        for (fault, connection) in killed {
            self.injector.end_tripped(fault, connection);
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
        let is_answer = what == Activity::Answered;
        if is_answer && standing == Some(Standing::Doomed) {
            return;
        }
        let was_refused = what == Activity::Closed && standing == Some(Standing::Unanswered);
        if was_refused && service == chaos_ebpf::DATABASE {
            self.note_turned_away(id, connection);
        }
        let is_absorbed = is_answer && self.absorbs_answer(id, standing == Some(Standing::Struck));
        let event = match what {
            Activity::Opened {
                existing,
                client,
                server,
            } => {
                (self.witnesses.other_server).take_if(|_| service == chaos_ebpf::DATABASE);
                self.standings
                    .extend((!existing).then_some((connection, Standing::Unanswered)));
                Some(Event::ConnectionOpened {
                    connection,
                    agent,
                    service: self.plan.service_name(service).into(),
                    existing,
                    client: Some(client),
                    server: Some(server),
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
            Activity::Tried => matches!(standing, Some(Standing::Struck | Standing::Doomed))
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
        if !is_absorbed {
            let change = self.vitals.note(id, service, what, at);
            self.note_health(id, change, at);
        }
    }

    fn note_hit(&mut self, hit: Hit) {
        let mut pids = Vec::new();
        if self.plan.faults[hit.fault].kind.acts_on_processes() {
            let tripped = self.trip_act(&hit);
            pids = self.fail_on(tripped).unwrap_or_default();
            if pids.is_empty() {
                return self.log.note("a trigger held a connection whose process was not hit: it had exited or is one of pgchaos's, or the fault had just ended");
            }
        }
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
                outside: false,
                connection: Some(connection),
                client: Some(client),
                server: Some(server),
                pids,
                statement,
                outcome: hit.outcome_unknown.then_some(HitOutcome::Unknown),
                commit: hit.commit,
            },
        );
    }
}
