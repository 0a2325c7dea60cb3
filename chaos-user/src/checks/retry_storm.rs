//! An agent that tries to get back in faster than `[expect] storm_rate`, for a whole second.

use chaos_ebpf::DATABASE;
use itertools::Itertools;
use serde_json::json;

use super::describe_hit::name_hit;
use super::run_state::{AgentState, Connection, Hit};
use super::{Check, CheckOutcome, Finding, RunState, recovery};
use crate::experiment::ServiceId;
use crate::history::{Answered, clock};

const DEFAULT_RATE: u32 = 20;

/// When it began, and when it was answered or failed.
type Attempt = (f64, Option<f64>);

/// A client may connect for each request. To be a storm, its failures must come this much faster.
const TIMES_THE_EVERYDAY_PACE: f64 = 2.0;

pub const CHECK: Check = Check {
    judge: check,
    asked_by: |plan| (plan.expect.storm_rate).and(Some("`storm_rate` under [expect]")),
    judges_the_work: false,
};

fn check(run: &RunState) -> CheckOutcome {
    let storms = run.agents.iter().filter_map(|(name, agent)| {
        let each = services(run).filter_map(|it| Some((it, storm(run, agent, it)?)));
        let (service, (at, rate)) = each.max_by_key(|&(_, (_, rate))| rate)?;
        if follows_its_load(run, rate as u64) {
            return None;
        }
        let (hit, limit) = (hit_behind(agent, service, at)?, limit(run, agent, service));
        // A fault on the server has its hit only once it is known to have worked.
        let order = match hit.at <= at {
            true => "after",
            false => "under the fault that is recorded as",
        };
        let finding = Finding {
            summary: format!(
                "{name} tried to connect {rate} times in the second from {}, {order} the {}; the \
                 limit is {limit}",
                clock(at),
                name_hit(run, hit)
            ),
            agents: vec![name.clone()],
            at: Some(at),
            evidence: json!({
                "agent": name,
                "attempts_per_second": rate,
                "limit": limit,
                "attempts": agent.connections_to(service).filter(|it| it.is_retry()).count(),
                "service": run.plan.service_name(service),
            }),
            cure: "Wait between attempts: double the pause each time up to a ceiling, and make \
                   part of it random.",
            ..Finding::default()
        };
        Some(finding.after(run, Some(hit)))
    });
    recovery::outcome(run).with(storms)
}

/// A server tries again for each request, at whatever pace they come.
fn follows_its_load(run: &RunState, attempts: u64) -> bool {
    const ATTEMPTS_A_REQUEST: u64 = 10;
    let failed = match run.answered() {
        None | Some(Answered::AsWithoutFaults | Answered::RefusedLater) => return false,
        Some(Answered::Failed(requests)) => requests,
        Some(Answered::Unknown(_)) => None,
    };
    run.plan.expect.storm_rate.is_none()
        && failed.is_none_or(|it| attempts <= ATTEMPTS_A_REQUEST * it)
}

/// The last hit on this service by the storm's start, or else the agent's first.
fn hit_behind(agent: &AgentState, service: ServiceId, at: f64) -> Option<Hit> {
    let hits = agent.hits_met.iter().copied();
    let earlier = hits.filter(|hit| hit.service == service && hit.at <= at);
    let last = earlier.max_by(|a, b| a.at.total_cmp(&b.at));
    last.or(agent.hits_met.first().copied())
}

/// A client that was failing from its first request shows its pace only after the rollback.
pub fn awaits_everyday_pace(run: &RunState) -> bool {
    const TIME_TO_SHOW: f64 = 1.0;
    let is_suspect = |agent| {
        let mut peaks = services(run)
            .skip(1)
            .filter_map(|it| busiest_second(agent, it));
        peaks.any(|(_, rate)| rate > stated_limit(run))
    };
    run.rolled_back
        .is_some_and(|at| run.now < at + TIME_TO_SHOW)
        && run.agents.values().any(is_suspect)
}

fn services(run: &RunState) -> impl Iterator<Item = ServiceId> {
    DATABASE..=run.plan.services.len() as ServiceId
}

fn stated_limit(run: &RunState) -> usize {
    run.plan.expect.storm_rate.unwrap_or(DEFAULT_RATE) as usize
}

fn limit(run: &RunState, agent: &AgentState, service: ServiceId) -> usize {
    let pace = match service {
        DATABASE => 0.0,
        _ => everyday_pace(&agent.connections_to(service).collect_vec(), run.end()),
    };
    stated_limit(run).max((TIMES_THE_EVERYDAY_PACE * pace) as usize)
}

/// The start and the count of the busiest second, if that is over the limit.
fn storm(run: &RunState, agent: &AgentState, service: ServiceId) -> Option<(f64, usize)> {
    busiest_second(agent, service).filter(|&(_, rate)| rate > limit(run, agent, service))
}

fn busiest_second(agent: &AgentState, service: ServiceId) -> Option<(f64, usize)> {
    let connections: Vec<_> = agent.connections_to(service).collect();
    // Where only some requests fail, each failure costs a connection and is no retry of the last.
    let ends_a_storm = |it: &&Connection| service != DATABASE && it.was_answered;
    let peaks = connections.split(ends_a_storm).filter_map(|run| {
        let attempts = run.iter().filter(|it| it.is_retry()).map(|it| attempt(it));
        peak(attempts.sorted_by(|a, b| a.0.total_cmp(&b.0)).as_slice())
    });
    peaks.max_by_key(|&(_, rate)| rate)
}

