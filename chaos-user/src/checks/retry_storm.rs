//! An agent that tries to get back in faster than `[expect] storm_rate`, for a whole second.

use serde_json::json;

use super::{Finding, Outcome, Story};
use crate::history::clock;

const DEFAULT_RATE: u32 = 20;

pub fn check(story: &Story) -> Outcome {
    let limit = story.plan.expect.storm_rate.unwrap_or(DEFAULT_RATE);
    let storms = story.agents.iter().filter_map(|(name, agent)| {
        let retries = agent.connections.iter().filter(|it| it.is_retry());
        let times: Vec<f64> = retries.map(|it| it.opened).collect();
        let (at, rate) = peak(&times).filter(|&(_, rate)| rate > limit as usize)?;
        let hit = story.last_hit_before(Some(name), at + 0.1).or(agent.strikes.first().copied())?;
        let finding = Finding {
            kind: "retry-storm",
            summary: format!("{name} tried to connect {rate} times in the second from {}, after the {}; the limit is {limit}", clock(at), story.describe(hit)),
            agents: vec![name.clone()],
            at: Some(at),
            evidence: json!({ "agent": name, "attempts_per_second": rate, "limit": limit, "attempts": times.len() }),
            cure: "Wait between attempts: double the pause each time up to a ceiling, and make part of it random.",
            ..Finding::default()
        };
        Some(finding.after(story, Some(hit)))
    });
    storms.collect()
}

/// The start and the count of the busiest second. A pool that refills in one burst is no storm, so
/// only a second that is filled from end to end, with no long lull, counts.
fn peak(times: &[f64]) -> Option<(f64, usize)> {
    const LULL: f64 = 0.5;
    const FILLED: f64 = 0.9;
    let spells = times.chunk_by(|one, next| next - one < LULL);
    let seconds = spells.flat_map(|spell| {
        let starts = spell
            .iter()
            .enumerate()
            .take_while(|(_, from)| spell[spell.len() - 1] - **from >= FILLED);
        starts.map(|(index, &from)| (from, spell[index..].partition_point(|&at| at < from + 1.0)))
    });
    seconds.reduce(|most, next| if next.1 > most.1 { next } else { most })
}

#[cfg(test)]
mod tests {
    use super::peak;

    fn every(gap: f64, count: u32) -> Vec<f64> {
        (0..count).map(|n| f64::from(n) * gap).collect()
    }

    #[test]
    fn a_burst_is_no_storm_and_a_steady_stream_is() {
        assert_eq!(peak(&every(0.001, 200)), None);
        assert_eq!(peak(&every(1.0 / 32.0, 100)), Some((0.0, 32)));
        assert_eq!(peak(&every(0.125, 100)), Some((0.0, 8)));
    }
}
