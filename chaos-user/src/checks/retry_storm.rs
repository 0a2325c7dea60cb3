//! An agent that tries to get back in faster than `[expect] storm_rate`, for a whole second.

use serde_json::json;

use super::{Finding, Outcome, Story};
use crate::history::clock;

const DEFAULT_RATE: u32 = 20;

/// When it began, and when it was answered or failed.
type Attempt = (f64, Option<f64>);

pub fn check(story: &Story) -> Outcome {
    let limit = story.plan.expect.storm_rate.unwrap_or(DEFAULT_RATE);
    let storms = story.agents.iter().filter_map(|(name, agent)| {
        let retries = agent.connections.iter().filter(|it| it.is_retry());
        let attempts: Vec<_> = retries.map(|it| (it.opened, it.first_answer.or(it.closed))).collect();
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
    let seconds = spells.iter().flat_map(|Spell { starts, end }| {
        let filled = starts
            .iter()
            .enumerate()
            .take_while(move |(_, from)| end - **from >= FILLED);
        filled.map(|(index, &from)| (from, starts[index..].partition_point(|&at| at < from + 1.0)))
    });
    seconds.reduce(|most, next| if next.1 > most.1 { next } else { most })
}

/// Attempts with no lull between them.
struct Spell {
    starts: Vec<f64>,
    end: f64,
}

/// A loop can be so fast that it fills the server's backlog, and then waits a second for its SYN
/// to be sent again. That pause is not its own, so in a loop an attempt counts until it is over.
fn spells(attempts: &[Attempt]) -> Vec<Spell> {
    const LULL: f64 = 0.5;
    let mut spells: Vec<Spell> = Vec::new();
    let mut previous_over = None;
    for &(began, over) in attempts {
        let is_in_a_loop = previous_over.is_some_and(|previous| previous <= began);
        let end = over.filter(|_| is_in_a_loop).unwrap_or(began);
        previous_over = over;
        match spells.last_mut() {
            Some(spell) if began - spell.end < LULL => {
                spell.starts.push(began);
                spell.end = end;
            }
            _ => spells.push(Spell {
                starts: vec![began],
                end,
            }),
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
        assert_eq!(peak(&one_by_one), Some((0.0, 100)));
        one_by_one.push(after);
        assert_eq!(peak(&one_by_one), Some((0.0, 100)));

        let all_at_once = burst.iter().map(|&(at, _)| (at, Some(1.19))).chain([after]);
        assert_eq!(peak(&all_at_once.collect::<Vec<_>>()), None);
    }
}
