//! Picks one candidate after another, as if those before had been measured, so that a batch is varied.

use nalgebra::{DMatrix, DVector};
use tunefleet_shared::space::Point;

use super::features::Columns;

use super::process::{Posterior, Shape};
use crate::knowledge::Knowledge;

/// The most configurations under way that the picks keep their distance from.
const MOST_ASSUMED: usize = 128;

/// How many of the candidates with the best means are kept.
const PROMISING: usize = 250;
const LOCAL_FROM: usize = 12;
const LOCAL_EVERY: usize = 4;
/// Shifts the score that a candidate must beat. A search without hints is made to explore more, and one with hints to
/// follow them.
const MARGIN: f64 = 0.4;

pub(super) struct Shortlist {
    shape: Shape,
    points: Vec<Point>,
    columns: Columns,
    means: Vec<f64>,
    variances: DVector<f64>,
    explained: DMatrix<f64>,
    /// By position: what assuming each one's result has taken off the covariances.
    assumed: Vec<(usize, DVector<f64>)>,
    /// It differs from the best so far in one parameter.
    is_neighbour: Vec<bool>,
    /// The score to beat.
    bar: f64,
}

impl Shortlist {
    /// A variance costs far more than a mean, so only the promising candidates and a sample of the others get one.
    pub(super) fn new(
        posterior: &Posterior,
        mut candidates: Vec<Point>,
        best: Option<(&Point, f64)>,
        columns_of: impl FnOnce(&[&Point]) -> Columns,
        knowledge: &Knowledge,
    ) -> Self {
        let pending = knowledge.pending.iter().filter(|point| !candidates.contains(point)).take(MOST_ASSUMED);
        candidates.extend(Vec::from_iter(pending.cloned()));
        let columns = columns_of(&Vec::from_iter(&candidates));
        let means = posterior.means(&columns);
        let is_neighbour = |point: &Point| {
            best.is_some_and(|(own, _)| own.0.iter().zip(&point.0).filter(|(a, b)| a != b).count() == 1)
        };
        let mut order = Vec::from_iter(0..candidates.len());
        order.sort_by(|&a, &b| means[b].total_cmp(&means[a]));
        let is_kept = |&(rank, at): &(usize, usize)| {
            rank < PROMISING
                || rank.is_multiple_of(8)
                || is_neighbour(&candidates[at])
                || knowledge.pending.contains(&candidates[at])
        };
        let kept = Vec::from_iter(order.into_iter().enumerate().filter(is_kept).map(|(_, at)| at));
        let (shape, columns) = (posterior.shape.clone(), columns.select(&kept));
        let explained = posterior.explained(&columns);
        Self {
            variances: DVector::from_fn(kept.len(), |at, _| shape.variance(&columns, at))
                - explained.component_mul(&explained).column_sum(),
            means: kept.iter().map(|&at| means[at]).collect(),
            is_neighbour: kept.iter().map(|&at| is_neighbour(&candidates[at])).collect(),
            points: kept.iter().map(|&at| candidates[at].clone()).collect(),
            bar: best.map_or(0.0, |(_, score)| score) + if shape.has_sources() { -MARGIN } else { MARGIN },
            assumed: Vec::new(),
            shape,
            columns,
            explained,
        }
    }

    fn assume(&mut self, at: usize) {
        let prior = self.shape.covariance(&self.columns, &self.columns.select(&[at]));
        let mut covariances: DVector<f64> =
            prior.column(0) - &self.explained * self.explained.row(at).transpose();
        self.assumed.iter().for_each(|(_, taken)| covariances.axpy(-taken[at], taken, 1.0));
        let taken = &covariances / (covariances[at].max(0.0) + self.shape.noise()).sqrt();
        self.variances -= taken.component_mul(&taken);
        self.assumed.push((at, taken));
    }

    pub(super) fn pick(&mut self, knowledge: &Knowledge) -> Option<Point> {
        let (open, under_way): (Vec<usize>, Vec<usize>) =
            (0..self.points.len()).partition(|&at| knowledge.is_new(&self.points[at]));
        for at in under_way {
            if self.assumed.len() < MOST_ASSUMED && self.assumed.iter().all(|(own, _)| *own != at) {
                self.assume(at);
            }
        }
        let number = knowledge.proposed.len();
        let promise =
            |at: usize| log_improvement(self.means[at] - self.bar, self.variances[at].max(1e-9).sqrt());
        // The model is smooth and kernels are not, so some picks simply change one parameter of the best
        // configuration.
        let is_local = number >= LOCAL_FROM && number.is_multiple_of(LOCAL_EVERY);
        let best_of = |is_wanted: &dyn Fn(usize) -> bool| {
            open.iter()
                .copied()
                .filter(|&at| is_wanted(at))
                .max_by(|&a, &b| promise(a).total_cmp(&promise(b)))
        };
        best_of(&|at| is_local && self.is_neighbour[at])
            .or_else(|| best_of(&|_| true))
            .map(|at| self.points[at].clone())
    }
}

/// The logarithm of the expected improvement, by a smooth approximation that never underflows.
fn log_improvement(lead: f64, deviation: f64) -> f64 {
    let z = lead / deviation;
    deviation.ln()
        + if z > 0.0 {
            (z + 0.4 * (-1.3 * z).exp()).ln()
        } else {
            -z * z / 2.0 - 0.919 - (1.0 - 1.2 * z + 0.8 * z * z).ln()
        }
}
