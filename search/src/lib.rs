//! Strategies that choose which configurations to measure.
//!
//! A search is pure and seeded. What it proposes depends on what it was told, never on the
//! clock, so any coordinator can rebuild it from a study's shards and trials.

mod block;
mod groups;
mod heuristics;
mod knowledge;
mod model;
pub mod selector;
mod sweep;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use tunefleet_shared::space::{Config, Domain, Point, Shuffle};
use tunefleet_shared::trial::Millis;
use tunefleet_shared::wire::{Search, StrategyName};

use self::block::Block;
use self::groups::Groups;
use self::heuristics::{Annealing, Genetic, Heuristic, Swarm};
use self::knowledge::Knowledge;
use self::model::Model;
use self::sweep::Sweep;

/// What `auto` takes a trial to cost before any is measured.
const FIRST_PACE: Millis = Millis(1000.0);
/// A search ends when this many candidates in a row are invalid.
const MAX_MISSES: usize = 10_000_000;

/// Configurations with their costs, of which lower is better. A failure has none.
pub type Results = Vec<(Config, Option<f64>)>;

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

    /// Does the slow part of the next steps ahead of them.
    fn think(&mut self, _: &Knowledge) {}

    /// Whether it looks at results.
    fn learns(&self) -> bool {
        true
    }
}

/// Stands in for a searcher outside, whose configurations come through [`Searcher::admit`].
struct Outside;

impl Strategy for Outside {
    fn step(&mut self, _: &Knowledge) -> Step {
        Step::Wait
    }

    fn learns(&self) -> bool {
        false
    }
}

pub struct Batch {
    pub configs: Vec<Config>,
    /// Nothing will follow.
    pub last: bool,
}

/// What is known of a study before it starts.
#[derive(Clone, Default)]
pub struct Outset {
    pub search: Search,
    /// The default, and then what else is worth an early trial.
    pub first: Vec<Config>,
    /// The parameters that set the block size.
    pub block_parameters: Vec<usize>,
}

/// Runs a strategy: the default goes first, and nothing is proposed twice.
pub struct Searcher {
    outset: Outset,
    /// With groups, its domain is the current group's.
    knowledge: Knowledge,
    groups: Option<Groups>,
    spent: Millis,
    /// The configurations to try before the strategy's own, in reverse order.
    first: Vec<Point>,
    strategy: Box<dyn Strategy>,
}

/// How many configurations a device should get at a time from a search that learns. Small batches let it
/// learn the most, and larger ones keep its cost per trial flat.
pub fn batch_size(proposed: u64, devices: usize) -> usize {
    (proposed as usize / 12 / devices.max(1)).max(2)
}

/// Whether `auto` can afford to measure everything.
fn fits(search: &Search, space: u128, left: u128, spent: Millis, pace: Millis) -> bool {
    let in_time = search.time_ms.is_none_or(|limit| spent.0 + left as f64 * pace.0 <= limit.0);
    search.strategy == StrategyName::Auto
        && search.most_trials(space) == space
        && !search.stops_on_results()
        && in_time
}

fn has_model(strategy: StrategyName) -> bool {
    matches!(strategy, StrategyName::Auto | StrategyName::Bayes | StrategyName::Counters)
}

fn strategy(Outset { search, block_parameters, .. }: &Outset, domain: &Domain) -> Box<dyn Strategy> {
    let (seed, space) = (search.seed, domain.count().configurations);
    match search.strategy {
        _ if search.searcher_timeout_ms.is_some() => Box::new(Outside),
        StrategyName::Exhaustive => Box::new(Sweep::in_order()),
        StrategyName::Random => Box::new(Sweep::shuffled(domain, seed)),
        _ if fits(search, space, space, Millis(0.0), FIRST_PACE) => Box::new(Sweep::shuffled(domain, seed)),
        StrategyName::Auto | StrategyName::Bayes | StrategyName::Counters => {
            Box::new(Model::new(domain, seed))
        }
        StrategyName::Block => Box::new(Block::new(domain, block_parameters, seed)),
        StrategyName::Genetic => Box::new(Heuristic::new(domain, seed, Genetic::default())),
        StrategyName::Annealing => Box::new(Heuristic::new(domain, seed, Annealing::default())),
        StrategyName::Pso => Box::new(Heuristic::new(domain, seed, Swarm::default())),
    }
}

impl Searcher {
    pub fn new(outset: Outset, domain: Arc<Domain>) -> Self {
        let strategy = strategy(&outset, &domain);
        let groups = Groups::of(&domain).filter(|_| outset.search.searcher_timeout_ms.is_none());
        let is_modelled = strategy.learns() && has_model(outset.search.strategy);
        // Which group a search has reached is read from its proposals, so with groups only the default goes first.
        let first = outset.first.iter().take(if groups.is_none() { usize::MAX } else { 1 });
        let mut first: Vec<_> = first.rev().filter_map(|config| domain.point(config)).collect();
        // The model starts after two results. One of them must be random, or the seed might change nothing.
        if is_modelled && first.len() > 1 {
            first.splice(..0, domain.at(Shuffle::new(domain.positions(), outset.search.seed).at(0)));
        }
        let mut searcher =
            Self { outset, groups, spent: Millis(0.0), first, strategy, knowledge: Knowledge::new(domain) };
        searcher.enter_group(0);
        searcher
    }

