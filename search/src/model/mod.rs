//! `bayes`, and `auto` on a large space: a Gaussian process on the ranks of the results picks what is
//! likeliest to beat the best, among random configurations and the neighbours of good ones. `counters` is the same with
//! more inputs, which [`figures`] makes.

mod features;
mod figures;
mod process;
mod scores;
mod shortlist;
mod sources;

use std::collections::HashSet;
use std::sync::Arc;

use rand::RngExt;
use rand::seq::IndexedRandom;
use tunefleet_shared::space::{Domain, Point};

use self::features::Features;
use self::process::{Posterior, Shape};
use self::scores::scored;
use self::shortlist::Shortlist;
use self::sources::Sources;
use crate::knowledge::{Knowledge, Observation, random};
use crate::sweep::Sweep;
use crate::{Step, Strategy};

/// The most results that a model holds, and that its shape is fitted to. They bound its cost.
const TRAINING_POINTS: usize = 200;
const FIT_POINTS: usize = 96;
/// How many of a parameter's other values make neighbours.
const NEIGHBOURS: usize = 32;
/// The candidates are the neighbours of this many of the best, this many of their variations in two or
/// three parameters, and this many random configurations.
const CENTRES: usize = 6;
const VARIATIONS: usize = 400;
const RANDOM: usize = 600;

pub(crate) struct Model {
    seed: u64,
    features: Features,
    sources: Sources,
    /// The hints that the sources were fitted to, and how many results' figures.
    fitted_sources: (Arc<Vec<Vec<Observation>>>, usize),
    /// The model's hyperparameters, with the number of results that they were fitted to.
    shape: Option<(usize, Shape)>,
    /// The candidates for the next proposals, with the number of results that they were chosen from.
    shortlist: Option<(usize, Shortlist)>,
    /// Gives the first proposals, and in the end those that the model has overlooked.
    sweep: Sweep,
}

impl Model {
    pub(crate) fn new(domain: &Domain, seed: u64) -> Self {
        let (features, sweep) = (Features::of(domain), Sweep::shuffled(domain, seed));
        Self {
            seed,
            features,
            sources: Sources::default(),
            fitted_sources: Default::default(),
            shape: None,
            shortlist: None,
            sweep,
        }
    }

    /// Fits the sources anew if there are other hints, or more figures.
    fn update_sources(&mut self, knowledge: &Knowledge) {
        let with_figures = if knowledge.figures.is_empty() { 0 } else { results_to_fit(knowledge) };
        let (fitted_hints, fitted_figures) = &self.fitted_sources;
        if Arc::ptr_eq(fitted_hints, &knowledge.hints) && *fitted_figures == with_figures {
            return;
        }
        let of_figures = figures::as_sources(knowledge, with_figures);
        self.sources = Sources::fit(knowledge.hints.iter().chain(&of_figures), &self.features);
        self.fitted_sources = (knowledge.hints.clone(), with_figures);
        self.shape = None;
        self.shortlist = None;
    }

    /// The hyperparameters.
    fn shape(&mut self, knowledge: &Knowledge) -> Shape {
        let used = results_to_fit(knowledge);
        let prior = Shape::prior(self.features.len(), self.sources.len());
        let fitted = self.shape.take().filter(|(count, _)| *count == used).unwrap_or_else(|| {
            let (points, scores) = scored(&knowledge.results[..used], FIT_POINTS);
            (
                used,
                if used < 6 {
                    prior
                } else {
                    prior.fit(&self.sources.columns(&self.features, &points), &scores)
                },
            )
        });
        self.shape.insert(fitted).1.clone()
    }

    fn candidates(&self, knowledge: &Knowledge, best: &[&Point]) -> Vec<Point> {
        let (domain, mut random) = (&*knowledge.domain, random(self.seed, knowledge.results.len()));
        let (free, mut all) = (domain.free(), self.sources.favourites.clone());
        let width = |slot: usize| domain.parameters()[slot].values.len() as u32;
        for &centre in best.iter().take(CENTRES) {
            for &slot in &free {
                let values = rand::seq::index::sample(
                    &mut random,
                    width(slot) as usize,
                    NEIGHBOURS.min(width(slot) as usize),
                );
                let near = [centre.0[slot].saturating_sub(1), (centre.0[slot] + 1).min(width(slot) - 1)];
                all.extend(values.into_iter().map(|value| value as u32).chain(near).map(|value| {
                    let mut point = centre.clone();
                    point.0[slot] = value;
                    point
                }));
            }
        }
        for step in 0..if best.is_empty() { 0 } else { VARIATIONS } {
            let mut point = best[random.random_range(0..best.len().min(8))].clone();
            for &slot in free.sample(&mut random, 2 + step % 2) {
                point.0[slot] = random.random_range(0..width(slot));
            }
            all.push(point);
        }
        all.extend((0..RANDOM).filter_map(|_| domain.at(random.random_range(0..domain.positions().max(1)))));
        let mut seen = HashSet::new();
        all.retain(|point| {
            (knowledge.is_new(point) || knowledge.pending.contains(point))
                && seen.insert(domain.identity(point))
                && domain.contains(point)
        });
        all
    }

    /// Each value in proportion to its prior, where the author has given any.
    fn draw_from_priors(&self, knowledge: &Knowledge) -> Option<Point> {
        let (parameters, mut random) =
            (knowledge.domain.parameters(), random(!self.seed, knowledge.proposed.len()));
        let has_priors = parameters.iter().any(|own| own.priors.iter().any(|prior| *prior != own.priors[0]));
        let weights: Vec<_> = parameters
            .iter()
            .map(|own| rand::distr::weighted::WeightedIndex::new(&own.priors).ok())
            .collect::<Option<_>>()?;
        let draw = |_| Point(weights.iter().map(|own| random.sample(own) as u32).collect());
        (0..if has_priors { 100 } else { 0 }).map(draw).find(|point| knowledge.is_open(point))
    }
}

/// How many of the results the slow fits use. That number changes only when they have grown by a half or a third.
fn results_to_fit(knowledge: &Knowledge) -> usize {
    let known = knowledge.results.len();
    known - known % (1 << known.max(1).ilog2().saturating_sub(1))
}

impl Strategy for Model {
    fn think(&mut self, knowledge: &Knowledge) {
        self.update_sources(knowledge);
        let known = knowledge.results.len();
        let is_ready = known >= 2 || self.sources.len() > 0;
        if !is_ready || self.shortlist.as_ref().is_some_and(|(count, _)| *count == known) {
            return;
        }
        let (shape, (points, scores)) = (self.shape(knowledge), scored(&knowledge.results, TRAINING_POINTS));
        let (trained, candidates) =
            (self.sources.columns(&self.features, &points), self.candidates(knowledge, &points));
        let shortlist = Posterior::new(shape, trained, &scores).map(|posterior| {
            let (features, sources) = (&self.features, &mut self.sources);
            Shortlist::new(
                &posterior,
                candidates,
                points.first().copied().zip(scores.get(0).copied()),
                |points| sources.columns(features, points),
                knowledge,
            )
        });
        self.shortlist = shortlist.map(|shortlist| (known, shortlist));
    }

    fn step(&mut self, knowledge: &Knowledge) -> Step {
        self.think(knowledge);
        let picked = match &mut self.shortlist {
            Some((_, shortlist)) => shortlist.pick(knowledge),
            None => self.draw_from_priors(knowledge),
        };
        picked.map_or_else(|| self.sweep.next_new(knowledge), Step::Try)
    }
}
