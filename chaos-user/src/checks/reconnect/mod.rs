//! How each agent noticed a fault and came back. This is part of `report.json`.

mod pauses;

use serde::Serialize;

pub use self::pauses::Backoff;
use super::RunState;
use super::run_state::{AgentState, Connection, Hit};
use super::slow_recovery::{attempts_taken, time_taken};
use super::words::some_of;
use crate::experiment::Kind;
use crate::history::clock;

/// An event loop closes a dead socket within this. Later, it was found dead when it was next used.
const AT_ONCE: f64 = 0.1;
/// Agents that get back in within this of each other come as one.
const TOGETHER: f64 = 0.02;
const SMALLEST_HERD: usize = 3;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Reconnects {
    /// Those that a fault hit.
    pub agents: Vec<Reconnect>,
    pub herd: Option<Herd>,
}

/// Times are in seconds, and with several outages they are the worst.
#[derive(Clone, Debug, Serialize)]
pub struct Reconnect {
    pub agent: String,
    pub outages: usize,
    /// `None` if it had not yet, and the run did not wait for it.
    pub recovered: Option<bool>,
    pub noticed_by: Noticed,
    /// From the hit.
    pub time_to_notice: Option<f64>,
    /// From when it needed the service and the fault let it have it.
    pub time_to_recover: Option<f64>,
    /// In one outage, and in all.
    pub attempts: usize,
    pub total_attempts: usize,
    /// These are `None` where the attempts were too few to tell.
    pub backoff: Option<Backoff>,
    pub jitter: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Noticed {
    SocketError,
    NextQuery,
    OwnTimeout,
    TcpTimeout,
    Keepalive,
    /// The connection outlived the fault.
    WaitedItOut,
    /// The fault was on the process, and left its connections alone or ended with it.
    NothingToNotice,
    Never,
    /// Not yet, and the run did not wait for it.
    NotWatched,
}

/// Most of the agents that came back did so at one moment.
#[derive(Clone, Debug, Serialize)]
pub struct Herd {
    pub agents: usize,
    pub at: f64,
    pub within: f64,
}

impl Reconnects {
    pub(super) fn of(run: &RunState) -> Self {
        let hit = run.agents.iter().filter(|(_, agent)| agent.hits > 0);
        Self {
            agents: hit
                .map(|(name, agent)| reconnect(run, name, agent))
                .collect(),
            herd: herd(run),
        }
    }

