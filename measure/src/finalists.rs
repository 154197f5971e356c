//! Which configurations enter the finals.

use tunefleet_shared::Estimate;
use tunefleet_shared::space::Config;
use tunefleet_shared::trial::Trial;

/// This many of the best screened configurations always enter, since screening takes few samples.
const MIN_CONTENDERS: usize = 8;
/// One that takes this many times the best cost does not enter just to make up that number.
const HOPELESS_FACTOR: f64 = 10.0;
/// No more than this many enter, so that each still gets enough rounds in the time of the finals.
pub const MAX_CONTENDERS: usize = 32;
/// The share by which screening may be off besides its noise: it measures each configuration at another moment.
const SCREENING_BIAS: f64 = 0.015;
/// The same for a trial on a card that was throttled or shared with another process.
const DISTURBED_BIAS: f64 = 0.25;
/// A configuration is ruled out only if it is slower by this many standard errors.
const STANDARD_ERRORS: f64 = 3.0;
/// Fewer samples than this say nothing of their spread.
const MIN_SAMPLES_FOR_SPREAD: usize = 3;

/// A screened configuration.
pub struct Screened {
    pub config: Config,
    /// Its value of the objective, of which lower is better.
    pub cost: Estimate,
    pub is_disturbed: bool,
}

/// The configurations that screening cannot rule out. `ranked` starts with the best.
pub fn contenders(ranked: Vec<Screened>) -> Vec<Config> {
    let usual_spread = usual_relative_spread(&ranked);
    let uncertainty = |Screened { cost, is_disturbed, .. }: &Screened| {
        let bias = if *is_disturbed { DISTURBED_BIAS } else { SCREENING_BIAS };
        let spread = cost.spread.max(usual_spread * cost.median.abs());
        bias * cost.median.abs() + STANDARD_ERRORS * cost.error_for(spread)
    };
    let cost_to_reach =
        ranked.iter().map(|one| one.cost.median + uncertainty(one)).fold(f64::INFINITY, f64::min);
    let could_be_best = |one: &Screened| one.cost.median - uncertainty(one) <= cost_to_reach;
    let is_hopeless =
        |one: &Screened| cost_to_reach > 0.0 && one.cost.median > HOPELESS_FACTOR * cost_to_reach;
    let entering = ranked
        .iter()
        .enumerate()
        .filter(|(rank, one)| (*rank < MIN_CONTENDERS && !is_hopeless(one)) || could_be_best(one));
    entering.take(MAX_CONTENDERS).map(|(_, one)| one.config.clone()).collect()
}

/// The contenders of several rankings as one list. The rankings take turns, so that each has its best among the
/// [`MAX_CONTENDERS`].
pub fn merge_rankings(rankings: &[Vec<Config>]) -> Vec<Config> {
    let at_rank = |rank: usize| rankings.iter().filter_map(move |ranking| ranking.get(rank));
    let mut merged = Vec::new();
    for config in (0..MAX_CONTENDERS).flat_map(at_rank) {
        if merged.len() < MAX_CONTENDERS && !merged.contains(config) {
            merged.push(config.clone());
        }
    }
    merged
}

/// A configuration's few samples say little of their own spread, so it is given at least the leaders' median.
fn usual_relative_spread(ranked: &[Screened]) -> f64 {
    let sampled = ranked.iter().map(|one| one.cost).filter(|cost| cost.count >= MIN_SAMPLES_FOR_SPREAD);
    let median =
        Estimate::of(sampled.take(MAX_CONTENDERS).map(|cost| cost.spread / cost.median.abs())).median;
    if median.is_finite() { median } else { 0.0 }
}

/// All that enter the finals, each once: first `baselines`, which are the incumbent and the default, and then
/// the contenders. Those that have failed in earlier finals stay out.
pub fn field(baselines: Vec<Config>, contenders: Vec<Config>, disqualified: &[Trial]) -> Vec<Config> {
    let mut field = Vec::new();
    for config in baselines.into_iter().chain(contenders) {
        if !field.contains(&config) && !disqualified.iter().any(|trial| trial.config == config) {
            field.push(config);
        }
    }
    field
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rankings_share_the_places_in_the_finals() {
        let ranking =
            |values: std::ops::Range<i64>| Vec::from_iter(values.map(|value| Config(vec![value.into()])));
        let merged = merge_rankings(&[ranking(0..32), ranking(0..2), ranking(100..132)]);
        assert_eq!(merged.len(), MAX_CONTENDERS);
        assert!([ranking(0..16), ranking(100..116)].concat().iter().all(|config| merged.contains(config)));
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
        assert_eq!(entered(0.0, false), MIN_CONTENDERS);
        assert_eq!(entered(2.0, false), 17);
        assert_eq!(entered(0.0, true), MAX_CONTENDERS);
    }
}
