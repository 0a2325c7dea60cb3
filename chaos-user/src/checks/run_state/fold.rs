//! What each record adds to the run state.

use super::ServerAddress;
use super::{
    AgentState, Connection, Executions, Exit, Failing, Hit, HitDetails, Invariant, LogMatch,
    Output, RunState,
};
use crate::history::ClientId;
use crate::history::{Event, HealthState, Record};

impl RunState {
    pub fn take(&mut self, Record { event, at, .. }: Record) {
        self.now = at;
        self.used_servers.take();
        match event {
            Event::AgentJoined {
                agent,
                chosen,
                replaces,
                pid,
            } => {
                self.aliases
                    .extend(pid.map(|pid| (pid.to_string(), agent.clone())));
                self.join(agent, chosen, replaces);
            }
            Event::AgentExited {
                agent,
                code,
                signal,
                stopped: false,
                killed,
                detached,
            } => {
                let agent = self.agent(agent);
                if killed {
                    agent.unanswered_hit = agent.last_hit;
                }
                agent.gone = Some(at);
                agent.exits.push(Exit {
                    at,
                    code,
                    signal,
                    killed,
                    detached,
                    after: agent.last_hit,
                    had_recovered: agent.unanswered_hit.is_none(),
                });
            }
            Event::AgentExited { agent, .. } => self.agent(agent).was_stopped = true,
            Event::OtherDatabase { agent, place } => self.other_database = Some((agent, place)),
            Event::AgentHealth { agent, state } => self.agent(agent).set_health(state, at),
            Event::AgentsActive { sent, waiting } if self.settled.is_none() => {
                (sent.into_iter()).for_each(|agent| self.agent(agent).note_request(at));
                (waiting.into_iter()).for_each(|agent| self.agent(agent).pace.last_wait = at);
            }
            Event::SwarmHealth { healthy, .. } => self.take_health(healthy, at),
            Event::ConnectionOpened {
                connection,
                agent,
                service,
                existing,
                client,
                server,
                unix_socket,
            } => {
                let service = self.plan.service_id(&service);
                let (client, server) = match unix_socket {
                    Some(it) => (
                        Some(ClientId::Backend(it.backend)),
                        Some(ServerAddress::Unix(it.path)),
                    ),
                    None => (
                        client.map(|it| ClientId::Port(it.port())),
                        server.map(ServerAddress::Tcp),
                    ),
                };
                if let Some(client) = client.filter(|_| service == chaos_ebpf::DATABASE) {
                    self.backends
                        .expect(client, &agent, connection, (!existing).then_some(at));
                }
                let opened = self.agent(agent).open(connection, service, existing, at);
                (opened.client, opened.server) = (client, server);
            }
            Event::ConnectionAnswered { connection, agent } => {
                self.agent(agent).answer(connection, at)
            }
            Event::ConnectionStruck {
                connection,
                agent,
                awaiting,
                ..
            } => self.agent(agent).mark_struck(connection, at, awaiting),
            Event::ConnectionTried { connection, agent } => {
                self.on(agent, connection, |it| it.ask(at))
            }
            Event::ConnectionReleased { connection, agent } => {
                self.on(agent, connection, |it| it.release(at))
            }
            Event::ConnectionClosed { connection, agent } => {
                self.on(agent, connection, |it| it.close(at))
            }
            Event::Hit {
                fault,
                service,
                firing,
                agent,
                outside,
                connection,
                statement,
                outcome,
                commit,
                ..
            } => {
                let outcome_unknown = outcome.is_some();
                let hit = Hit {
                    fault,
                    service: self.plan.service_id(&service),
                    at,
                    index: self.hits.len(),
                };
                self.hit(
                    firing,
                    HitDetails {
                        hit,
                        agent,
                        connection,
                        statement,
                        outcome_unknown,
                        commit,
                        is_outside: outside,
                        stack: Vec::new(),
                        is_the_tests: false,
                    },
                );
            }
            Event::HitSource {
                hit,
                stack,
                is_the_tests,
            } if hit < self.hits.len() => {
                (self.hits[hit].stack, self.hits[hit].is_the_tests) = (stack, is_the_tests)
            }
            Event::SuiteBegan => self.suite.get_or_insert_default().heard = at,
            Event::TestBegan { test } => self.suite.get_or_insert_default().begin(test, at),
            Event::TestEnded { test, result } => {
                self.suite.get_or_insert_default().end(test, result, at)
            }
            Event::LoadStarted { fixed_port } => {
                (self.load.started, self.load.fixed_port) = (Some(at), fixed_port)
            }
            Event::Answers { statuses } => self.load.take(statuses),
            Event::AnswersAtTheHit { statuses } => self.load.at_the_hit = statuses,
            Event::RowCounts(rows) => self.load.rows = Some(rows),
            Event::ExpectedAnswers { expected } => self.expected_answers = Some(expected),
            Event::LoadEnded { failure } => {
                (self.load.ended, self.load.failure) = (Some(at), failure)
            }
            Event::VictimEnded { fault, victim } if fault < self.faults.len() => {
                self.faults[fault].end_victim(&victim, at)
            }
            Event::VictimReturned {
                fault,
                victim,
                took_ms,
                ..
            } if fault < self.faults.len() => {
                self.faults[fault].return_victim(&victim, took_ms / 1e3)
            }
            Event::CommitsLost { fault, count } if fault < self.faults.len() => {
                self.faults[fault].commits_lost = Some(count)
            }
            Event::FaultStarted { fault } if fault < self.faults.len() => {
                self.faults[fault].started = Some(at)
            }
            Event::FaultEnded { fault } if fault < self.faults.len() => {
                self.faults[fault].ended = Some(at)
            }
            Event::Tasks {
                counts,
                finished,
                changes,
                asked,
            } => self.tasks.sample((asked, at), counts, finished, changes),
            Event::LiveOwners { owners } => self.tasks.take_owners(at, owners),
            Event::ExecutedButPending { tasks } => {
                if self.onset().is_none() {
                    self.tasks.so_before_the_faults = tasks.iter().cloned().collect();
                }
                self.tasks.executed_but_pending = tasks;
            }
            Event::Call(call) => self.calls.take_call(call, at),
            Event::UnseenTraffic(unseen) => self.calls.take_unseen(unseen),
            Event::LocalService { address } => self.calls.take_local_service(address),
            Event::OtherHost(host) => self.calls.take_other_host(host),
            Event::ExpectedCalls { expected } => self.expected_calls = Some(expected),
            Event::LeasesExpired => self.tasks.leases_expired = Some(at),
            Event::Executed { total } => self.tasks.take_executed(at, total),
            Event::AgentEvent(said) => {
                if let Some(id) = &said.agent_id
                    && self.agents.contains_key(&said.agent)
                    && self.aliases.get(id) != Some(&said.agent)
                {
                    self.aliases.insert(id.clone(), said.agent.clone());
                }
                self.tasks.take_report(at, said);
            }
            Event::Backends {
                connections,
                slots,
                holders,
                view,
            } => self
                .backends
                .sample(at, (connections, slots), holders, view),
            Event::ServerRestarted => self.backends.note_restart(at),
            Event::Observer { connected, detail } => {
                self.backends.note_observer(at, connected, detail)
            }
            Event::Executions {
                phase,
                total,
                repeated,
                nulls,
                column,
            } => drop(self.executions.insert(
                phase,
                Executions {
                    total,
                    repeated,
                    nulls,
                    column,
                },
            )),
            Event::Writes { believed, missing } => {
                let (all_believed, all_missing) = self.looked_up_writes.get_or_insert_default();
                *all_believed += believed;
                all_missing.extend(missing);
            }
            Event::OutputRead { lines, unmatched } => {
                self.output = Some(Output { lines, unmatched })
            }
            Event::Invariant {
                phase,
                sql,
                rows,
                sample,
                passing,
                kept_changing,
            } => self.invariants.push(Invariant {
                phase,
                sql,
                rows,
                sample,
                passing,
                kept_changing,
            }),
            Event::LogMatched {
                agent,
                pattern,
                line,
            } => self.log_matches.push(LogMatch {
                at,
                agent,
                pattern,
                line,
            }),
            Event::Compared { comparison } => self.comparison = Some(comparison),
            Event::Attached { port, .. } => self.port = Some(port),
            Event::Armed { .. } => self.armed = Some(at),
            Event::RolledBack { .. } => self.rolled_back = Some(at),
            Event::Settled { .. } => self.settled = Some(at),
            Event::RunningAgain => {
                self.ran_again = Some(at);
                self.calls.begin_second_run();
            }
            Event::References { course } => {
                self.plan.suit_to(course.work.never_exits());
                self.course = Some(course);
            }
            Event::Data { changed } => self.data.sample(at, changed),
            Event::Unfinished { why } => {
                self.doubts.push(why.clone());
                (self.unfinished, self.comparison) = (Some(why), None);
            }
            Event::LastOutput { agent, lines } => drop(self.last_output.insert(agent, lines)),
            Event::Checked { failure } => self.checked = Some(failure.map_or(Ok(()), Err)),
            Event::StoppingAgents => self.stopping_agents = Some(at),
            Event::Aborted { reason } => self.aborted = Some(reason),
            Event::Interrupted { signal } => self.interrupted = Some(signal),
            Event::Note { text } => self.notes.push(text),
            Event::Doubt { text } => self.doubts.push(text),
            Event::Failure { text } => self.failures.push(text),
            _ => {}
        }
    }

