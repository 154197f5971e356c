//! What a strategy may look at.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use tunefleet_shared::space::{Domain, Point};

/// A configuration and its cost. A failure has no cost.
pub(crate) type Observation = (Point, Option<f64>);

pub(crate) struct Knowledge {
    pub domain: Arc<Domain>,
    pub proposed: HashSet<u128>,
    /// Proposed, and without a result so far.
    pub pending: BTreeSet<Point>,
    /// In the order of storing.
    pub results: Vec<Observation>,
    /// The results of each other study that steers this one. Their points need not be valid here.
    pub hints: Arc<Vec<Vec<Observation>>>,
    /// What was measured of each result besides its cost. Only the strategy `counters` has any.
    pub figures: HashMap<Point, Vec<Option<f64>>>,
}

impl Knowledge {
    pub(crate) fn new(domain: Arc<Domain>) -> Self {
        Self {
            domain,
            proposed: HashSet::new(),
            pending: BTreeSet::new(),
            results: Vec::new(),
            hints: Arc::default(),
            figures: HashMap::new(),
        }
    }

    pub(crate) fn propose(&mut self, point: Point, awaits_result: bool) {
        if self.proposed.insert(self.domain.identity(&point)) && awaits_result {
            self.pending.insert(point);
        }
    }

    pub(crate) fn is_new(&self, point: &Point) -> bool {
        !self.proposed.contains(&self.domain.identity(point))
    }

    pub(crate) fn is_open(&self, point: &Point) -> bool {
        self.is_new(point) && self.domain.contains(point)
    }
}

/// The same numbers for the same seed and stream.
pub(crate) fn random(seed: u64, stream: usize) -> ChaCha8Rng {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    random.set_stream(stream as u64);
    random
}

/// Failures are worst.
pub(crate) fn cost(observation: &Observation) -> f64 {
    observation.1.unwrap_or(f64::INFINITY)
}

/// The best first.
pub(crate) fn ranked(observations: &[Observation]) -> Vec<&Observation> {
    let mut ranked = Vec::from_iter(observations);
    ranked.sort_by(|a, b| cost(a).total_cmp(&cost(b)));
    ranked
}