/// One that was opened in good health counts from when the fault struck it. It is over when the
/// agent lets go: TCP may close it only after the next has begun.
fn attempt(connection: &Connection) -> Attempt {
    let struck = connection.struck.filter(|_| !connection.in_outage);
    let over = connection.first_answer.or(connection.ended());
    (struck.unwrap_or(connection.opened), over)
}

/// Connections a second, going by how soon another follows one that was answered and then closed.
fn everyday_pace(connections: &[&Connection], end: f64) -> f64 {
    let is_everyday = |it: &Connection| {
        !it.existing
            && it.was_answered
            && it.struck.is_none()
            && it.ended().is_some_and(|at| at < end)
    };
    let (mut count, mut seconds) = (0.0, 0.0);
    for index in connections.iter().positions(|it| is_everyday(it)) {
        // The run's end is no next connection, however soon it comes.
        let next = connections.get(index + 1);
        count += f64::from(next.is_some());
        seconds += next.map_or(end, |next| next.opened) - connections[index].opened;
    }
    if seconds > 0.0 { count / seconds } else { 0.0 }
}

/// The start and the count of the busiest second. A pool that refills in one burst is no storm, so
/// only a second that is filled from end to end, with no long lull, counts.
fn peak(attempts: &[Attempt]) -> Option<(f64, usize)> {
    const FILLED: f64 = 0.9;
    let bursts = bursts(attempts);
    let seconds = bursts.iter().flat_map(|RetryBurst { starts, end }| {
        let filled =
            (starts.iter().enumerate()).take_while(move |(_, from)| end - **from >= FILLED);
        filled.map(|(index, &from)| (from, starts[index..].partition_point(|&at| at < from + 1.0)))
    });
    seconds.reduce(|most, next| if next.1 > most.1 { next } else { most })
}

/// Attempts with no lull between them.
struct RetryBurst {
    starts: Vec<f64>,
    end: f64,
}

/// A loop can be so fast that it fills the server's backlog, and then waits a second for its SYN
/// to be sent again. That pause is not its own, so in a loop an attempt counts until it is over.
fn bursts(attempts: &[Attempt]) -> Vec<RetryBurst> {
    const LULL: f64 = 0.5;
    let mut bursts: Vec<RetryBurst> = Vec::new();
    let mut previous_over = None;
    for &(began, over) in attempts {
        let is_in_a_loop = previous_over.is_some_and(|previous| previous <= began);
        let end = over.filter(|_| is_in_a_loop).unwrap_or(began);
        previous_over = over;
        match bursts.last_mut() {
            Some(burst) if began - burst.end < LULL => {
                burst.starts.push(began);
                burst.end = end;
            }
            _ => bursts.push(RetryBurst {
                starts: vec![began],
                end,
            }),
        }
    }
    bursts
}

#[cfg(test)]
mod tests {
    use super::{Attempt, Connection, attempt, everyday_pace, peak};

    fn every(gap: f64, count: u32) -> Vec<Attempt> {
        (0..count).map(|n| (f64::from(n) * gap, None)).collect()
    }

    fn connection(opened: f64, closed: f64) -> Connection {
        let mut connection = Connection::default();
        (connection.opened, connection.closed) = (opened, Some(closed));
        connection
    }

    #[test]
    fn an_attempt_is_over_when_the_agent_lets_go() {
        let mut lingering = connection(1.0, 3.0);
        lingering.released = Some(2.0);
        assert_eq!(attempt(&lingering), (1.0, Some(2.0)));
    }

    #[test]
    fn an_answer_just_before_the_end_shows_no_pace() {
        let [first, last] = [1.0, 1.5].map(|opened| {
            let mut answered = connection(opened, opened + 0.001);
            answered.was_answered = true;
            answered
        });
        assert_eq!(everyday_pace(&[&last], 1.502), 0.0);
        assert_eq!(everyday_pace(&[&first, &last], 2.0), 1.0);
    }

    #[test]
    fn a_burst_is_no_storm_and_a_steady_stream_is() {
        assert_eq!(peak(&every(0.001, 200)), None);
        assert_eq!(peak(&every(1.0 / 32.0, 100)), Some((0.0, 32)));
        assert_eq!(peak(&every(0.125, 100)), Some((0.0, 8)));
    }

    #[test]
    fn a_loop_that_the_servers_backlog_stalls_is_a_storm_and_a_stalled_pool_is_not() {
        let (burst, after) = (every(0.001, 100), (1.2, None));
        let mut one_by_one: Vec<_> = burst.iter().map(|&(at, _)| (at, Some(at))).collect();
        one_by_one[99].1 = Some(1.19);
        assert_eq!(peak(&one_by_one), Some((0.0, 100)));
        one_by_one.push(after);
        assert_eq!(peak(&one_by_one), Some((0.0, 100)));

        let all_at_once = burst.iter().map(|&(at, _)| (at, Some(1.19))).chain([after]);
        assert_eq!(peak(&all_at_once.collect::<Vec<_>>()), None);
    }
}