    fn take_health(&mut self, passes: bool, at: f64) {
        self.health_passes = Some(passes);
        // What follows the settling is pgchaos stopping the agents.
        if self.settled.is_some() {
            return;
        }
        if self.rolled_back.is_some() {
            self.health_after_rollback = Some(passes);
        }
        match self
            .health_failures
            .last_mut()
            .filter(|it| it.until.is_none())
        {
            Some(failing) => failing.until = passes.then_some(at),
            None if passes => {}
            None => self.health_failures.push(Failing {
                from: at,
                until: None,
            }),
        }
    }

    fn agent(&mut self, name: String) -> &mut AgentState {
        self.agents.entry(name).or_default()
    }

    fn on(&mut self, agent: String, connection: u64, change: impl FnOnce(&mut Connection)) {
        self.agent(agent).connection_mut(connection).map(change);
    }

    fn hit(&mut self, firing: u32, mut details: HitDetails) {
        let Some(fault) = self.faults.get_mut(details.hit.fault) else {
            return;
        };
        fault.firings.insert(firing);
        fault.hits += 1;
        fault.connections += u64::from(details.connection.is_some());
        if details.is_outside {
            let present = self.agents.values_mut().filter(|it| it.gone.is_none());
            present.for_each(|agent| agent.note_exposure(details.hit));
        } else {
            let agent = self.agents.entry(details.agent.clone()).or_default();
            details.hit = agent.take_hit(details.hit, details.connection);
        }
        let kind = &self.plan.faults[details.hit.fault].kind;
        if kind.kills() || details.is_outside && kind.takes_server_down() {
            fault.add_victim(details.agent.clone(), details.hit, !details.is_outside);
        }
        self.hits.push(details);
    }

    /// The agent that replaces another carries on its outage.
    fn join(&mut self, name: String, chosen: bool, replaces: Option<String>) {
        let inherited = replaces.and_then(|old| {
            let old = self.agents.get_mut(&old)?;
            old.is_replaced = true;
            old.outages.pop_if(|outage| outage.until.is_none())
        });
        let agent = self.agent(name);
        (agent.chosen, agent.gone, agent.is_replaced) = (chosen, None, false);
        agent.health.get_or_insert(if inherited.is_some() {
            HealthState::Unhealthy
        } else {
            HealthState::Healthy
        });
        agent.outages.extend(inherited);
    }
}
