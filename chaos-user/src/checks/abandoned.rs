//! Backends that outlived their agent's end of the connection, and whether that is a fault of the
//! system. pgchaos hides the end from the server; what is judged is whether anything bounds the wait.

use std::time::Duration;

use serde_json::{Value, json};

use super::finding::A_DATABASE;
use super::story::{Holding, Strike};
use super::words::span;
use super::{Outcome, Story};
use crate::experiment::Kind;

/// Without a limit, what was held for less than this when the fault lifted proves nothing.
const LEAST_TO_TELL: f64 = 1.5;
/// How closely a backend's last activity must fall before a hit to be tied to it by time.
const SAME_MOMENT: f64 = 0.5;

pub struct Abandoned<'a> {
    pub holding: &'a Holding,
    pub hit: Strike,
    pub agent: &'a str,
    /// When the agent's end went.
    pub since: f64,
    tied_by: &'static str,
    /// The server ended it with no help from the fault's lifting.
    freed_itself: bool,
}

impl Abandoned<'_> {
    pub fn seconds(&self) -> f64 {
        self.holding.seen - self.since
    }

    /// Such as `for 2.1 s after the orphan at 00:01.000 hit agent-1, and blocked 3 others`.
    pub fn tell(&self, story: &Story, limit: Option<Duration>) -> String {
        let blocked = match self.holding.most_blocked {
            0 => String::new(),
            count => format!(", with {count} waiting for it"),
        };
        let end = match limit {
            Some(limit) => format!("the limit is {}", span(limit)),
            None => "nothing ended it while the fault lasted".into(),
        };
        format!(
            "for {:.1} s after {}{blocked}; {end}",
            self.seconds(),
            story.mishap(self.hit)
        )
    }

    pub fn evidence(&self) -> Value {
        json!({
            "agent": self.agent, "backend": self.holding.backend, "tied_by": self.tied_by,
            "connection_ended_at": self.since, "seconds": self.seconds(), "most_blocked": self.holding.most_blocked,
        })
    }
}

pub fn unobserved(story: &Story) -> Option<Outcome> {
    let needs = match story.backends.blind.is_empty() && story.plan.postgres.server.dsn().is_some()
    {
        true => "a role in the dsn that may see the agents' backends: grant it pg_read_all_stats",
        false => A_DATABASE,
    };
    story
        .backends
        .sampled
        .is_none()
        .then(|| Outcome::skipped(needs))
}

/// Those of the chosen backends that held on for too long, the longest first. `key` names the limit.
pub fn overdue<'a>(
    story: &'a Story,
    is_chosen: impl Fn(&Holding) -> bool,
    (key, limit): (&str, Option<Duration>),
    outcome: &mut Outcome,
) -> Vec<Abandoned<'a>> {
    let holdings = story
        .backends
        .holdings()
        .filter(|holding| is_chosen(holding));
    let mut all: Vec<_> = holdings
        .filter_map(|holding| abandoned(story, holding))
        .collect();
    all.sort_by(|a, b| b.seconds().total_cmp(&a.seconds()));
    let longest_freed = all
        .iter()
        .find(|it| it.freed_itself)
        .map(Abandoned::seconds);
    let is_overdue = |it: &Abandoned| match limit {
        Some(limit) => it.seconds() > limit.as_secs_f64(),
        None => !it.freed_itself && it.seconds() > LEAST_TO_TELL + longest_freed.unwrap_or(0.0),
    };
    let (overdue, rest): (Vec<_>, Vec<_>) = all.into_iter().partition(is_overdue);
    let Some(longest) = rest.first().filter(|_| overdue.is_empty()) else {
        return overdue;
    };
    let (pid, agent) = (longest.holding.backend.pid, longest.agent);
    match longest_freed {
        Some(seconds) => outcome.notes.push(format!(
            "the server ended an abandoned backend by itself, after about {seconds:.1} s"
        )),
        None => {
            let text = format!(
                "backend {pid} had outlived {agent}'s connection by {:.1} s when the fault lifted, too soon to judge `{key}`; let the fault run longer",
                longest.seconds()
            );
            let list = if limit.is_some() {
                &mut outcome.doubts
            } else {
                &mut outcome.notes
            };
            list.push(text);
        }
    }
    overdue
}

pub fn abandoned<'a>(story: &'a Story, holding: &'a Holding) -> Option<Abandoned<'a>> {
    let (hit, tied_by) = match &holding.tie {
        Some((agent, cookie)) => (
            story.agents.get(agent)?.connection(*cookie)?.hit?,
            "client port",
        ),
        None => (by_time(story, holding)?, "the time at which it fell idle"),
    };
    let told = &story.hits[hit.index];
    let since = story
        .agents
        .get(&told.agent)?
        .connection(told.connection?)?
        .ended()?;
    let lifted = story.lifted(hit);
    let freed_itself = holding
        .gone
        .is_some_and(|gone| gone < lifted || !hides_the_end(story.kind_of(hit)));
    (holding.seen > since).then_some(Abandoned {
        holding,
        hit,
        agent: &told.agent,
        since,
        tied_by,
        freed_itself,
    })
}

/// Whether the server is kept from learning that the agent has gone.
pub fn hides_the_end(kind: &Kind) -> bool {
    matches!(kind, Kind::Orphan | Kind::Blackhole { .. } | Kind::Stall)
}

/// Behind a pooler, or NAT that changes ports: it fell idle at a hit, stayed so, and went when the
/// fault lifted or before. One that lives on belongs to somebody else.
fn by_time(story: &Story, holding: &Holding) -> Option<Strike> {
    let backend = &holding.backend;
    let fell_idle = holding.seen - backend.state_age;
    let named = story.agent_called(&backend.application);
    let until = if named.is_some() {
        holding.seen
    } else {
        fell_idle + SAME_MOMENT
    };
    let mut hits = story.hits_between(named, fell_idle - SAME_MOMENT, until);
    let hit = hits.find(|&hit| hit.is_on_database() && hides_the_end(story.kind_of(hit)))?;
    (backend.state.starts_with("idle") && holding.seen < story.lifted(hit) + LEAST_TO_TELL)
        .then_some(hit)
}
