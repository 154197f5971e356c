//! A Gaussian process over configurations.
//!
//! Its covariance has two parts. A Matérn function of the weighted distance in all features models their
//! interplay. A sum over features models the effect of each alone, which a few results reveal already.

use nalgebra::{Cholesky, DMatrix, DVector};

use super::features::{Columns, PER_PARAMETER};

/// The prior, for scores of variance 1. First for each kind of a parameter's features, then for all sources together.
const WEIGHTS: ([f64; PER_PARAMETER], f64) = ([1.8, 0.3, 0.3, 0.3], 8.0);
const EFFECTS: ([f64; PER_PARAMETER], f64) = ([4.0, 0.1, 0.7, 0.7], 100.0);
const INTERPLAY: f64 = 0.7;
const NOISE: f64 = 0.02;
/// The share of the variance that sources are expected to leave unexplained.
const LEFT_BY_SOURCES: f64 = 0.3;
/// The slope of the scores on the sources' mean, before any result.
const FIRST_TRUST: f64 = 0.4;
/// How far the logarithms are expected to be from the prior.
const PRIOR_VARIANCE: f64 = 1.5;
const FIT_STEPS: usize = 10;
const MIN_NOISE: f64 = 1e-3;
/// The variance of a shift of all scores.
const OFFSET: f64 = 0.3;

/// Holds logarithms: of each feature's weight in the distance, of the variance of each one's own effect,
/// and of the variances of the interplay and the noise.
#[derive(Clone)]
pub(super) struct Shape {
    logs: Vec<f64>,
    /// The features that are the parameters' own. The rest are sources.
    own: usize,
    sources: usize,
}

impl Shape {
    /// What is expected before any result. The more features there are, the less each counts.
    pub(super) fn prior(own: usize, sources: usize) -> Self {
        let (parameters, trust) =
            ((own / PER_PARAMETER).max(1) as f64, if sources > 0 { LEFT_BY_SOURCES } else { 1.0 });
        let each = |kinds: [f64; PER_PARAMETER], hinted: f64| {
            kinds
                .into_iter()
                .cycle()
                .take(own)
                .chain(std::iter::repeat_n(hinted / sources.max(1) as f64, sources))
        };
        let weights = each(WEIGHTS.0.map(|weight| weight / parameters.sqrt()), WEIGHTS.1);
        let effects = each(EFFECTS.0.map(|variance| trust * variance / parameters), EFFECTS.1);
        Self {
            logs: weights.chain(effects).chain([trust * INTERPLAY, NOISE]).map(f64::ln).collect(),
            own,
            sources,
        }
    }

    pub(super) fn has_sources(&self) -> bool {
        self.sources > 0
    }

    fn features(&self) -> usize {
        self.own + self.sources
    }

    fn signal(&self) -> f64 {
        self.logs[self.logs.len() - 2].exp()
    }

    pub(super) fn noise(&self) -> f64 {
        self.logs[self.logs.len() - 1].exp() + MIN_NOISE
    }

    fn effect(&self, feature: usize) -> f64 {
        self.logs[self.features() + feature].exp()
    }

    /// The prior mean of each point. Before any result, all other studies count alike.
    pub(super) fn expected(&self, points: &Columns) -> DVector<f64> {
        let mean =
            |at: usize| (self.own..self.features()).map(|feature| points.column(feature)[at]).sum::<f64>();
        let share = FIRST_TRUST * SOURCE_SCALE / self.sources.max(1) as f64;
        DVector::from_fn(points.count, |at, _| share * mean(at))
    }

    /// The distances, and the covariance of the features' own effects: a row for each of `rows`, and a
    /// column for each of `columns`.
    fn parts(&self, rows: &Columns, columns: &Columns) -> (DMatrix<f64>, DMatrix<f64>) {
        let [mut squared, mut effects] =
            [0.0, OFFSET].map(|start| DMatrix::from_element(rows.count, columns.count, start));
        let active =
            (0..self.features()).filter(|&feature| !rows.is_idle(feature) || !columns.is_idle(feature));
        let active =
            Vec::from_iter(active.map(|feature| (feature, self.logs[feature].exp(), self.effect(feature))));
        let height = rows.count.max(1);
        for (other, (far, alike)) in squared
            .as_mut_slice()
            .chunks_mut(height)
            .zip(effects.as_mut_slice().chunks_mut(height))
            .enumerate()
        {
            for &(feature, weight, effect) in &active {
                rows.add_distances(feature, weight, columns, other, far);
                rows.add_likenesses(feature, effect, columns, other, alike);
            }
        }
        (squared.map(|own: f64| (3.0 * own).sqrt()), effects)
    }

