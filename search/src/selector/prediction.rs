//! Predicts each configuration's share at sizes around the tuned ones.
//!
//! The model is a Gaussian process on the logarithms of the axes and of the shares. Which configuration is best often
//! depends on one product of the axes, such as the number of outputs. So each such direction is tried as the one along
//! which shares change quickly, and the likeliest models are averaged.

use nalgebra::DMatrix;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use tunefleet_shared::problem::ProblemSize;
use tunefleet_shared::selector::Feature;
use tunefleet_shared::selector::sizes::{LogSize, logarithms, squared_distance};

use super::table::Table;

/// At how many sizes it predicts. With fewer, the tree's thresholds would be left to chance.
const PREDICTED_SIZES: usize = 1000;
/// Each lies around a tuned size, with this share of the tuned sizes' standard deviation on each axis.
const SCATTER: f64 = 0.4;
/// The lengths over which shares change, in doublings: in all directions alike, along one direction, and across it.
const EVEN_LENGTHS: [f64; 3] = [3.0, 6.0, 12.0];
const LENGTHS_ALONG: [f64; 3] = [2.0, 4.0, 8.0];
const LENGTHS_ACROSS: [f64; 2] = [8.0, 24.0];
/// The share of the variance that sizes do not explain, such as that of partly filled tiles.
const NOISES: [f64; 2] = [0.003, 0.03];
/// How many of the likeliest models are averaged.
const AVERAGED_MODELS: usize = 5;

pub(super) struct Predictions {
    pub sizes: Vec<ProblemSize>,
    /// A row for each size, and a column for each of the table's.
    pub shares: DMatrix<f64>,
    /// Those of the axes that differ among the tuned sizes.
    pub features: Vec<Feature>,
}

#[derive(Clone, Copy)]
struct Model {
    even_length: f64,
    /// A direction, scaled by the inverse of the length along it.
    direction: LogSize,
    noise: f64,
}

impl Model {
    fn all(features: &[Feature]) -> Vec<Self> {
        let mut shapes: Vec<_> = EVEN_LENGTHS.map(|length| (length, [0.0; 3])).into();
        for Feature(exponents) in features {
            let norm = exponents.iter().map(|&exponent| f64::from(exponent).powi(2)).sum::<f64>().sqrt();
            for along in LENGTHS_ALONG {
                let direction = exponents.map(|exponent| f64::from(exponent) / norm / along);
                shapes.extend(LENGTHS_ACROSS.map(|across| (across, direction)));
            }
        }
        let with_noises =
            |(even_length, direction)| NOISES.map(|noise| Self { even_length, direction, noise });
        shapes.into_iter().flat_map(with_noises).collect()
    }

    /// The Matérn 3/2 correlation of each of the first sizes with each of the second.
    fn correlations(&self, first: &[LogSize], second: &[LogSize]) -> DMatrix<f64> {
        DMatrix::from_fn(first.len(), second.len(), |row, column| {
            let (own, other) = (first[row], second[column]);
            let along: f64 = (0..3).map(|axis| self.direction[axis] * (own[axis] - other[axis])).sum();
            let distance =
                (3.0 * (squared_distance(own, other) / self.even_length.powi(2) + along.powi(2))).sqrt();
            (1.0 + distance) * (-distance).exp()
        })
    }

    /// The log-likelihood for one configuration, and the inverse of the covariance. `products` holds the inner
    /// products of the tuned sizes' rows of deviations.
    fn judge(&self, tuned: &[LogSize], products: &DMatrix<f64>) -> Option<(f64, DMatrix<f64>)> {
        let count = tuned.len();
        let factors =
            (self.correlations(tuned, tuned) + DMatrix::identity(count, count) * self.noise).cholesky()?;
        let inverse = factors.inverse();
        let misfit = inverse.dot(products).max(f64::MIN_POSITIVE);
        Some((-0.5 * (count as f64 * misfit.ln() + factors.ln_determinant()), inverse))
    }
}

impl Predictions {
    pub(super) fn around(table: &Table, rows: &[usize]) -> Self {
        let measured = table.shares.select_rows(rows);
        let sizes: Vec<_> = rows.iter().map(|&row| table.sizes[row]).collect();
        let features =
            Feature::all_of([0, 1, 2].map(|axis| sizes.iter().any(|size| size.0[axis] != sizes[0].0[axis])));
        if features.is_empty() {
            return Self { sizes, shares: measured, features };
        }
        let tuned: Vec<_> = sizes.iter().copied().map(logarithms).collect();
        let sizes = scatter_around(&tuned);
        let asked: Vec<_> = sizes.iter().copied().map(logarithms).collect();
        let (means, deviations) = centred_logarithms(&measured);

        let products = &deviations * deviations.transpose();
        let judge = |model: Model| {
            model.judge(&tuned, &products).map(|(likelihood, inverse)| (likelihood, model, inverse))
        };
        let mut models: Vec<_> = Model::all(&features).into_iter().filter_map(judge).collect();
        models.sort_by(|a, b| b.0.total_cmp(&a.0));
        models.truncate(AVERAGED_MODELS);
        let weight = |likelihood: f64| (likelihood - models[0].0).exp();
        let total_weight: f64 = models.iter().map(|(likelihood, ..)| weight(*likelihood)).sum();
        let mut blend = DMatrix::zeros(asked.len(), tuned.len());
        for (likelihood, model, inverse) in &models {
            blend += model.correlations(&asked, &tuned) * inverse * (weight(*likelihood) / total_weight);
        }
        // Whether a size is a multiple of a tile cannot be predicted, so each size is like the tuned one that it lies around.
        let share =
            |row: usize, column: usize, deviation: f64| match measured[(row % tuned.len(), column)] > 0.0 {
                true => (means[column] + deviation).exp().min(1.0),
                false => 0.0,
            };
        Self { shares: (blend * deviations).map_with_location(share), sizes, features }
    }
}

/// The mean logarithm of each column's shares, and each share's deviation from it. An invalid one has none.
fn centred_logarithms(shares: &DMatrix<f64>) -> (Vec<f64>, DMatrix<f64>) {
    let mean = |column: usize| {
        let valid: Vec<f64> =
            shares.column(column).iter().filter(|&&share| share > 0.0).map(|share| share.ln()).collect();
        valid.iter().sum::<f64>() / valid.len().max(1) as f64
    };
    let means: Vec<f64> = (0..shares.ncols()).map(mean).collect();
    let deviations = shares
        .map_with_location(|_, column, share| if share > 0.0 { share.ln() - means[column] } else { 0.0 });
    (means, deviations)
}

/// The sizes take turns in lying around each tuned one.
fn scatter_around(tuned: &[LogSize]) -> Vec<ProblemSize> {
    let count = tuned.len() as f64;
    let spreads = [0, 1, 2].map(|axis| {
        let mean = tuned.iter().map(|size| size[axis]).sum::<f64>() / count;
        SCATTER * (tuned.iter().map(|size| (size[axis] - mean).powi(2)).sum::<f64>() / count).sqrt()
    });
    let mut random = ChaCha8Rng::seed_from_u64(0);
    // The sum of three uniform numbers is near enough to a standard normal one.
    let mut normal = || (0..3).map(|_| random.random_range(-1.0..1.0)).sum::<f64>();
    let around = |centre: &LogSize| {
        ProblemSize(
            [0, 1, 2].map(|axis| ((centre[axis] + spreads[axis] * normal()).exp2().round() as u64).max(1)),
        )
    };
    tuned.iter().cycle().take(PREDICTED_SIZES).map(around).collect()
}
