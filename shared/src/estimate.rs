//! What samples say about a quantity.

/// A median, and how well it is known.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Estimate {
    /// The middle sample, or the lower of the two. Infinite without samples.
    pub median: f64,
    /// The median distance of a sample from the median.
    pub spread: f64,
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
            return Self { median: f64::INFINITY, spread: 0.0, count: 0, interval: [f64::INFINITY; 2] };
        };
        let (median, count) = (samples[last / 2], samples.len());
        let spread = sorted(samples.iter().map(|sample| (sample - median).abs()).collect())[last / 2];
        // The number of samples below the true median is binomial, whatever their distribution.
        let outside = (count as f64 / 2.0 - 0.98 * (count as f64).sqrt() - 0.5).max(0.0) as usize;
        Self { median, spread, count, interval: [samples[outside], samples[last - outside]] }
    }

    /// The standard error of the median, for samples with this spread.
    pub fn error_for(self, spread: f64) -> f64 {
        1.86 * spread / (self.count.max(1) as f64).sqrt()
    }

    pub fn error(self) -> f64 {
        self.error_for(self.spread)
    }

    /// Whether it is lower by over three standard errors, and by over this share.
    pub fn is_clearly_below(self, other: Self, share: f64) -> bool {
        let gain = other.median - self.median;
        gain > share * other.median.abs() && gain > 3.0 * self.error().hypot(other.error())
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::ChaCha8Rng;
    use rand::{RngExt, SeedableRng};

    use super::*;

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