    fn enter_group(&mut self, group: usize) {
        let Some(groups) = &mut self.groups else { return };
        let domain = groups.enter(group);
        self.knowledge.results =
            groups.results.iter().filter(|(point, _)| domain.contains(point)).cloned().collect();
        self.strategy = strategy(&self.outset, &domain);
        self.knowledge.domain = domain.into();
    }

    pub fn learns(&self) -> bool {
        self.groups.is_some() || self.strategy.learns()
    }

    /// Whether [`Searcher::tell_hints`] can make a difference.
    pub fn takes_hints(&self) -> bool {
        self.learns() && has_model(self.outset.search.strategy)
    }

    /// Results from other devices, sizes or tools, in the place of any that it was told before.
    pub fn tell_hints(&mut self, sources: Vec<Results>) {
        let locate = |results: Results| {
            results
                .into_iter()
                .filter_map(|(config, cost)| Some((self.knowledge.domain.locate(&config)?, cost)))
                .collect()
        };
        self.knowledge.hints = Arc::new(sources.into_iter().map(locate).collect());
    }

    pub fn tell_proposed(&mut self, config: &Config) {
        if let Some(point) = self.knowledge.domain.locate(config) {
            self.groups.iter_mut().for_each(|groups| groups.note_proposed(&point));
            self.knowledge.propose(point, self.learns());
        }
    }

    /// Takes another searcher's configuration as proposed, unless it is invalid or was proposed before.
    pub fn admit(&mut self, config: &Config) -> Option<Config> {
        let point = self.knowledge.domain.point(config).filter(|point| self.knowledge.is_new(point))?;
        let config = self.knowledge.domain.config(&point);
        self.knowledge.propose(point, self.learns());
        Some(config)
    }

    /// A failure has no cost.
    pub fn tell_result(&mut self, config: &Config, cost: Option<f64>) {
        let Some(point) = self.knowledge.domain.locate(config) else { return };
        self.knowledge.pending.remove(&point);
        self.groups.iter_mut().for_each(|groups| groups.results.push((point.clone(), cost)));
        if self.groups.is_none() || self.knowledge.domain.contains(&point) {
            self.knowledge.results.push((point, cost));
        }
    }

    /// What else was measured of a configuration, such as counters, in the same order for all. It must be told along
    /// with the configuration's result. Only the strategy `counters` uses it.
    pub fn tell_figures(&mut self, config: &Config, figures: Vec<Option<f64>>) {
        if self.outset.search.strategy == StrategyName::Counters
            && let Some(point) = self.knowledge.domain.locate(config)
        {
            self.knowledge.figures.insert(point, figures);
        }
    }

    /// No result will come for any configuration that still lacks one, so they count as failures.
    pub fn give_up_pending(&mut self) {
        for point in self.knowledge.pending.clone() {
            self.tell_result(&self.knowledge.domain.config(&point), None);
        }
    }

    /// The device time that the study has used, and per trial. Once the rest of the space fits
    /// twice in what is left, `auto` needs no model.
    pub fn tell_spent(&mut self, spent: Millis, pace: Option<Millis>) {
        self.spent = spent;
        let (search, space) = (&self.outset.search, self.knowledge.domain.count().configurations);
        let left = space.saturating_sub(self.knowledge.proposed.len() as u128);
        if self.groups.is_none()
            && self.learns()
            && pace.is_some_and(|pace| fits(search, space, 2 * left, spent, pace))
        {
            self.strategy = Box::new(Sweep::shuffled(&self.knowledge.domain, search.seed));
        }
    }

    /// Does the slow part of the next [`Searcher::ask`] now. It changes nothing of the answer.
    pub fn think(&mut self) {
        self.strategy.think(&self.knowledge);
    }

    fn step(&mut self) -> Step {
        let Some(groups) = &self.groups else { return self.strategy.step(&self.knowledge) };
        let next = if groups.reached > groups.current {
            groups.reached
        } else {
            let is_over =
                groups.has_had_its_share(&self.outset.search, self.knowledge.proposed.len(), self.spent);
            match if is_over { Step::Done } else { self.strategy.step(&self.knowledge) } {
                Step::Done if groups.is_last() => return Step::Done,
                Step::Done if !self.knowledge.pending.is_empty() => return Step::Wait,
                Step::Done => groups.current + 1,
                step => return step,
            }
        };
        self.enter_group(next);
        Step::Miss
    }

    pub fn ask(&mut self, count: usize) -> Batch {
        let mut batch = Batch { configs: Vec::new(), last: false };
        let mut misses = 0;
        while batch.configs.len() < count && !batch.last {
            match self.first.pop().map_or_else(|| self.step(), Step::Try) {
                Step::Try(point) => {
                    misses = 0;
                    if self.knowledge.is_new(&point) {
                        batch.configs.push(self.knowledge.domain.config(&point));
                        self.knowledge.propose(point, self.learns());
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
