//! The shares of the leading configurations at each size, with the gaps filled in.

use std::collections::{BTreeMap, HashMap};

use nalgebra::DMatrix;
use tunefleet_shared::Digest;
use tunefleet_shared::problem::ProblemSize;
use tunefleet_shared::selector::{Choice, Tree};
use tunefleet_shared::space::Config;

use super::Observation;

/// This many configurations are considered: half for being near the best somewhere, and half for their mean.
const MAX_CANDIDATES: usize = 256;
/// One that a study has not measured is taken to be as slow as this quantile of those that it has. A search
/// measures the promising ones, so the rest are likely worse than its median.
const UNMEASURED_QUANTILE: f64 = 0.25;

/// It gets no more than this, even where a study has measured only good configurations.
const MAX_UNMEASURED_SHARE: f64 = 0.5;

/// A row for each size, and a column for each choice.
pub(super) struct Table {
    pub sizes: Vec<ProblemSize>,
    pub choices: Vec<Choice>,
    /// The mean over the devices that were tuned at a size, or 0 where the choice is not valid.
    pub shares: DMatrix<f64>,
}

impl Table {
    /// None if no configuration is admitted.
    pub(super) fn new(
        observations: &[&Observation],
        admit: &dyn Fn(&Config) -> Option<Choice>,
    ) -> Option<Self> {
        let mut scores: HashMap<&Config, (f64, f64)> = HashMap::new();
        for (config, &share) in observations.iter().flat_map(|observation| &observation.shares) {
            let (highest, total) = scores.entry(config).or_default();
            *highest = highest.max(share);
            *total += share;
        }
        // Ties must not depend on the order of a hash table.
        let mut ranked: Vec<_> = scores.into_iter().collect();
        ranked.sort_by_cached_key(|(config, _)| Digest::of(config));
        let mut choices: Vec<Choice> = Vec::new();
        for score in [|(highest, _): (f64, f64)| highest, |(_, total): (f64, f64)| total] {
            ranked.sort_by(|a, b| score(b.1).total_cmp(&score(a.1)));
            let new =
                ranked.iter().filter(|(config, _)| choices.iter().all(|known| known.config != **config));
            let admitted: Vec<_> =
                new.filter_map(|(config, _)| admit(config)).take(MAX_CANDIDATES / 2).collect();
            choices.extend(admitted);
        }
        (!choices.is_empty()).then(|| Self::of_choices(observations, choices))
    }

    pub(super) fn of_choices(observations: &[&Observation], choices: Vec<Choice>) -> Self {
        let mut by_size: BTreeMap<ProblemSize, Vec<(&Observation, f64)>> = BTreeMap::new();
        for &observation in observations {
            by_size
                .entry(observation.size)
                .or_default()
                .push((observation, share_if_unmeasured(observation)));
        }
        let rows: Vec<_> = by_size.into_iter().collect();
        let shares = DMatrix::from_fn(rows.len(), choices.len(), |row, column| {
            let (size, studies) = &rows[row];
            let choice = &choices[column];
            let each = studies
                .iter()
                .map(|(study, otherwise)| study.shares.get(&choice.config).unwrap_or(otherwise));
            if choice.is_valid_at(*size) { each.sum::<f64>() / studies.len() as f64 } else { 0.0 }
        });
        Self { sizes: rows.into_iter().map(|(size, _)| size).collect(), choices, shares }
    }

    /// The share that a tree over these columns reaches at a row's size.
    pub(super) fn share_of_pick(&self, row: usize, columns: &[usize], tree: &Tree) -> f64 {
        let mut ranked =
            tree.leaf(self.sizes[row]).iter().map(|&position| self.shares[(row, columns[position])]);
        ranked.find(|&share| share > 0.0).unwrap_or(0.0)
    }
}

fn share_if_unmeasured(observation: &Observation) -> f64 {
    let mut shares: Vec<f64> = observation.shares.values().copied().collect();
    shares.sort_by(f64::total_cmp);

    shares
        .get((shares.len() as f64 * UNMEASURED_QUANTILE) as usize)
        .map_or(0.0, |share| share.min(MAX_UNMEASURED_SHARE))
}
