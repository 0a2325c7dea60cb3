//! Backends that outlived their agent's end of the connection, and whether that is a fault of the
//! system. pgchaos hides the end from the server; what is judged is whether anything bounds the wait.

use std::time::Duration;

use humantime::format_duration;
use serde_json::{Value, json};

use super::coverage::needed_for_backends;
use super::describe_hit::{describe_hit, name_hit};
use super::outcome::A_DATABASE;
use super::run_state::{Hit, Holding};
use super::{CheckOutcome, RunState, Seen};
use crate::history::counted;

/// Without a limit, what was held for less than this when the fault lifted proves nothing.
const LEAST_TO_TELL: f64 = 1.5;
/// How closely a backend's last activity must fall before a hit to be tied to it by time.
const SAME_MOMENT: f64 = 0.5;
/// Samples are no further apart than this, unless the observer is held up.
const LONGEST_GAP: f64 = 2.5;
const A_PROMPT_SERVER: &str =
    "a server that answers the observer within a second, or a fault that lasts longer";

pub struct Abandoned<'a> {
    pub holding: &'a Holding,
    pub hit: Hit,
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
    pub fn tell(&self, run: &RunState, limit: Option<Duration>) -> String {
        let blocked = match self.holding.most_blocked {
            0 => String::new(),
            count => format!(", with {count} waiting for it"),
        };
        let end = match limit {
            Some(limit) => format!("the limit is {}", format_duration(limit)),
            None => "nothing ended it while the fault lasted".into(),
        };
        format!(
            "for {:.1} s after {}{blocked}; {end}",
            self.seconds(),
            describe_hit(run, self.hit)
        )
    }

    pub fn evidence(&self) -> Value {
        json!({
            "agent": self.agent, "backend": self.holding.backend, "tied_by": self.tied_by,
            "connection_ended_at": self.since, "seconds": self.seconds(), "most_blocked": self.holding.most_blocked,
        })
    }
}

/// The start of the outcome of a check on backends. `needs` is what this check alone lacks.
pub fn outcome(run: &RunState, needs: Option<String>) -> CheckOutcome {
    let backends = &run.backends;
    let listed = backends.view.as_ref().map_or(0, |view| {
        let connections = run.agents.values().flat_map(|agent| &agent.connections);
        connections.filter_map(|it| view.database_of(it)).count() as u64
    });
    let seen = Seen::of(backends.times.len(), |samples| {
        let samples = counted(samples, "sample");
        match listed {
            0 => format!("{samples} of the agents' server"),
            _ => format!("{} of the agents in {samples}", counted(listed, "backend")),
        }
    });
    let needs = needed_for_backends(run).or(needs);
    let mut outcome = CheckOutcome::on(seen, A_DATABASE).unless(needs.clone());
    let Some(view) = &backends.view else {
        return outcome;
    };
    let needs = needs.or_else(|| {
        (view.unlisted > 0).then(|| "fewer backends that hold something at one time".into())
    });
    let is_unsampled = |hit: Hit, since: f64| {
        let lifted = run.lifted(hit);
        let last = backends.times.iter().rfind(|&&at| at <= lifted);
        lifted - since > LEAST_TO_TELL
            && last.is_none_or(|&at| at < since.max(lifted - LONGEST_GAP))
    };
    let unseen = left_behind(run).find_map(|(hit, since)| match &needs {
        Some(needs) => Some((hit, needs.as_str())),
        None => is_unsampled(hit, since).then_some((hit, A_PROMPT_SERVER)),
    });
    if let Some((hit, needs)) = unseen {
        let hit = name_hit(run, hit);
        let why = format!("the observer did not see what the {hit} left on the server");
        outcome.doubt(why, needs);
    }
    outcome
}

/// The connections whose end was hidden from the server, each with its hit and when the agent's end went.
fn left_behind(run: &RunState) -> impl Iterator<Item = (Hit, f64)> {
    run.hits.iter().map(|it| it.hit).filter_map(|hit| {
        let connection = run.connection_of(hit).filter(|it| it.was_answered)?;
        let since = connection.ended()?;
        (since < run.lifted(hit) && is_hidden_from_server(run, hit)).then_some((hit, since))
    })
}

fn is_hidden_from_server(run: &RunState, hit: Hit) -> bool {
    hit.is_on_database() && run.kind_of(hit).hides_the_end()
}

