//! Strategies that choose which configurations to measure.
//!
//! A search is pure and seeded. What it proposes depends on what it was told, never on the
//! clock, so any coordinator can rebuild it from a study's shards and trials.

mod bayes;
mod block;
mod sweep;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::sync::Arc;

use tunefleet_shared::space::{Config, Domain, Point};
use tunefleet_shared::trial::{Millis, Trial};
use tunefleet_shared::wire::{Search, StrategyName};

use self::bayes::Bayes;
use self::block::Block;
use self::sweep::Sweep;

/// `auto` uses no model on a space this small.
const SMALL_SPACE: u128 = 512;
/// A search ends when this many candidates in a row are invalid.
const MAX_MISSES: usize = 10_000_000;

/// What a strategy may look at.
struct Knowledge {
    domain: Arc<Domain>,
    proposed: HashSet<u128>,
    /// In the order of storing. A failure has no time.
    results: Vec<(Point, Option<Millis>)>,
}

impl Knowledge {
    fn is_new(&self, point: &Point) -> bool {
        !self.proposed.contains(&self.domain.identity(point))
    }
}

enum Step {
    /// A valid configuration. It is passed over if it was proposed before.
    Try(Point),
    /// A candidate was invalid.
    Miss,
    /// Results must come in first.
    Wait,
    Done,
}

trait Strategy: Send {
    fn step(&mut self, knowledge: &Knowledge) -> Step;

    /// Whether it looks at results.
    fn learns(&self) -> bool;
}

pub(crate) struct Batch {
    pub configs: Vec<Config>,
    /// Nothing will follow.
    pub last: bool,
}

/// Runs a strategy: the default goes first, and nothing is proposed twice.
pub(crate) struct Searcher {
    knowledge: Knowledge,
    default: Option<Point>,
    strategy: Box<dyn Strategy>,
}

impl Searcher {
    pub(crate) fn new(
        search: &Search,
        domain: Arc<Domain>,
        default: &Config,
        block_parameters: &[usize],
    ) -> Self {
        let affordable = search.max_evals.map_or(SMALL_SPACE, u128::from);
        let strategy: Box<dyn Strategy> = match search.strategy {
            StrategyName::Exhaustive => Box::new(Sweep::in_order()),
            StrategyName::Random => Box::new(Sweep::shuffled(&domain, search.seed)),
            StrategyName::Auto if domain.count().configurations <= affordable => {
                Box::new(Sweep::shuffled(&domain, search.seed))
            }
            StrategyName::Auto | StrategyName::Bayes => Box::new(Bayes::new(&domain, search.seed)),
            StrategyName::Block => Box::new(Block::new(&domain, block_parameters, search.seed)),
        };
        let default = domain.point(default);
        Self {
            knowledge: Knowledge { domain, proposed: HashSet::new(), results: Vec::new() },
            default,
            strategy,
        }
    }

    pub(crate) fn learns(&self) -> bool {
        self.strategy.learns()
    }

    pub(crate) fn tell_proposed(&mut self, config: &Config) {
        let Knowledge { domain, proposed, .. } = &mut self.knowledge;
        proposed.extend(domain.point(config).map(|point| domain.identity(&point)));
    }

    pub(crate) fn tell_result(&mut self, trial: &Trial) {
        let point = self.knowledge.domain.point(&trial.config);
        self.knowledge.results.extend(point.map(|point| (point, trial.outcome.time())));
    }

    pub(crate) fn ask(&mut self, count: usize) -> Batch {
        let mut batch = Batch { configs: Vec::new(), last: false };
        let mut misses = 0;
        while batch.configs.len() < count && !batch.last {
            match self.default.take().map_or_else(|| self.strategy.step(&self.knowledge), Step::Try) {
                Step::Try(point) => {
                    misses = 0;
                    if self.knowledge.proposed.insert(self.knowledge.domain.identity(&point)) {
                        batch.configs.push(self.knowledge.domain.config(&point));
                    }
                }
                Step::Miss if misses < MAX_MISSES => misses += 1,
                Step::Wait => break,
                Step::Miss | Step::Done => batch.last = true,
            }
        }
        batch
    }
}
