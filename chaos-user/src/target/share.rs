//! Which of the agents are hit.

use fastrand::Rng;

use crate::experiment::Amount;

/// How many of `agents` are in the share. A part that is not nothing has at least one.
fn quota(share: Amount, agents: usize) -> usize {
    match share {
        Amount::Count(count) => agents.min(count as usize),
        Amount::Percent(0.0) => 0,
        Amount::Percent(percent) => {
            agents.min(((agents as f64 * percent / 100.0).round() as usize).max(1))
        }
    }
}

/// For each of `joining` new agents, whether it is chosen, so that the whole keeps its share.
pub fn choose(
    share: Amount,
    present: usize,
    chosen: usize,
    joining: usize,
    random: &mut Rng,
) -> Vec<bool> {
    let places = quota(share, present + joining).saturating_sub(chosen);
    let mut choices: Vec<bool> = (0..joining).map(|index| index < places).collect();
    random.shuffle(&mut choices);
    choices
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_is_rounded_and_never_empty() {
        for (percent, agents, hit) in [(50, 4, 2), (50, 3, 2), (1, 4, 1), (100, 7, 7), (50, 0, 0)] {
            assert_eq!(quota(Amount::Percent(percent.into()), agents), hit);
        }
        assert_eq!(quota(Amount::Count(5), 3), 3);
    }

    #[test]
    fn newcomers_keep_the_proportion() {
        let (mut random, mut chosen) = (Rng::with_seed(1), 0);
        for present in 0..20 {
            chosen +=
                usize::from(choose(Amount::Percent(25.0), present, chosen, 1, &mut random)[0]);
        }
        assert_eq!(chosen, 5);
    }

    #[test]
    fn the_seed_decides() {
        let with = |seed| choose(Amount::Percent(50.0), 0, 0, 20, &mut Rng::with_seed(seed));
        assert_eq!(with(1), with(1));
        assert_ne!(with(1), with(2));
    }
}
