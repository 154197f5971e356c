//! Counters and the compiler's figures as inputs to the model.
//!
//! They are known only for configurations that have run. So each becomes a *source*, as another device's times do: a
//! model of its own predicts it for the rest of the space, and the main model learns how far to trust that.

use crate::knowledge::{Knowledge, Observation};

/// A figure is left out unless it agrees or disagrees with the cost this clearly, by Kendall's rank correlation.
const MIN_CORRELATION: f64 = 0.1;
/// The correlation takes quadratic time, so it is judged on an even sample of at most this many results.
const MAX_COMPARED: usize = 256;

/// A source for each figure that says something about the costs of the first `count` results. Each is turned so that
/// lower is better.
pub(super) fn as_sources(knowledge: &Knowledge, count: usize) -> Vec<Vec<Observation>> {
    let kinds = knowledge.figures.values().map(Vec::len).max().unwrap_or(0);
    let source = |kind: usize| {
        let with_figure = knowledge.results[..count].iter().filter_map(|(point, cost)| {
            let figure = (*knowledge.figures.get(point)?.get(kind)?)?;
            Some((point, figure, (*cost)?))
        });
        let known: Vec<_> = with_figure.collect();
        let sample = known.iter().step_by(known.len().div_ceil(MAX_COMPARED).max(1));
        let correlation = rank_correlation(&Vec::from_iter(sample.map(|&(_, figure, cost)| (figure, cost))));
        let turned =
            known.into_iter().map(|(point, figure, _)| (point.clone(), Some(correlation.signum() * figure)));
        (correlation.abs() >= MIN_CORRELATION).then(|| turned.collect())
    };
    (0..kinds).filter_map(source).collect()
}

/// The share of all pairs of points that rise together, less the share in which one rises and the other falls.
fn rank_correlation(points: &[(f64, f64)]) -> f64 {
    let mut agreement = 0.0;
    let mut pairs = 0.0_f64;
    for (position, first) in points.iter().enumerate() {
        for second in &points[..position] {
            let product = (first.0 - second.0) * (first.1 - second.1);
            agreement += if product == 0.0 { 0.0 } else { product.signum() };
            pairs += 1.0;
        }
    }
    agreement / pairs.max(1.0)
}