    pub(super) fn covariance(&self, rows: &Columns, columns: &Columns) -> DMatrix<f64> {
        let (signal, (far, effects)) = (self.signal(), self.parts(rows, columns));
        far.zip_map(&effects, |far, effect| effect + signal * (1.0 + far) * (-far).exp())
    }

    pub(super) fn variance(&self, points: &Columns, at: usize) -> f64 {
        self.signal()
            + OFFSET
            + (0..self.features())
                .map(|feature| self.effect(feature) * points.likeness(feature, at))
                .sum::<f64>()
    }

    /// Fits the hyperparameters by gradient ascent on the marginal likelihood. It starts from this prior, which also
    /// keeps a few results from leading it far.
    pub(super) fn fit(&self, points: &Columns, scores: &DVector<f64>) -> Self {
        let (mut shape, residuals) = (self.clone(), scores - self.expected(points));
        let mut steps = vec![(0.5, 0.0); self.logs.len()];
        for _ in 0..FIT_STEPS {
            let Some(gradient) = shape.gradient(points, &residuals) else { break };
            for (at, (step, last)) in steps.iter_mut().enumerate() {
                // Only the gradient's sign counts, as in Rprop: a step grows while the sign stays, and shrinks when
                // it turns.
                let slope = gradient[at] - (shape.logs[at] - self.logs[at]) / PRIOR_VARIANCE;
                *step *= if slope * *last < 0.0 { 0.5 } else { 1.1 };
                (shape.logs[at], *last) = (shape.logs[at] + *step * slope.signum(), slope);
            }
        }
        shape
    }

    fn gradient(&self, points: &Columns, residuals: &DVector<f64>) -> Option<Vec<f64>> {
        let ((far, effects), signal) = (self.parts(points, points), self.signal());
        let decay = far.map(|far| signal * (-far).exp());
        let matern = decay.zip_map(&far, |decay, far| decay * (1.0 + far));
        let root = inverse_root(effects + &matern, self.noise())?;
        let inverse = root.transpose() * &root;
        let weights = &inverse * residuals;
        let pull = (&weights * weights.transpose() - inverse) / 2.0;

        // The sum of one feature's distances or likenesses over all pairs, each times its factor.
        type Add = fn(&Columns, usize, f64, &Columns, usize, &mut [f64]);
        let total = |add: Add, factors: &DMatrix<f64>, feature: usize| {
            let mut column = DVector::zeros(points.count);
            let one = |other: usize| {
                column.fill(0.0);
                add(points, feature, 1.0, points, other, column.as_mut_slice());
                factors.column(other).dot(&column)
            };
            if points.is_idle(feature) { 0.0 } else { (0..points.count).map(one).sum() }
        };
        let by_distance = pull.component_mul(&decay) * -1.5;
        let mut gradient =
            Vec::from_iter((0..self.features()).map(|feature| {
                self.logs[feature].exp() * total(Columns::add_distances, &by_distance, feature)
            }));
        gradient.extend(
            (0..self.features())
                .map(|feature| self.effect(feature) * total(Columns::add_likenesses, &pull, feature)),
        );
        gradient.extend([pull.dot(&matern), (self.noise() - MIN_NOISE) * pull.trace()]);
        Some(gradient)
    }
}

/// A source's scores are divided by this as features, so that they differ by less than 1.
pub(super) const SOURCE_SCALE: f64 = 6.0;

/// The inverse of the Cholesky factor.
fn inverse_root(covariance: DMatrix<f64>, noise: f64) -> Option<DMatrix<f64>> {
    let identity = DMatrix::identity(covariance.nrows(), covariance.nrows());
    Cholesky::new(covariance + &identity * noise)?.l_dirty().solve_lower_triangular(&identity)
}

/// A process that has seen results.
pub(super) struct Posterior {
    pub shape: Shape,
    points: Columns,
    root: DMatrix<f64>,
    weights: DVector<f64>,
}

impl Posterior {
    pub(super) fn new(shape: Shape, points: Columns, scores: &DVector<f64>) -> Option<Self> {
        let root = inverse_root(shape.covariance(&points, &points), shape.noise())?;
        let weights = root.tr_mul(&(&root * (scores - shape.expected(&points))));
        Some(Self { shape, points, root, weights })
    }

    pub(super) fn means(&self, others: &Columns) -> DVector<f64> {
        self.shape.covariance(others, &self.points) * &self.weights + self.shape.expected(others)
    }

    /// A row for each of the others. The product of two rows is what the results take off their covariance.
    pub(super) fn explained(&self, others: &Columns) -> DMatrix<f64> {
        self.shape.covariance(others, &self.points) * self.root.transpose()
    }
}