/// Those of the chosen backends that held on for too long, the longest first. `key` names the limit.
pub fn overdue<'a>(
    run: &'a RunState,
    is_chosen: impl Fn(&Holding) -> bool,
    (key, limit): (&str, Option<Duration>),
    outcome: &mut CheckOutcome,
) -> Vec<Abandoned<'a>> {
    let holdings = || run.backends.holdings().filter(|it| is_chosen(it));
    let mut all: Vec<_> = holdings().filter_map(|it| abandoned(run, it)).collect();
    let relayed = holdings().find_map(|it| Some((it.backend.pid, may_be_relayed(run, it)?)));
    if let Some((pid, hit)) = relayed {
        let why = format!(
            "backend {pid} stood still through the {}, and may be the one that served the agent behind a pooler or relay",
            name_hit(run, hit)
        );
        outcome.doubt(why, "agents that connect to the server itself, or that put PGCHAOS_AGENT or their PID in `application_name`");
    }
    // A brief transaction is in no sample, so what a brief fault leaves may be in none.
    let longest = left_behind(run)
        .map(|(hit, since)| run.lifted(hit) - since)
        .reduce(f64::max);
    if limit.is_some() && all.is_empty() && longest.is_some_and(|it| it < SAME_MOMENT) {
        outcome.doubt(
            format!("the fault lifted too soon to judge `{key}`"),
            "a fault that lasts longer",
        );
    }
    all.sort_by(|a, b| b.seconds().total_cmp(&a.seconds()));
    let freed = all.iter().find(|it| it.freed_itself);
    let longest_freed = freed.map(Abandoned::seconds);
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
            let why = format!(
                "backend {pid} had outlived {agent}'s connection by {:.1} s when it was last seen, too soon to judge `{key}`",
                longest.seconds()
            );
            let unseen = run.lifted(longest.hit) - longest.holding.seen;
            if limit.is_some() {
                outcome.doubt(why, "a fault that lasts longer");
            } else if unseen > SAME_MOMENT && longest.seconds() + unseen > LEAST_TO_TELL {
                outcome.doubt(why, A_PROMPT_SERVER);
            } else {
                outcome
                    .notes
                    .push(format!("{why}; let the fault run longer"));
            }
        }
    }
    overdue
}

pub fn abandoned<'a>(run: &'a RunState, holding: &'a Holding) -> Option<Abandoned<'a>> {
    let (hit, tied_by) = match &holding.tie {
        Some((agent, id)) => {
            let by = (holding.backend.client).map_or("backend PID", |_| "client port");
            (run.agents.get(agent)?.connection(*id)?.hit?, by)
        }
        None => by_time(run, holding)?,
    };
    let (since, lifted) = (run.connection_of(hit)?.ended()?, run.lifted(hit));
    let freed_itself = holding
        .gone
        .is_some_and(|gone| gone < lifted || !run.kind_of(hit).hides_the_end());
    (holding.seen > since).then_some(Abandoned {
        holding,
        hit,
        agent: run.agent_of(hit),
        since,
        tied_by,
        freed_itself,
    })
}

/// Behind a pooler, or NAT that changes ports: it was idle at a hit, stayed so, and went when the
/// fault lifted. If it fell idle just then, it may also have gone before.
fn by_time(run: &RunState, holding: &Holding) -> Option<(Hit, &'static str)> {
    let backend = &holding.backend;
    let fell_idle = holding.seen - backend.state_age;
    let named = run.agent_called(&backend.application);
    let hits = run.hits_between(named, fell_idle - SAME_MOMENT, holding.seen);
    let mut hits = hits.filter(|&hit| {
        backend.state.starts_with("idle")
            && is_relayed(run, hit)
            && holding.seen < run.lifted(hit) + LEAST_TO_TELL
    });
    hits.find_map(|hit| {
        if named.is_some() || hit.at <= fell_idle + SAME_MOMENT {
            return Some((hit, "the time at which it fell idle"));
        }
        let went = holding.gone.is_some_and(|gone| gone >= run.lifted(hit));
        went.then_some((hit, "its end when the fault lifted"))
    })
}

/// Whether the hit hid the end of a connection that has no backend of its own port.
fn is_relayed(run: &RunState, hit: Hit) -> bool {
    let view = run.backends.view.as_ref();
    let database = view.and_then(|view| view.database_of(run.connection_of(hit)?));
    is_hidden_from_server(run, hit) && database.is_none()
}

/// The hit through which a backend that is tied to no agent did nothing. A pooler keeps a backend
/// when its client goes, so one that lives on may be the agent's all the same.
fn may_be_relayed(run: &RunState, holding: &Holding) -> Option<Hit> {
    if run.backends.view.is_none() || holding.tie.is_some() || abandoned(run, holding).is_some() {
        return None;
    }
    let unchanged_since = holding.seen - holding.backend.state_age;
    let mut hits = left_behind(run).map(|(hit, _)| hit);
    hits.find(|&hit| {
        is_relayed(run, hit)
            && unchanged_since < hit.at + SAME_MOMENT
            && holding.seen > run.lifted(hit) - SAME_MOMENT
    })
}
