//! What other devices, sizes and tools have measured, as features of every configuration.

use std::collections::HashMap;

use tunefleet_shared::space::Point;

use super::features::{Columns, Features};
use super::process::{Posterior, SOURCE_SCALE, Shape};
use super::scores::scored;
use super::{FIT_POINTS, TRAINING_POINTS};
use crate::knowledge::Observation;

/// Another study steers the search only if it has at least this many results.
const FEWEST: usize = 8;
/// How many of each source's best are always candidates.
const FAVOURITES: usize = 64;
const MAX_REMEMBERED: usize = 50_000;

/// The other studies that steer a search. Each has measured only a few configurations, so a model of its own fills in
/// the rest.
#[derive(Default)]
pub(super) struct Sources {
    models: Vec<Posterior>,
    pub favourites: Vec<Point>,
    predictions: HashMap<Point, Vec<f64>>,
}

impl Sources {
    pub(super) fn fit<'a>(told: impl Iterator<Item = &'a Vec<Observation>>, features: &Features) -> Self {
        let (mut models, mut favourites) = (Vec::new(), Vec::new());
        for results in told.filter(|results| results.len() >= FEWEST) {
            let (few, few_scores) = scored(results, FIT_POINTS);
            let shape = Shape::prior(features.len(), 0).fit(&features.columns(&few), &few_scores);
            let (points, scores) = scored(results, TRAINING_POINTS);
            models.extend(Posterior::new(shape, features.columns(&points), &scores));
            favourites.extend(points.into_iter().take(FAVOURITES).cloned());
        }
        Self { models, favourites, predictions: HashMap::new() }
    }

    pub(super) fn len(&self) -> usize {
        self.models.len()
    }

    /// The points with their own features, and one for each source.
    pub(super) fn columns(&mut self, features: &Features, points: &[&Point]) -> Columns {
        let mut columns = features.columns(points);
        if self.models.is_empty() {
            return columns;
        }
        if self.predictions.len() > MAX_REMEMBERED {
            self.predictions.clear();
        }
        let new = Vec::from_iter((0..points.len()).filter(|&at| !self.predictions.contains_key(points[at])));
        let unknown = columns.select(&new);
        let means = Vec::from_iter(self.models.iter().map(|model| model.means(&unknown)));
        for (row, at) in new.into_iter().enumerate() {
            self.predictions
                .insert(points[at].clone(), means.iter().map(|own| own[row] / SOURCE_SCALE).collect());
        }
        let rows = Vec::from_iter(points.iter().map(|point| &self.predictions[*point]));
        columns.extend((0..self.len()).map(|source| rows.iter().map(|row| row[source]).collect()));
        columns
    }
}
