//! Strategies that choose which configurations to measure.
//!
//! A search is pure and seeded. What it proposes depends on what it was told, never on the
//! clock, so any coordinator can rebuild it from a study's shards and trials.

mod bayes;
mod block;
mod groups;
mod sweep;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::sync::Arc;

use tunefleet_shared::space::{Config, Domain, Point};
use tunefleet_shared::trial::Millis;
use tunefleet_shared::wire::{Search, StrategyName};

use self::bayes::Bayes;
use self::block::Block;
use self::groups::Groups;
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
    /// How many results there are, with those outside the domain.
    answered: usize,
}

impl Knowledge {
    fn awaits_results(&self) -> bool {
        self.answered < self.proposed.len()
    }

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
    search: Search,
    block_parameters: Vec<usize>,
    /// With groups, its domain is the current group's.
    knowledge: Knowledge,
    groups: Option<Groups>,
    spent: Millis,
    default: Option<Point>,
    strategy: Box<dyn Strategy>,
}

fn strategy(search: &Search, domain: &Domain, block_parameters: &[usize]) -> Box<dyn Strategy> {
    let affordable = search.max_evals.map_or(SMALL_SPACE, u128::from);
    match search.strategy {
        StrategyName::Exhaustive => Box::new(Sweep::in_order()),
        StrategyName::Random => Box::new(Sweep::shuffled(domain, search.seed)),
        StrategyName::Auto if domain.count().configurations <= affordable => {
            Box::new(Sweep::shuffled(domain, search.seed))
        }
        StrategyName::Auto | StrategyName::Bayes => Box::new(Bayes::new(domain, search.seed)),
        StrategyName::Block => Box::new(Block::new(domain, block_parameters, search.seed)),
    }
}

impl Searcher {
    pub(crate) fn new(
        search: &Search,
        domain: Arc<Domain>,
        default: &Config,
        block_parameters: &[usize],
    ) -> Self {
        let mut searcher = Self {
            search: *search,
            block_parameters: block_parameters.into(),
            groups: Groups::of(&domain),
            spent: Millis(0.0),
            default: domain.point(default),
            strategy: strategy(search, &domain, block_parameters),
            knowledge: Knowledge { domain, proposed: HashSet::new(), results: Vec::new(), answered: 0 },
        };
        searcher.enter_group(0);
        searcher
    }

    fn enter_group(&mut self, group: usize) {
        let Some(groups) = &mut self.groups else { return };
        let domain = groups.enter(group);
        self.knowledge.results =
            groups.results.iter().filter(|(point, _)| domain.contains(point)).cloned().collect();
        self.strategy = strategy(&self.search, &domain, &self.block_parameters);
        self.knowledge.domain = domain.into();
    }

    pub(crate) fn learns(&self) -> bool {
        self.groups.is_some() || self.strategy.learns()
    }

    pub(crate) fn tell_proposed(&mut self, config: &Config) {
        if let Some(point) = self.knowledge.domain.locate(config) {
            self.knowledge.proposed.insert(self.knowledge.domain.identity(&point));
            self.groups.iter_mut().for_each(|groups| groups.note_proposed(&point));
        }
    }

    /// A failure has no cost.
    pub(crate) fn tell_result(&mut self, config: &Config, cost: Option<f64>) {
        let Some(point) = self.knowledge.domain.locate(config) else { return };
        let result = (point, cost.map(Millis));
        self.knowledge.answered += 1;
        self.groups.iter_mut().for_each(|groups| groups.results.push(result.clone()));
        if self.groups.is_none() || self.knowledge.domain.contains(&result.0) {
            self.knowledge.results.push(result);
        }
    }

    /// The device time that the study has used.
    pub(crate) fn tell_spent(&mut self, spent: Millis) {
        self.spent = spent;
    }

    fn step(&mut self) -> Step {
        let Some(groups) = &self.groups else { return self.strategy.step(&self.knowledge) };
        let next = if groups.reached > groups.current {
            groups.reached
        } else {
            let is_over = groups.has_had_its_share(&self.search, self.knowledge.proposed.len(), self.spent);
            match if is_over { Step::Done } else { self.strategy.step(&self.knowledge) } {
                Step::Done if groups.is_last() => return Step::Done,
                Step::Done if self.knowledge.awaits_results() => return Step::Wait,
                Step::Done => groups.current + 1,
                step => return step,
            }
        };
        self.enter_group(next);
        Step::Miss
    }

    pub(crate) fn ask(&mut self, count: usize) -> Batch {
        let mut batch = Batch { configs: Vec::new(), last: false };
        let mut misses = 0;
        while batch.configs.len() < count && !batch.last {
            match self.default.take().map_or_else(|| self.step(), Step::Try) {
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
