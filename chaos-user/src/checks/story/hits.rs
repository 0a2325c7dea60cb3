//! The hits, and how a finding speaks of one.

use super::Story;
use crate::experiment::{Kind, ServiceId, When};
use crate::history::clock;

#[derive(Clone, Copy, Debug)]
pub struct Strike {
    pub fault: usize,
    pub service: ServiceId,
    pub at: f64,
    /// Into [`Story::hits`].
    pub index: usize,
}

impl Strike {
    pub fn is_on_database(&self) -> bool {
        self.service == chaos_ebpf::DATABASE
    }
}

pub struct HitStory {
    pub strike: Strike,
    pub agent: String,
    /// `agent` names a listener, the server or the host.
    pub is_outside: bool,
    pub connection: Option<u64>,
    pub statement: Option<String>,
    pub outcome_unknown: bool,
}

const LONGEST_QUOTE: usize = 60;

impl Story {
    pub fn kind_of(&self, strike: Strike) -> &Kind {
        &self.plan.faults[strike.fault].kind
    }

    /// Whether the fault leaves the agent waiting, with no error to wake it.
    pub fn silences(&self, strike: Strike) -> bool {
        matches!(
            self.kind_of(strike),
            Kind::Stall | Kind::Blackhole { .. } | Kind::Vanish
        )
    }

    /// When the fault let go of the connection, or will have by now.
    pub fn lifted(&self, strike: Strike) -> f64 {
        let ended = self.faults[strike.fault].ended.unwrap_or(self.now);
        let hold = self.plan.faults[strike.fault].hold;
        hold.map_or(ended, |hold| ended.min(strike.at + hold.as_secs_f64()))
    }

    /// From when the fault no longer kept the agent from the service.
    pub fn way_clear(&self, strike: Strike) -> f64 {
        match self.kind_of(strike) {
            Kind::Refuse => strike.at,
            Kind::Restart { .. } => {
                let restarts = &self.faults[strike.fault].victims;
                let latest = restarts.iter().rfind(|it| it.strike.index <= strike.index);
                latest
                    .and_then(|it| Some(it.at + it.came_back_after?))
                    .unwrap_or(self.now)
            }
            kind if !kind.lasts() => strike.at,
            _ => self.lifted(strike),
        }
    }

    /// The hits between these times: on this agent, or on any if it is not known which.
    pub fn hits_between(
        &self,
        agent: Option<&str>,
        from: f64,
        until: f64,
    ) -> impl DoubleEndedIterator<Item = Strike> {
        fn part<T>(all: &[T], at: impl Fn(&T) -> f64, from: f64, until: f64) -> &[T] {
            let later = &all[all.partition_point(|hit| at(hit) < from)..];
            &later[..later.partition_point(|hit| at(hit) <= until)]
        }
        let (own, all) = match agent.and_then(|name| self.agents.get(name)) {
            Some(agent) => (&agent.strikes[..], &[][..]),
            None => (&[][..], &self.hits[..]),
        };
        let all = part(all, |hit| hit.strike.at, from, until).iter();
        let own = part(own, |hit| hit.at, from, until).iter();
        own.copied().chain(all.map(|hit| hit.strike))
    }

    pub fn last_hit_before(&self, agent: Option<&str>, at: f64) -> Option<Strike> {
        self.hits_between(agent, 0.0, at).next_back()
    }

    /// Such as `reset at 00:04.211`, or `reset on llm at 00:04.211`.
    pub fn describe(&self, strike: Strike) -> String {
        let fault = &self.plan.faults[strike.fault];
        format!(
            "{}{} at {}",
            fault.kind.name(),
            fault.on_service(),
            clock(strike.at)
        )
    }

    /// A clause such as ``agent-3 lost the reply to `COMMIT` at 00:04.211``.
    pub fn mishap(&self, strike: Strike) -> String {
        let HitStory {
            agent,
            statement,
            outcome_unknown,
            ..
        } = &self.hits[strike.index];
        let (fault, time) = (&self.plan.faults[strike.fault], clock(strike.at));
        let quoted = |otherwise: &str| statement.as_deref().map_or(otherwise.into(), quote);
        let loses = fault.kind.ends_connections() || fault.kind.kills();
        let open = if *outcome_unknown {
            " (whose outcome is unknown)"
        } else {
            ""
        };
        match fault.trigger.when {
            When::AfterCommit if loses => format!(
                "{agent} lost the reply to {}{open} at {time}",
                quoted("a commit")
            ),
            When::AfterStatement | When::InFlight if loses => format!(
                "{agent} lost the reply to {}{open} at {time}",
                quoted("a statement")
            ),
            When::BeforeCommit if loses => {
                format!("{agent}'s {} was cut off at {time}", quoted("commit"))
            }
            When::BeforeStatement if loses => {
                format!("{agent}'s {} was cut off at {time}", quoted("statement"))
            }
            _ => {
                let during = statement
                    .as_deref()
                    .map(|sql| format!(" during {}", quote(sql)));
                format!(
                    "the {} hit {agent}{}",
                    self.describe(strike),
                    during.unwrap_or_default()
                )
            }
        }
    }
}

fn quote(statement: &str) -> String {
    match statement.char_indices().nth(LONGEST_QUOTE) {
        Some((end, _)) => format!("`{}…`", &statement[..end]),
        None => format!("`{statement}`"),
    }
}
