//! Follows a run's history for what the API tells of it, and keeps none of the rest.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use super::metrics::Totals;
use super::run::{Firings, Run, Stage, Type};
use crate::history::{Event, HealthState, Record, timestamp};

/// The notes, doubts and errors that a run lists, of each; its report has them all.
pub const MOST_REMARKS: usize = 50;
/// Stands for all agents, where `[health]` speaks for them.
const SWARM: &str = "";

/// Identifies an agent across runs: its name, and its PID, as every run that starts agents has an `agent-1`.
pub type AgentKey = (String, Option<u32>);

#[derive(Default)]
pub struct RunTracker {
    pub run: Run,
    duration: Duration,
    has_probe: bool,
    firings: Vec<HashSet<u32>>,
    agents: HashMap<String, AgentHealth>,
    was_stopped: bool,
    /// It waited for the agents to recover, and nothing cut that short.
    has_settled: bool,
    /// Its outages so far.
    totals: Totals,
}

#[derive(Clone, Copy)]
struct AgentHealth {
    state: HealthState,
    pid: Option<u32>,
    has_exited: bool,
    /// When its present outage began.
    down_since: Option<f64>,
}

const NEW_AGENT: AgentHealth = AgentHealth {
    state: HealthState::Healthy,
    pid: None,
    has_exited: false,
    down_since: None,
};

impl RunTracker {
    /// `None` unless the record is a history's first.
    pub fn begin(first: &Record, r#type: Type, caller: &str) -> Option<Self> {
        let Event::Started { run, plan, .. } = &first.event else {
            return None;
        };
        let faults = plan.faults.iter().map(|fault| Firings {
            kind: fault.kind.name().into(),
            description: fault.to_string(),
            fired: 0,
            hits: 0,
        });
        Some(Self {
            run: Run {
                id: run.clone(),
                r#type,
                name: plan.name.clone(),
                caller: caller.into(),
                target: plan.target.selector.to_string(),
                seed: plan.seed,
                faults: faults.collect(),
                started: first.time.clone(),
                ..Run::default()
            },
            duration: plan.duration,
            has_probe: plan.health.is_some(),
            firings: vec![HashSet::new(); plan.faults.len()],
            ..Self::default()
        })
    }

    pub fn take(&mut self, record: &Record) {
        let run = &mut self.run;
        match &record.event {
            Event::Armed { .. } => {
                let armed = humantime::parse_rfc3339(&record.time).ok();
                run.expires = armed.map(|armed| timestamp(armed + self.duration));
                run.state = Stage::Armed;
            }
            Event::RolledBack { .. } => run.state = Stage::Settling,
            Event::Interrupted { .. } => self.was_stopped = true,
            Event::Settled { .. } => self.has_settled = !self.was_stopped,
            Event::Hit { fault, firing, .. } => {
                if let Some(events) = run.faults.get_mut(*fault) {
                    events.fired += u64::from(self.firings[*fault].insert(*firing));
                    events.hits += 1;
                }
            }
            Event::AgentJoined {
                agent,
                pid,
                replaces,
                ..
            } => {
                let before = self.agents.remove(replaces.as_ref().unwrap_or(agent));
                let watched = AgentHealth {
                    pid: *pid,
                    has_exited: false,
                    ..before.unwrap_or(NEW_AGENT)
                };
                self.agents.insert(agent.clone(), watched);
            }
            Event::AgentExited { agent, stopped, .. } => {
                if let Some(watched) = self.agents.get_mut(agent) {
                    watched.has_exited = !stopped;
                }
            }
            Event::AgentHealth { agent, state } if !self.has_probe => {
                self.change_health(agent, *state, record.at);
            }
            Event::SwarmHealth { healthy, .. } => {
                let state = match healthy {
                    true => HealthState::Healthy,
                    false => HealthState::Unhealthy,
                };
                self.change_health(SWARM, state, record.at);
            }
            Event::Note { text } => remark(&mut run.notes, text),
            Event::Doubt { text } => remark(&mut run.doubts, text),
            Event::Failure { text } => remark(&mut run.errors, text),
            Event::Aborted { reason } => remark(&mut run.notes, &format!("aborted: {reason}")),
            Event::Finished { verdict, exit, .. } => {
                run.verdict = (run.r#type == Type::Experiment).then_some(*verdict);
                run.exit = Some(*exit);
            }
            _ => {}
        }
    }

    fn change_health(&mut self, agent: &str, state: HealthState, at: f64) {
        let watched = self.agents.entry(agent.into()).or_insert(NEW_AGENT);
        watched.state = state;
        // An outage before the first fault is not counted.
        let faults_have_begun =
            self.run.faults.iter().any(|fault| fault.hits > 0) || self.run.state != Stage::Starting;
        match (state, watched.down_since) {
            (HealthState::Unhealthy, None) if faults_have_begun => {
                watched.down_since = Some(at);
                self.totals.outages += 1;
            }
            (HealthState::Healthy, Some(since)) => {
                watched.down_since = None;
                self.totals.note_recovery(at - since);
            }
            _ => {}
        }
    }

    pub fn view(&self) -> Run {
        Run {
            agents: self.health().map(|(_, state)| state).collect(),
            ..self.run.clone()
        }
    }

    pub fn health(&self) -> impl Iterator<Item = (AgentKey, HealthState)> {
        let swarm = self.agents.get(SWARM).map(|swarm| swarm.state);
        let agents = self.agents.iter().filter(|(name, _)| *name != SWARM);
        agents.map(move |(name, it)| ((name.clone(), it.pid), swarm.unwrap_or(it.state)))
    }

    /// This run's part of the metrics.
    pub fn totals(&self) -> Totals {
        let mut totals = self.totals.clone();
        totals.runs = 1;
        for fault in &self.run.faults {
            *totals.fired.entry(fault.kind.clone()).or_default() += fault.fired;
        }
        if self.run.state.has_ended() {
            // Where nobody waited for an agent that still runs, it may yet have recovered.
            let is_lost = |watched: &&AgentHealth| {
                watched.down_since.is_some() && (self.has_settled || watched.has_exited)
            };
            totals.lost = self.agents.values().filter(is_lost).count() as u64;
            (self.run.verdict.iter()).for_each(|&verdict| totals.count_verdict(verdict));
        }
        totals
    }

    /// A run that never said how it finished was interrupted, and `why`.
    pub fn end(&mut self, at: String, why: &str) {
        self.run.ended = Some(at);
        if self.run.exit.is_some() {
            self.run.state = Stage::Finished;
        } else {
            self.run.state = Stage::Interrupted;
            self.run.errors.push(why.into());
        }
    }
}

fn remark(list: &mut Vec<String>, text: &str) {
    if list.len() < MOST_REMARKS {
        list.push(text.into());
    }
}
