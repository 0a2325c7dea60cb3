//! The hits, and how long each stood in the way.

use super::{Connection, Failing, RunState};
use crate::experiment::{Kind, ServiceId};
use crate::history::{HitCommit, Stack};

#[derive(Clone, Copy, Debug)]
pub struct Hit {
    pub fault: usize,
    pub service: ServiceId,
    pub at: f64,
    /// Into [`RunState::hits`].
    pub index: usize,
}

impl Hit {
    pub fn is_on_database(&self) -> bool {
        self.service == chaos_ebpf::DATABASE
    }
}

pub struct HitDetails {
    pub hit: Hit,
    pub agent: String,
    /// `agent` names a listener, the server or the host.
    pub is_outside: bool,
    pub connection: Option<u64>,
    pub statement: Option<String>,
    pub outcome_unknown: bool,
    pub commit: Option<HitCommit>,
    pub stack: Stack,
    /// A test sent the statement, and not the code under test.
    pub is_the_tests: bool,
}

impl RunState {
    pub fn kind_of(&self, hit: Hit) -> &Kind {
        &self.plan.faults[hit.fault].kind
    }

    pub fn agent_of(&self, hit: Hit) -> &str {
        &self.hits[hit.index].agent
    }

    pub fn connection_of(&self, hit: Hit) -> Option<&Connection> {
        let agent = self.agents.get(self.agent_of(hit))?;
        agent.connection(self.hits[hit.index].connection?)
    }

    /// Whether the fault leaves the agent waiting, with no error to wake it.
    pub fn silences(&self, hit: Hit) -> bool {
        self.kind_of(hit).silences()
    }

    /// When the fault let go of the connection, or will have by now.
    pub fn lifted(&self, hit: Hit) -> f64 {
        let ended = self.faults[hit.fault].ended.unwrap_or(self.now);
        let hold = self.plan.faults[hit.fault].hold;
        hold.map_or(ended, |hold| ended.min(hit.at + hold.as_secs_f64()))
    }

    /// From when the fault no longer kept the agent from the service.
    pub fn way_clear(&self, hit: Hit) -> f64 {
        match self.kind_of(hit) {
            Kind::Refuse => hit.at,
            kind if kind.takes_server_down() => {
                let restarts = &self.faults[hit.fault].victims;
                let latest = restarts.iter().rfind(|it| it.hit.index <= hit.index);
                latest
                    .and_then(|it| Some(it.at + it.came_back_after?))
                    .unwrap_or(self.now)
            }
            kind if !kind.lasts() => hit.at,
            _ => self.lifted(hit),
        }
    }

    /// The hits between these times: on this agent, or on any if it is not known which.
    pub fn hits_between(
        &self,
        agent: Option<&str>,
        from: f64,
        until: f64,
    ) -> impl DoubleEndedIterator<Item = Hit> {
        fn part<T>(all: &[T], at: impl Fn(&T) -> f64, from: f64, until: f64) -> &[T] {
            let later = &all[all.partition_point(|hit| at(hit) < from)..];
            &later[..later.partition_point(|hit| at(hit) <= until)]
        }
        let (own, all) = match agent.and_then(|name| self.agents.get(name)) {
            Some(agent) => (&agent.hits_met[..], &[][..]),
            None => (&[][..], &self.hits[..]),
        };
        let all = part(all, |it| it.hit.at, from, until).iter();
        let own = part(own, |hit| hit.at, from, until).iter();
        own.copied().chain(all.map(|it| it.hit))
    }

    pub fn last_hit_before(&self, agent: Option<&str>, at: f64) -> Option<Hit> {
        self.hits_between(agent, 0.0, at).next_back()
    }

    /// From when trouble may be the faults' doing.
    pub fn onset(&self) -> Option<f64> {
        let unannounced =
            (0..self.faults.len()).filter_map(|fault| self.acts_unannounced_from(fault));
        let first_hit = self.hits.first().map(|it| it.hit.at);
        unannounced.chain(first_hit).reduce(f64::min)
    }

    /// The first of those that did the most. A delay seldom explains what a lost connection can.
    pub fn most_harmful(&self, hits: impl Iterator<Item = Hit>) -> Option<Hit> {
        hits.min_by_key(|&hit| (self.only_slows(hit), self.silences(hit)))
    }

    /// Whether all that was sent still arrives, and the agent runs on.
    pub fn only_slows(&self, hit: Hit) -> bool {
        self.kind_of(hit).only_slows()
    }

    /// The run's one hit, those that only slow aside. One firing on the whole server counts as one.
    pub fn only_hit(&self) -> Option<Hit> {
        let mut all = self.hits.iter().map(|it| it.hit);
        let first = all.clone().next()?;
        if self.kind_of(first).affects_server()
            && self.faults[first.fault].firings.len() == 1
            && all.clone().all(|hit| hit.fault == first.fault)
        {
            return self.first_hit_of(first.fault);
        }
        let worst = self.most_harmful(all.clone())?;
        let is_rival =
            |hit: Hit| hit.index != worst.index && self.only_slows(hit) == self.only_slows(worst);
        (!all.any(is_rival)).then_some(worst)
    }

    /// The one that tripped it, if that is known.
    pub fn first_hit_of(&self, fault: usize) -> Option<Hit> {
        let own = self.hits.iter().filter(|it| it.hit.fault == fault);
        Some(own.min_by_key(|it| it.statement.is_none())?.hit)
    }

    /// The last hit before `at` that did more than slow, or else the last; or else one that may
    /// have been under way by then.
    pub fn hit_to_blame(&self, agent: Option<&str>, at: f64) -> Option<Hit> {
        let earlier = self.hits_between(agent, 0.0, at).rev();
        (earlier.min_by_key(|&hit| self.only_slows(hit))).or_else(|| self.hit_under_way(at))
    }

    /// A hit that was recorded after `at`, though its fault may have been felt by then.
    pub fn hit_under_way(&self, at: f64) -> Option<Hit> {
        self.hits_between(None, at, f64::MAX).find(|hit| {
            self.acts_unannounced_from(hit.fault)
                .is_some_and(|from| from <= at)
        })
    }

    /// Of the hits before it ended, the one that stood in the way the longest.
    pub fn hit_behind(&self, failing: &Failing) -> Option<Hit> {
        let hits = self.hits_between(None, 0.0, failing.until.unwrap_or(self.end()));
        hits.max_by(|&a, &b| self.way_clear(a).total_cmp(&self.way_clear(b)))
    }

    /// Whether a `restart` had the server down at some time between these.
    pub fn was_restarting(&self, from: f64, until: f64) -> bool {
        let mut victims = self.faults.iter().flat_map(|fault| &fault.victims);
        victims.any(|it| {
            !self.kind_of(it.hit).kills() && it.at <= until && self.way_clear(it.hit) >= from
        })
    }

    /// A command, or an act on the server, has its hit once it is known to have worked. The agents
    /// may feel it seconds sooner.
    fn acts_unannounced_from(&self, fault: usize) -> Option<f64> {
        let kind = &self.plan.faults[fault].kind;
        (self.faults[fault].started).filter(|_| kind.is_act() && !kind.acts_on_processes())
    }
}
