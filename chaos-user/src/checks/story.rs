//! A history, folded into what the checks ask about.

use std::collections::{BTreeMap, BTreeSet};

use crate::experiment::Plan;
use crate::history::{Event, HealthState, Phase, Record, Repeated};

pub struct Story {
    pub plan: Plan,
    pub run: String,
    pub kernel: String,
    pub started: String,
    pub port: Option<u16>,
    pub connections: u64,
    pub faults: Vec<FaultStory>,
    pub agents: BTreeMap<String, AgentStory>,
    pub executions: BTreeMap<Phase, (u64, Vec<Repeated>)>,
    pub invariants: Vec<Invariant>,
    pub armed: Option<f64>,
    pub settled: Option<f64>,
    pub aborted: Option<String>,
    pub interrupted: Option<String>,
    pub notes: Vec<String>,
    pub doubts: Vec<String>,
    pub failures: Vec<String>,
    /// The time of the latest record.
    pub now: f64,
}

#[derive(Clone, Default)]
pub struct FaultStory {
    pub started: bool,
    pub ended: Option<f64>,
    pub firings: BTreeSet<u32>,
    pub connections: u64,
}

#[derive(Default)]
pub struct AgentStory {
    pub chosen: bool,
    pub hits: u64,
    pub last_hit: Option<Strike>,
    /// The last hit, while no answer has followed it.
    unanswered_hit: Option<Strike>,
    pub health: Option<HealthState>,
    pub outages: Vec<Outage>,
    pub exits: Vec<Exit>,
}

#[derive(Clone, Copy)]
pub struct Strike {
    pub fault: usize,
    pub at: f64,
}

/// A time for which an agent was unhealthy.
pub struct Outage {
    pub from: f64,
    pub until: Option<f64>,
    /// The last hit before it ended, if a fault had a part in it.
    pub hit: Option<Strike>,
}

/// One that pgchaos did not cause.
pub struct Exit {
    pub at: f64,
    pub code: Option<i32>,
    pub signal: Option<i32>,
    pub after: Option<Strike>,
}

pub struct Invariant {
    pub phase: Phase,
    pub sql: String,
    pub rows: u64,
    pub sample: Vec<Vec<Option<String>>>,
}

impl Story {
    /// `None` unless this is a history's first record.
    pub fn begin(record: &Record) -> Option<Self> {
        let Event::Started {
            run, kernel, plan, ..
        } = &record.event
        else {
            return None;
        };
        Some(Self {
            faults: vec![FaultStory::default(); plan.faults.len()],
            plan: Plan::clone(plan),
            run: run.clone(),
            kernel: kernel.clone(),
            started: record.time.clone(),
            port: None,
            connections: 0,
            agents: BTreeMap::new(),
            executions: BTreeMap::new(),
            invariants: Vec::new(),
            armed: None,
            settled: None,
            aborted: None,
            interrupted: None,
            notes: Vec::new(),
            doubts: Vec::new(),
            failures: Vec::new(),
            now: record.at,
        })
    }

    pub fn take(&mut self, Record { event, at, .. }: Record) {
        self.now = at;
        match event {
            Event::AgentJoined {
                agent,
                chosen,
                replaces,
                ..
            } => self.join(agent, chosen, replaces),
            Event::AgentExited {
                agent,
                code,
                signal,
                stopped: false,
            } => {
                let agent = self.agents.entry(agent).or_default();
                agent.exits.push(Exit {
                    at,
                    code,
                    signal,
                    after: agent.last_hit,
                });
            }
            Event::AgentHealth { agent, state } => {
                self.agents.entry(agent).or_default().turn(state, at)
            }
            Event::Hit {
                fault,
                firing,
                agent,
                ..
            } => {
                if let Some(story) = self.faults.get_mut(fault) {
                    story.firings.insert(firing);
                    story.connections += 1;
                    self.agents
                        .entry(agent)
                        .or_default()
                        .take_hit(Strike { fault, at });
                }
            }
            Event::FaultStarted { fault } => self
                .faults
                .get_mut(fault)
                .into_iter()
                .for_each(|fault| fault.started = true),
            Event::FaultEnded { fault } => self
                .faults
                .get_mut(fault)
                .into_iter()
                .for_each(|fault| fault.ended = Some(at)),
            Event::Executions {
                phase,
                total,
                repeated,
            } => drop(self.executions.insert(phase, (total, repeated))),
            Event::Invariant {
                phase,
                sql,
                rows,
                sample,
            } => self.invariants.push(Invariant {
                phase,
                sql,
                rows,
                sample,
            }),
            Event::Attached { port, .. } => self.port = Some(port),
            Event::ConnectionOpened { .. } => self.connections += 1,
            Event::Armed { .. } => self.armed = Some(at),
            Event::Settled { .. } => self.settled = Some(at),
            Event::Aborted { reason } => self.aborted = Some(reason),
            Event::Interrupted { signal } => self.interrupted = Some(signal),
            Event::Note { text } => self.notes.push(text),
            Event::Doubt { text } => self.doubts.push(text),
            Event::Failure { text } => self.failures.push(text),
            _ => {}
        }
    }

    /// Such as `reset at 00:04.211`.
    pub fn describe(&self, strike: Strike) -> String {
        format!(
            "{} at {}",
            self.plan.faults[strike.fault].kind.name(),
            crate::history::clock(strike.at)
        )
    }

    /// The agent that replaces another carries on its outage.
    fn join(&mut self, name: String, chosen: bool, replaces: Option<String>) {
        let inherited = replaces.and_then(|old| {
            self.agents
                .get_mut(&old)?
                .outages
                .pop_if(|outage| outage.until.is_none())
        });
        let agent = self.agents.entry(name).or_default();
        agent.chosen = chosen;
        agent.health.get_or_insert(if inherited.is_some() {
            HealthState::Unhealthy
        } else {
            HealthState::Healthy
        });
        agent.outages.extend(inherited);
    }
}

impl AgentStory {
    fn open_outage(&mut self) -> Option<&mut Outage> {
        self.outages
            .last_mut()
            .filter(|outage| outage.until.is_none())
    }

    fn take_hit(&mut self, strike: Strike) {
        self.hits += 1;
        self.last_hit = Some(strike);
        self.unanswered_hit = Some(strike).filter(|_| self.health != Some(HealthState::Healthy));
        if let Some(outage) = self.open_outage() {
            outage.hit = Some(strike);
        }
    }

    fn turn(&mut self, state: HealthState, at: f64) {
        self.health = Some(state);
        match (state, self.open_outage()) {
            (HealthState::Unhealthy, None) => self.outages.push(Outage {
                from: at,
                until: None,
                hit: self.unanswered_hit,
            }),
            (HealthState::Healthy, outage) => {
                outage
                    .into_iter()
                    .for_each(|outage| outage.until = Some(at));
                self.unanswered_hit = None;
            }
            _ => {}
        }
    }
}
