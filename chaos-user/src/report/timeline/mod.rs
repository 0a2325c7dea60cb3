//! A history, folded into what the page draws. It grows with the agents, not with the events.

mod lane;
mod series;
mod throughput;

use std::collections::HashMap;

pub use lane::{Condition, Lane};
pub use series::{Faults, Gauge, Grid, Series};
use throughput::Throughput;

use super::text::shortened;
use crate::experiment::{DATABASE, Plan, on_service};
use crate::history::{Event, HealthState, Record};

/// Later agents are counted in the plots, but nothing is kept to draw them.
const MOST_DRAWN_AGENTS: usize = 1000;
const MOST_HITS: usize = 500;
const MOST_MOMENTS: usize = 100;
const LONGEST_TEXT: usize = 200;

/// Series count seconds from `origin`; every other time is on the run's clock.
pub struct Timeline {
    pub plan: Plan,
    pub is_injection: bool,
    /// When there was first something to draw. Starting a server comes before that.
    pub origin: Option<f64>,
    pub now: f64,
    pub armed: Option<f64>,
    pub rolled_back: Option<f64>,
    pub faults: Vec<FaultTrack>,
    /// In the order in which the agents came.
    pub lanes: Vec<Lane>,
    places: HashMap<String, usize>,
    healthy_now: u32,
    pub healthy: Series<Gauge<u32>>,
    /// Whether `[health]` fails.
    pub probe_fails: Series<Gauge<bool>>,
    pub reconnects: Series<u32>,
    pub throughput: Throughput,
    /// The first `MOST_HITS` hits.
    pub hits: Vec<Hit>,
    pub moments: Vec<(f64, String)>,
}

#[derive(Default)]
pub struct FaultTrack {
    pub started: Option<f64>,
    pub ended: Option<f64>,
    pub hits: Series<u32>,
}

pub struct Hit {
    pub at: f64,
    pub lane: usize,
    pub fault: usize,
    pub kind: String,
    pub statement: Option<String>,
}

impl Timeline {
    /// `None` unless this is a history's first record.
    pub fn begin(record: &Record) -> Option<Self> {
        let Event::Started {
            plan, injection, ..
        } = &record.event
        else {
            return None;
        };
        Some(Self {
            plan: Plan::clone(plan),
            is_injection: *injection,
            origin: None,
            now: record.at,
            armed: None,
            rolled_back: None,
            faults: plan.faults.iter().map(|_| FaultTrack::default()).collect(),
            lanes: Vec::new(),
            places: HashMap::new(),
            healthy_now: 0,
            healthy: Series::default(),
            probe_fails: Series::default(),
            reconnects: Series::default(),
            throughput: Throughput::of(plan),
            hits: Vec::new(),
            moments: Vec::new(),
        })
    }

    pub fn take(&mut self, Record { event, at, .. }: &Record) {
        self.now = *at;
        self.throughput
            .take(self.origin.map(|origin| at - origin), event);
        match event {
            Event::AgentJoined {
                agent, replaces, ..
            } => {
                let old = replaces.iter().filter(|&old| old != agent);
                old.for_each(|old| self.change(old, |lane, _| lane.health = None));
                self.change(agent, |lane, _| lane.join(replaces.is_some()));
            }
            Event::AgentExited { agent, stopped, .. } => {
                self.change(agent, |lane, since| lane.exit(since, *stopped))
            }
            Event::AgentHealth { agent, state } => {
                self.change(agent, |lane, _| lane.health = Some(*state))
            }
            Event::ConnectionOpened {
                agent,
                service,
                existing,
                ..
            } => self.open(agent, *existing, service == DATABASE),
            Event::ConnectionClosed { agent, .. } => self.change(agent, |lane, _| lane.close()),
            Event::Hit {
                fault,
                kind,
                agent,
                outside: true,
                ..
            } => {
                self.count_hit(*fault);
                self.mark(&format!("{kind} hit {agent}"));
            }
            Event::VictimReturned { victim, .. } if self.place_of(victim).is_none() => {
                self.mark(&format!("{victim} came back"))
            }
            Event::Hit {
                fault,
                kind,
                service,
                agent,
                statement,
                ..
            } => self.hit(
                *fault,
                &format!("{kind}{}", on_service(service)),
                agent,
                statement.as_deref(),
            ),
            Event::FaultStarted { fault } => {
                // `armed` comes only after the first sweep.
                self.armed.get_or_insert(*at);
                self.elapsed();
                if let Some(track) = self.faults.get_mut(*fault) {
                    track.started = Some(*at);
                }
            }
            Event::FaultEnded { fault } if *fault < self.faults.len() => {
                self.faults[*fault].ended = Some(*at)
            }
            Event::SwarmHealth { healthy, .. } => {
                let since = self.elapsed();
                self.probe_fails.set(since, !healthy);
            }
            Event::Armed { .. } => self.armed = self.armed.or(Some(*at)),
            Event::RolledBack { .. } => self.rolled_back = Some(*at),
            Event::Aborted { reason } => self.mark(&format!("aborted: {reason}")),
            Event::Interrupted { signal } => self.mark(&format!("interrupted by {signal}")),
            Event::ServerRestarted => self.mark("the server had restarted"),
            Event::LeasesExpired => self.mark("the leases were expired"),
            Event::Observer {
                connected: false,
                detail,
            } => self.mark(&format!("the observer lost the database: {detail}")),
            _ => {}
        }
    }

    pub fn place_of(&self, agent: &str) -> Option<usize> {
        self.places.get(agent).copied()
    }

    fn elapsed(&mut self) -> f64 {
        self.now - *self.origin.get_or_insert(self.now)
    }

    fn change(&mut self, agent: &str, change: impl FnOnce(&mut Lane, f64)) {
        let since = self.elapsed();
        let place = self.place_of(agent).unwrap_or_else(|| {
            let place = self.lanes.len();
            self.places.insert(agent.into(), place);
            self.lanes.push(Lane::new(agent, place < MOST_DRAWN_AGENTS));
            place
        });
        let lane = &mut self.lanes[place];
        let count = |lane: &Lane| u32::from(lane.health == Some(HealthState::Healthy));
        self.healthy_now -= count(lane);
        change(lane, since);
        lane.note_condition(since);
        self.healthy_now += count(lane);
        self.healthy.set(since, self.healthy_now);
    }

    fn open(&mut self, agent: &str, existing: bool, is_to_database: bool) {
        let mut is_reconnect = false;
        self.change(agent, |lane, since| {
            // A healthy agent's connections to other services are its everyday requests.
            is_reconnect = lane.open(since, existing)
                && (is_to_database || lane.health != Some(HealthState::Healthy))
        });
        if is_reconnect {
            let since = self.elapsed();
            self.reconnects.add(since, 1);
        }
    }

    fn count_hit(&mut self, fault: usize) {
        let since = self.elapsed();
        if let Some(track) = self.faults.get_mut(fault) {
            track.hits.add(since, 1);
        }
    }

    fn hit(&mut self, fault: usize, kind: &str, agent: &str, statement: Option<&str>) {
        self.change(agent, |lane, since| lane.take_hit(since, fault));
        self.count_hit(fault);
        if self.hits.len() < MOST_HITS {
            self.hits.push(Hit {
                at: self.now,
                lane: self.places[agent],
                fault,
                kind: shortened(kind, LONGEST_TEXT),
                statement: statement.map(|sql| shortened(sql, LONGEST_TEXT)),
            });
        }
    }

    fn mark(&mut self, text: &str) {
        if self.moments.len() < MOST_MOMENTS {
            self.moments.push((self.now, shortened(text, LONGEST_TEXT)));
        }
    }
}
