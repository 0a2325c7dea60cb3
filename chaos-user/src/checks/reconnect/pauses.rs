//! Reads backoff and jitter off the pauses between attempts to connect.

use itertools::Itertools;
use serde::Serialize;

use crate::checks::RunState;
use crate::checks::run_state::{AgentState, Outage};

/// Less than this is the cost of trying again, or the scheduler's noise.
const NO_PAUSE: f64 = 0.01;
const FEWEST_PAUSES: usize = 3;
/// In fewer, jitter can hide the growth.
const FEWEST_UNEVEN_PAUSES: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Backoff {
    None,
    Fixed,
    Growing,
}

/// From the failure of each attempt to the start of the next. Attempts that overlap are a pool's.
pub fn between_attempts(run: &RunState, agent: &AgentState, outage: &Outage) -> Vec<f64> {
    (agent.attempts_in(outage, run.end()).tuple_windows())
        .filter_map(|(failed, next)| Some(next.opened - failed.ended()?))
        .filter(|&pause| pause > -NO_PAUSE)
        .collect()
}

/// The backoff, and whether there is jitter. `pauses` are those of the outage with the most attempts.
pub fn judge(pauses: &[f64]) -> (Option<Backoff>, Option<bool>) {
    if pauses.len() < FEWEST_PAUSES {
        return (None, None);
    }
    let later = median(&pauses[pauses.len() / 2..]);
    if later < NO_PAUSE {
        return (Some(Backoff::None), Some(false));
    }
    let grows = later > 1.8 * pauses[0].min(pauses[1]) + NO_PAUSE;
    if !grows && !is_regular(pauses) && pauses.len() < FEWEST_UNEVEN_PAUSES {
        return (None, Some(true));
    }
    let backoff = match grows {
        true => Backoff::Growing,
        false => Backoff::Fixed,
    };
    (Some(backoff), Some(!is_regular(pauses)))
}

/// Whether the pauses follow a rule: level, or growing by a step or a factor, up to a ceiling.
fn is_regular(pauses: &[f64]) -> bool {
    let is_near = |a: f64, b: f64| (a - b).abs() <= NO_PAUSE + 0.04 * b;
    let ceiling = pauses.iter().copied().fold(0.0, f64::max);
    let rules: [&dyn Fn(f64) -> f64; 5] = [
        &|pause| pause,
        &|pause| pause + pauses[1] - pauses[0],
        &|pause| pause * 1.5,
        &|pause| pause * 2.0,
        &|pause| pause * 3.0,
    ];
    rules.iter().any(|next| {
        let misses = pauses
            .windows(2)
            .filter(|pair| !is_near(pair[1], next(pair[0]).min(ceiling)));
        // A busy host delays one now and then.
        misses.count() <= pauses.len() / 5
    })
}

fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() / 2]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_common_policies_are_told_apart() {
        let cases: [(&[f64], _, _); 6] = [
            (&[0.001, 0.0, 0.002, 0.001], Backoff::None, false),
            (&[0.5, 0.502, 0.501, 0.5], Backoff::Fixed, false),
            (&[0.5, 0.41, 0.58, 0.45, 0.53, 0.4], Backoff::Fixed, true),
            (&[0.1, 0.201, 0.4, 0.802, 1.0, 1.0], Backoff::Growing, false),
            (&[0.1, 0.2, 0.3, 0.4], Backoff::Growing, false),
            (&[0.07, 0.19, 0.23, 0.71, 0.55], Backoff::Growing, true),
        ];
        for (pauses, backoff, jitter) in cases {
            assert_eq!(judge(pauses), (Some(backoff), Some(jitter)), "{pauses:?}");
        }
        assert_eq!(judge(&[0.4, 0.48, 0.63]), (None, Some(true)));
        assert_eq!(judge(&[0.1, 0.2]), (None, None));
    }
}
