//! What samples say about a quantity.

/// What is typical of some samples, and how well it is known.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Estimate {
    /// The middle sample, or the lower of the two. Infinite without samples.
    pub median: f64,
    /// The median distance of a sample from the median.
    pub spread: f64,
    /// The 20% winsorized mean, for which the lowest and the highest fifth of the samples are clamped.
    /// Comparisons go by it: a GPU's times come in
    /// steps of about 0.2 µs, and a median jumps by a whole step where this moves smoothly.
    pub mean: f64,
    /// The standard error of `mean`.
    pub error: f64,
    pub count: usize,
    /// Holds the true median with 95% confidence, or from fewer than six samples, spans them all.
    pub interval: [f64; 2],
}

impl Estimate {
    pub fn of(samples: impl IntoIterator<Item = f64>) -> Self {
        let sorted = |mut values: Vec<f64>| {
            values.sort_by(f64::total_cmp);
            values
        };
        let samples = sorted(samples.into_iter().collect());
        let Some(last) = samples.len().checked_sub(1) else {
            return Self {
                median: f64::INFINITY,
                spread: 0.0,
                mean: f64::INFINITY,
                error: 0.0,
                count: 0,
                interval: [f64::INFINITY; 2],
            };
        };
        let (median, count) = (samples[last / 2], samples.len());
        let spread = sorted(samples.iter().map(|sample| (sample - median).abs()).collect())[last / 2];
        // The number of samples below the true median is binomial, whatever their distribution.
        let outside = (count as f64 / 2.0 - 0.98 * (count as f64).sqrt() - 0.5).max(0.0) as usize;
        let moved = count / 5;
        let inner = || samples.iter().map(|sample| sample.max(samples[moved]).min(samples[last - moved]));
        let mean = median + inner().map(|sample| sample - median).sum::<f64>() / count as f64;
        let variance = inner().map(|sample| (sample - mean).powi(2)).sum::<f64>() / last.max(1) as f64;
        let error = (variance * count as f64).sqrt() / (count - 2 * moved) as f64;
        Self { median, spread, mean, error, count, interval: [samples[outside], samples[last - outside]] }
    }

    /// The standard error of the median, for samples with this spread.
    pub fn error_for(self, spread: f64) -> f64 {
        1.86 * spread / (self.count.max(1) as f64).sqrt()
    }

    /// Whether it is lower by over three standard errors, and by over this share.
    pub fn is_clearly_below(self, other: Self, share: f64) -> bool {
        let gain = other.mean - self.mean;
        gain > share * other.mean.abs() && gain > 3.0 * self.error.hypot(other.error)
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::ChaCha8Rng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn samples_on_two_steps_are_told_apart_by_their_shares_and_not_by_a_median() {
        let of =
            |low: usize, count: usize| Estimate::of((0..count).map(|at| if at < low { 4.9 } else { 5.1 }));
        assert!(!of(4, 7).is_clearly_below(of(3, 7), 0.0));
        assert!(of(90, 201).is_clearly_below(of(0, 201), 0.01));
        assert_eq!(Estimate::of([1.0, 1.0, 1.0, 1.0, 99.0]).mean, 1.0);
    }

    #[test]
    fn the_interval_holds_the_median_of_skewed_samples() {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        for count in [7, 25, 101] {
            let mut estimate = || Estimate::of((0..count).map(|_| random.random::<f64>().powi(3)));
            let held = (0..1000)
                .map(|_| estimate().interval)
                .filter(|[low, high]| (low..=high).contains(&&0.125))
                .count();
            assert!((940..997).contains(&held), "{count}: {held}");
        }
    }
}
