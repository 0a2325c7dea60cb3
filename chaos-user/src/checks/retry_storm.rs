//! An agent that tries to get back in faster than `[expect] storm_rate`, for a whole second.

use serde_json::json;

use super::{Finding, Outcome, Story};
use crate::history::clock;

const DEFAULT_RATE: u32 = 20;

/// When it was opened, and closed.
type Attempt = (f64, Option<f64>);

pub fn check(story: &Story) -> Outcome {
    let limit = story.plan.expect.storm_rate.unwrap_or(DEFAULT_RATE);
    let storms = story.agents.iter().filter_map(|(name, agent)| {
        let retries = agent.connections.iter().filter(|it| it.is_retry());
        let attempts: Vec<_> = retries.map(|it| (it.opened, it.closed)).collect();
        let (at, rate) = peak(&attempts).filter(|&(_, rate)| rate > limit as usize)?;
        let hit = story.last_hit_before(Some(name), at + 0.1).or(agent.strikes.first().copied())?;
        let finding = Finding {
            kind: "retry-storm",
            summary: format!("{name} tried to connect {rate} times in the second from {}, after the {}; the limit is {limit}", clock(at), story.describe(hit)),
            agents: vec![name.clone()],
            at: Some(at),
            evidence: json!({ "agent": name, "attempts_per_second": rate, "limit": limit, "attempts": attempts.len() }),
            cure: "Wait between attempts: double the pause each time up to a ceiling, and make part of it random.",
            ..Finding::default()
        };
        Some(finding.after(story, Some(hit)))
    });
    storms.collect()
}

/// The start and the count of the busiest second. A pool that refills in one burst is no storm, so
/// only a second that is filled from end to end, with no long lull, counts.
fn peak(attempts: &[Attempt]) -> Option<(f64, usize)> {
    const FILLED: f64 = 0.9;
    let spells = spells(attempts);
    let seconds = spells.iter().flat_map(|spell| {
        let starts = spell
            .iter()
            .enumerate()
            .take_while(|(_, from)| spell[spell.len() - 1] - **from >= FILLED);
        starts.map(|(index, &from)| (from, spell[index..].partition_point(|&at| at < from + 1.0)))
    });
    seconds.reduce(|most, next| if next.1 > most.1 { next } else { most })
}

/// The attempts' starts, split at each lull. A loop can be so fast that it fills the server's
/// backlog, and then waits a second for its SYN to be sent again: that pause is not its own.
fn spells(attempts: &[Attempt]) -> Vec<Vec<f64>> {
    const LULL: f64 = 0.5;
    let mut spells: Vec<Vec<f64>> = Vec::new();
    for (index, &(opened, _)) in attempts.iter().enumerate() {
        let paused_since = match attempts[..index] {
            [.., (_, Some(earlier_closed)), (last, Some(closed))]
                if earlier_closed <= last && closed <= opened =>
            {
                closed
            }
            [.., (last, _)] => last,
            [] => f64::NEG_INFINITY,
        };
        match spells.last_mut() {
            Some(spell) if opened - paused_since < LULL => spell.push(opened),
            _ => spells.push(vec![opened]),
        }
    }
    spells
}

#[cfg(test)]
mod tests {
    use super::{Attempt, peak};

    fn every(gap: f64, count: u32) -> Vec<Attempt> {
        (0..count).map(|n| (f64::from(n) * gap, None)).collect()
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
        one_by_one.push(after);
        assert_eq!(peak(&one_by_one), Some((0.0, 100)));

        let all_at_once = burst.iter().map(|&(at, _)| (at, Some(1.19))).chain([after]);
        assert_eq!(peak(&all_at_once.collect::<Vec<_>>()), None);
    }
}
