//! Which of the agents are hit.

use crate::experiment::Amount;

/// How many of `agents` are in the share. A part that is not nothing has at least one.
pub fn quota(share: Amount, agents: usize) -> usize {
    match share {
        Amount::Count(count) => agents.min(count as usize),
        Amount::Percent(0.0) => 0,
        Amount::Percent(percent) => ((agents as f64 * percent / 100.0).round() as usize)
            .max(1)
            .min(agents),
    }
}

/// For each of `joining` new agents, whether it is chosen, so that the whole keeps its share.
pub fn choose(
    share: Amount,
    present: usize,
    chosen: usize,
    joining: usize,
    random: &mut fastrand::Rng,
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
        let of = |percent, agents| quota(Amount::Percent(percent), agents);
        assert_eq!(
            [
                of(50.0, 4),
                of(50.0, 3),
                of(1.0, 4),
                of(100.0, 7),
                of(50.0, 0)
            ],
            [2, 2, 1, 7, 0]
        );
        assert_eq!(quota(Amount::Count(5), 3), 3);
    }

    #[test]
    fn newcomers_keep_the_proportion() {
        let (mut random, mut chosen) = (fastrand::Rng::with_seed(1), 0);
        for present in 0..20 {
            chosen +=
                usize::from(choose(Amount::Percent(25.0), present, chosen, 1, &mut random)[0]);
        }
        assert_eq!(chosen, 5);
    }

    #[test]
    fn the_seed_decides() {
        let with = |seed| {
            choose(
                Amount::Percent(50.0),
                0,
                0,
                20,
                &mut fastrand::Rng::with_seed(seed),
            )
        };
        assert_eq!(with(1), with(1));
        assert_ne!(with(1), with(2));
    }
}