    pub(super) fn notes(&self) -> Vec<String> {
        let note = |what: &str, fits: fn(&Reconnect) -> bool| {
            let agents = self.agents.iter().filter(|it| fits(it));
            let agents = some_of(agents.map(|it| &it.agent));
            (!agents.is_empty()).then(|| format!("{what}: {agents}"))
        };
        let herd = self.herd.as_ref().map(|Herd { agents, at, within }| {
            format!("{agents} agents came back as a herd, within {:.0} ms at {}; a random pause would spread them", (within * 1e3).ceil(), clock(*at))
        });
        let notes = [
            note(
                "no backoff, as attempts to connect follow with no pause",
                |it| it.backoff == Some(Backoff::None),
            ),
            note(
                "no backoff, as the pause between attempts to connect does not grow",
                |it| it.backoff == Some(Backoff::Fixed),
            ),
            note("backoff without jitter", |it| {
                it.backoff == Some(Backoff::Growing) && it.jitter == Some(false)
            }),
            herd,
        ];
        notes.into_iter().flatten().collect()
    }
}

fn reconnect(run: &RunState, name: &str, agent: &AgentState) -> Reconnect {
    let outages = || agent.outages.iter().filter(|outage| outage.hit.is_some());
    let attempts = || outages().map(|outage| attempts_taken(run, agent, outage));
    let recovered = outages().filter(|outage| outage.until.is_some());
    let times = recovered.filter_map(|outage| Some(time_taken(run, outage, outage.hit?).max(0.0)));
    let noticings = agent.connections.iter().filter_map(|it| {
        let hit = it.hit.filter(|&hit| !run.kind_of(hit).acts_on_processes());
        Some(noticed(run, it, hit?))
    });
    let slowest = noticings.max_by(|a, b| {
        let rank = |(how, time): &(Noticed, Option<f64>)| {
            time.unwrap_or(if *how == Noticed::Never { -2.0 } else { -1.0 })
        };
        rank(a).total_cmp(&rank(b))
    });
    let (noticed_by, time_to_notice) = slowest.unwrap_or((Noticed::NothingToNotice, None));
    let is_gone_for_good = agent.gone.is_some() && !run.plan.target.selector.may_return();
    let is_final = was_waited_for(run) || is_gone_for_good;
    let noticed_by = match noticed_by {
        Noticed::Never if !is_final => Noticed::NotWatched,
        how => how,
    };
    let recovered = agent.open_outage().is_none();
    let series = outages().map(|outage| pauses::between_attempts(run, agent, outage));
    let (backoff, jitter) = pauses::judge(&series.max_by_key(Vec::len).unwrap_or_default());
    Reconnect {
        agent: name.into(),
        outages: outages().count(),
        recovered: (recovered || is_final).then_some(recovered),
        noticed_by,
        time_to_notice,
        time_to_recover: times.reduce(f64::max),
        attempts: attempts().max().unwrap_or(0),
        total_attempts: attempts().sum(),
        backoff,
        jitter,
    }
}

/// An injection does not settle, nor does a run that was stopped or killed.
fn was_waited_for(run: &RunState) -> bool {
    let plan = &run.plan;
    let had_time = !plan.settle.is_zero() || plan.expect.recover_within.is_some();
    had_time && run.settled.is_some() && run.interrupted.is_none()
}

fn noticed(run: &RunState, connection: &Connection, hit: Hit) -> (Noticed, Option<f64>) {
    let by_the_end = |at: Option<f64>| at.filter(|&at| at <= run.end());
    let struck = connection.struck.unwrap_or(hit.at);
    let after = |how, at: f64| (how, Some((at - struck).max(0.0)));
    let kind = run.kind_of(hit);
    if kind.spares_sessions() {
        return (Noticed::WaitedItOut, None);
    }
    if kind.ends_connections() && !kind.silences() || *kind == Kind::Refuse || kind.is_act() {
        // When the server ends a connection, TCP is done only once the agent has let go too.
        let released = if kind.is_act() {
            connection.ended()
        } else {
            connection.released
        };
        return match by_the_end(released) {
            Some(at)
                if connection.awaiting || at - struck < AT_ONCE && connection.asked.is_none() =>
            {
                after(Noticed::SocketError, at)
            }
            Some(at) => after(Noticed::NextQuery, at),
            None if connection.awaiting || !connection.was_answered => {
                after(Noticed::SocketError, connection.closed.unwrap_or(struck))
            }
            None => (Noticed::Never, None),
        };
    }
    let ended = by_the_end(connection.ended())
        .filter(|&at| connection.resumed.is_none() || at < run.lifted(hit));
    match ended {
        None if connection.resumed.is_some() => (Noticed::WaitedItOut, None),
        None => (Noticed::Never, None),
        Some(at) if connection.released_first => after(Noticed::OwnTimeout, at),
        Some(at) if connection.asked.is_none() => after(Noticed::Keepalive, at),
        Some(at) if at < run.lifted(hit) => after(Noticed::TcpTimeout, at),
        Some(at) if connection.awaiting => after(Noticed::SocketError, at),
        Some(at) => after(Noticed::NextQuery, at),
    }
}

/// Chance brings a few together now and then, so most returns must be part of a crowd.
fn herd(run: &RunState) -> Option<Herd> {
    let returns_of = |agent: &AgentState| -> Vec<f64> {
        let ended = agent.outages.iter().filter(|outage| outage.hit.is_some());
        ended
            .filter_map(|outage| Some(agent.attempts_in(outage, outage.until?).last()?.opened))
            .collect()
    };
    let each = run.agents.values().map(returns_of);
    let each: Vec<_> = each.filter(|times| !times.is_empty()).collect();
    let crowd = SMALLEST_HERD.max((each.len() * 3).div_ceil(4));
    let mut times = each.concat();
    times.sort_by(f64::total_cmp);
    let groups = times.chunk_by(|one, next| next - one < TOGETHER / 2.0);
    let length = |group: &[f64]| group[group.len() - 1] - group[0];
    let is_crowd = |group: &&[f64]| {
        (crowd..=each.len()).contains(&group.len())
            && length(group) < TOGETHER * (group.len() as f64).sqrt() / 2.0
    };
    let crowds: Vec<_> = groups.filter(is_crowd).collect();
    let largest = crowds.iter().max_by_key(|group| group.len())?;
    let in_crowds: usize = crowds.iter().map(|group| group.len()).sum();
    (in_crowds * 2 > times.len()).then(|| Herd {
        agents: largest.len(),
        at: largest[0],
        within: length(largest),
    })
}
