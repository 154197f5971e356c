//! What a model is fitted to: ranks, since times differ by orders of magnitude and failures have none.

use nalgebra::DVector;
use tunefleet_shared::space::Point;

use crate::knowledge::{Observation, cost, ranked};

/// The best half of `most` results and an even sample of the rest, the best first. Higher scores are better.
pub(super) fn scored(results: &[Observation], most: usize) -> (Vec<&Point>, DVector<f64>) {
    let mut ranked = ranked(results);
    if ranked.len() > most {
        let (rest, wanted) = (ranked.split_off(most / 2), most - most / 2);
        ranked.extend((0..wanted).map(|step| rest[step * rest.len() / wanted]));
    }
    let score = |one: &&Observation| {
        let (better, as_good) = (
            ranked.partition_point(|own| cost(own) < cost(one)),
            ranked.partition_point(|own| cost(own) <= cost(one)),
        );
        let share = (better + as_good) as f64 / 2.0 / ranked.len() as f64;
        // Tukey's approximation of the normal quantile. It stretches the top, where differences matter.
        (1.0 - share).powf(0.14) - share.powf(0.14)
    };
    let mut scores = DVector::from_iterator(ranked.len(), ranked.iter().map(score));
    if !ranked.is_empty() {
        scores = scores.add_scalar(-scores.mean()) / scores.variance().sqrt().max(1e-9);
    }
    (ranked.into_iter().map(|(point, _)| point).collect(), scores)
}
