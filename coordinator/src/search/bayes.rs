//! `bayes`: a tree-structured Parzen estimator. It draws candidates from the values that are
//! common among the fastest trials, and takes the one that is least like the slow ones.

use rand::distr::Distribution;
use rand::distr::weighted::WeightedIndex;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use tunefleet_shared::space::{Domain, Parameter, Point};
use tunefleet_shared::trial::Millis;

use super::sweep::Sweep;
use super::{Knowledge, Step, Strategy};

/// Results needed before there is a model.
const WARM_UP: usize = 16;
const CANDIDATES: usize = 32;
/// The share of proposals that ignore the model.
const EXPLORATION: f64 = 0.15;

pub(super) struct Bayes {
    seed: u64,
    /// Explores, and in the end finds whatever the model overlooked.
    sweep: Sweep,
    /// With the number of results behind it.
    model: Option<(usize, Vec<Estimate>)>,
}

/// What the trials say about one parameter's values.
struct Estimate {
    among_fast: WeightedIndex<f64>,
    log_odds: Vec<f64>,
}

impl Bayes {
    pub(super) fn new(domain: &Domain, seed: u64) -> Self {
        Self { seed, sweep: Sweep::shuffled(domain, seed), model: None }
    }

    fn suggest(&mut self, knowledge: &Knowledge) -> Option<Point> {
        let mut random = ChaCha8Rng::seed_from_u64(self.seed);
        random.set_stream(knowledge.proposed.len() as u64);
        let known = knowledge.results.len();
        if known < WARM_UP || random.random_bool(EXPLORATION) {
            return None;
        }
        // Fitting anew only after about 3% more results keeps the cost per proposal flat.
        let used = known - known % (1 << known.ilog2().saturating_sub(5));
        if self.model.as_ref().is_none_or(|(fitted, _)| *fitted != used) {
            self.model = Some((used, fit(knowledge.domain.parameters(), &knowledge.results[..used])?));
        }
        let (_, model) = self.model.as_ref()?;
        let score =
            |point: &Point| model.iter().zip(&point.0).map(|(e, &at)| e.log_odds[at as usize]).sum::<f64>();
        (0..CANDIDATES)
            .map(|_| {
                Point(model.iter().map(|estimate| estimate.among_fast.sample(&mut random) as u32).collect())
            })
            .filter(|point| knowledge.is_new(point) && knowledge.domain.contains(point))
            .max_by(|a, b| score(a).total_cmp(&score(b)))
    }
}

fn fit(parameters: &[Parameter], results: &[(Point, Option<Millis>)]) -> Option<Vec<Estimate>> {
    let mut ranked: Vec<_> =
        results.iter().map(|(point, time)| (time.map_or(f64::INFINITY, |t| t.0), point)).collect();
    ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (fast, slow) = ranked.split_at(ranked.len().isqrt());
    let estimate = |(position, parameter): (usize, &Parameter)| {
        // The capture's priors count as two trials, and no value ever has no chance.
        let total = parameter.priors.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        let floor = 0.2 / parameter.values.len() as f64;
        let counts = |group: &[(f64, &Point)], prior_weight: f64| {
            let mut counts: Vec<_> =
                parameter.priors.iter().map(|prior| floor + prior_weight * (prior / total)).collect();
            group.iter().for_each(|(_, point)| counts[point.0[position] as usize] += 1.0);
            counts
        };
        let (fast, slow) = (counts(fast, 2.0), counts(slow, 0.0));
        let log_odds = fast.iter().zip(&slow).map(|(fast, slow)| (fast / (slow + 1.0)).ln()).collect();
        Some(Estimate { among_fast: WeightedIndex::new(&fast).ok()?, log_odds })
    };
    parameters.iter().enumerate().map(estimate).collect()
}

impl Strategy for Bayes {
    fn step(&mut self, knowledge: &Knowledge) -> Step {
        self.suggest(knowledge).map_or_else(|| self.sweep.step(knowledge), Step::Try)
    }

    fn learns(&self) -> bool {
        true
    }
}
