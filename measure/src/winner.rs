//! Which finalist wins.

use tunefleet_shared::Estimate;
use tunefleet_shared::space::Point;

/// The incumbent stays unless it is beaten by this share, so that retuning does not flip between equals.
const INCUMBENT_MARGIN: f64 = 0.01;
/// No tie is wider than this share, however noisy the samples are.
const MAX_TIE: f64 = 0.005;

/// A finalist that passed its checks.
pub struct Finalist {
    /// Its place in the parameters' lists, which breaks ties.
    pub point: Option<Point>,
    /// Its value of the objective, of which lower is better.
    pub cost: Estimate,
    /// Whether the application runs it today.
    pub is_incumbent: bool,
}

/// The position of the winner in a field where a finalist that failed is `None`.
///
/// The incumbent wins unless it is beaten by over 1% and beyond the noise. Otherwise the lowest cost wins.
/// Of those that tie with it, the first in the parameters' lists wins, so that repeated runs agree.
pub fn choose(field: &[Option<Finalist>]) -> Option<usize> {
    // A finalist that was dropped early has fewer samples, from a time when the card may have been faster.
    let most_samples = field.iter().flatten().map(|finalist| finalist.cost.count).max()?;
    let measured_to_the_end = || {
        let passed = field.iter().enumerate().filter_map(|(at, finalist)| Some((at, finalist.as_ref()?)));
        passed.filter(|(_, finalist)| finalist.cost.count == most_samples)
    };
    let best =
        measured_to_the_end().map(|(_, finalist)| finalist.cost).min_by(|a, b| a.mean.total_cmp(&b.mean))?;
    let is_unbeaten_incumbent = |finalist: &Finalist| {
        finalist.is_incumbent && !best.is_clearly_below(finalist.cost, INCUMBENT_MARGIN)
    };
    let ties = |finalist: &Finalist| {
        !best.is_clearly_below(finalist.cost, 0.0)
            && finalist.cost.mean - best.mean <= MAX_TIE * best.mean.abs()
    };
    let incumbent = measured_to_the_end().find(|(_, finalist)| is_unbeaten_incumbent(finalist));
    let first_of_the_best = || {
        measured_to_the_end()
            .filter(|(_, finalist)| ties(finalist))
            .min_by_key(|(_, finalist)| &finalist.point)
    };
    incumbent.or_else(first_of_the_best).map(|(at, _)| at)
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
            |samples: [f64; 3]| choose(&[finalist(1, &[100.0; 3], true), finalist(0, &samples, false)]);
        assert_eq!([[99.5; 3], [90.0, 95.0, 100.0], [94.9, 95.0, 95.1]].map(against), [0, 0, 1].map(Some));
    }

    #[test]
    fn a_tie_goes_to_the_same_configuration_whichever_was_luckier() {
        let (lucky, unlucky) = ([99.0, 100.0, 101.0], [99.3, 100.3, 101.3]);
        assert_eq!(choose(&[None, finalist(7, &lucky, false), finalist(2, &unlucky, false)]), Some(2));
        assert_eq!(choose(&[None, finalist(7, &unlucky, false), finalist(2, &lucky, false)]), Some(2));
        assert_eq!(choose(&[finalist(7, &lucky, false), finalist(2, &[91.0, 101.0, 111.0], false)]), Some(0));
        assert_eq!(choose(&[finalist(7, &lucky, false), finalist(2, &[50.0], false)]), Some(0));
    }
}
