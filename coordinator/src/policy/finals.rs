//! Who enters the finals, and who wins them.

use tunefleet_shared::Estimate;
use tunefleet_shared::space::{Config, Point};
use tunefleet_shared::trial::Trial;

/// How many of the best screened configurations enter a round, at least and at most.
const FEWEST: usize = 8;
pub(crate) const MOST: usize = 32;
/// What screening may be off by besides its noise, since the finals are built in another way.
const SLACK: f64 = 0.015;
const DISTURBED_SLACK: f64 = 0.25;
/// No tie is wider than this, however noisy the samples.
const WIDEST_TIE: f64 = 0.005;
/// A round in which all contenders fail is followed by one with the next fastest.
pub(crate) const MAX_ROUNDS: usize = 4;

/// The incumbent and the default go first, so that they keep their place in an exact tie.
pub(crate) fn field(standing: Vec<Config>, contenders: Vec<Config>, disqualified: &[Trial]) -> Vec<Config> {
    let mut field = Vec::new();
    for config in standing.into_iter().chain(contenders) {
        if !field.contains(&config) && !disqualified.iter().any(|trial| trial.config == config) {
            field.push(config);
        }
    }
    field
}

/// A screened configuration.
pub(crate) struct Screened {
    pub config: Config,
    pub cost: Estimate,
    pub is_disturbed: bool,
}

/// Those that screening cannot rule out. `ranked` starts with the best.
pub(crate) fn contenders(ranked: Vec<Screened>) -> Vec<Config> {
    // A few samples say little of their own spread, and those of the others say more.
    let sampled = ranked.iter().map(|one| one.cost).filter(|cost| cost.count >= 3).take(MOST);
    let usual = Some(Estimate::of(sampled.map(|cost| cost.spread / cost.median.abs())).median)
        .filter(|own| own.is_finite())
        .unwrap_or(0.0);
    let doubt = |Screened { cost, is_disturbed, .. }: &Screened| {
        let slack = if *is_disturbed { DISTURBED_SLACK } else { SLACK };
        slack * cost.median.abs() + 3.0 * cost.error_for(cost.spread.max(usual * cost.median.abs()))
    };
    let bar = ranked.iter().map(|one| one.cost.median + doubt(one)).fold(f64::INFINITY, f64::min);
    let open =
        ranked.iter().enumerate().filter(|(rank, one)| *rank < FEWEST || one.cost.median - doubt(one) <= bar);
    open.take(MOST).map(|(_, one)| one.config.clone()).collect()
}

/// A finalist that is ok.
pub(crate) struct Finalist {
    pub point: Option<Point>,
    pub cost: Estimate,
    pub is_incumbent: bool,
}

/// The incumbent, unless it is beaten by over 1% and beyond the noise. Else the lowest cost or,
/// of those that tie with it, the first in the order of the parameters' lists.
pub(crate) fn winner(field: &[Option<Finalist>]) -> Option<usize> {
    // One that was dropped early has fewer samples, from a time when the card may have been faster.
    let longest = field.iter().flatten().map(|one| one.cost.count).max()?;
    let lasting = || {
        field
            .iter()
            .enumerate()
            .filter_map(|(at, one)| Some((at, one.as_ref().filter(|one| one.cost.count == longest)?)))
    };
    let best = lasting().map(|(_, one)| one.cost).min_by(|a, b| a.mean.total_cmp(&b.mean))?;
    let holder = lasting().find(|(_, one)| one.is_incumbent && !best.is_clearly_below(one.cost, 0.01));
    let ties = |one: &Finalist| {
        !best.is_clearly_below(one.cost, 0.0) && one.cost.mean - best.mean <= WIDEST_TIE * best.mean.abs()
    };
    holder
        .or_else(|| lasting().filter(|(_, one)| ties(one)).min_by_key(|(_, one)| &one.point))
        .map(|(at, _)| at)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finalist(position: u32, samples: &[f64], is_incumbent: bool) -> Option<Finalist> {
        Some(Finalist {
            point: Some(Point([position].into())),
            cost: Estimate::of(samples.iter().copied()),
            is_incumbent,
        })
    }

    #[test]
    fn the_incumbent_falls_only_to_a_gain_beyond_the_noise() {
        let against =
            |samples: [f64; 3]| winner(&[finalist(1, &[100.0; 3], true), finalist(0, &samples, false)]);
        assert_eq!([[99.5; 3], [90.0, 95.0, 100.0], [94.9, 95.0, 95.1]].map(against), [0, 0, 1].map(Some));
    }

    #[test]
    fn a_tie_goes_to_the_same_configuration_whichever_was_luckier() {
        let (lucky, unlucky) = ([99.0, 100.0, 101.0], [99.3, 100.3, 101.3]);
        assert_eq!(winner(&[None, finalist(7, &lucky, false), finalist(2, &unlucky, false)]), Some(2));
        assert_eq!(winner(&[None, finalist(7, &unlucky, false), finalist(2, &lucky, false)]), Some(2));
        assert_eq!(winner(&[finalist(7, &lucky, false), finalist(2, &[91.0, 101.0, 111.0], false)]), Some(0));
        assert_eq!(winner(&[finalist(7, &lucky, false), finalist(2, &[50.0], false)]), Some(0));
    }

    #[test]
    fn noise_and_disturbance_widen_the_field() {
        let entered = |noise: f64, is_disturbed| {
            let screened = |rank: i64| Screened {
                config: Config(vec![rank.into()]),
                cost: Estimate::of([-noise, 0.0, noise].map(|off| 100.0 + rank as f64 + off)),
                is_disturbed,
            };
            contenders((0..100).map(screened).collect()).len()
        };
        assert_eq!([entered(0.0, false), entered(2.0, false), entered(0.0, true)], [FEWEST, 17, MOST]);
    }
}
