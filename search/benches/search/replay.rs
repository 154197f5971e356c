//! Runs a search on recorded times, in the batches that a coordinator would cut.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;

use tunefleet_search::{Outset, Results, Searcher, batch_size};
use tunefleet_shared::device::Attributes;
use tunefleet_shared::recording::Recording;
use tunefleet_shared::space::{Config, Domain};
use tunefleet_shared::wire::{Search, StrategyName};

use crate::Outcome;

pub(crate) const TRIALS: usize = 200;

/// A fully measured space.
pub(crate) struct Gpu {
    pub name: String,
    recording: Recording,
    names: Vec<String>,
    domain: Arc<Domain>,
    default: Config,
    best: f64,
}

/// How a search is run.
#[derive(Clone, Default)]
pub(crate) struct Run {
    pub strategy: StrategyName,
    pub seed: u64,
    /// Besides the first.
    pub more_devices: usize,
    /// How many configurations a worker keeps ahead of its device, besides one batch.
    pub lookahead: usize,
    pub hints: Vec<Results>,
}

impl Gpu {
    pub(crate) fn read(path: &Path) -> Outcome<Self> {
        let recording = Recording::read(path)?;
        let problem = recording.to_input()?.problem;
        let (domain, names) = (Arc::new(problem.domain(&Attributes::typical())?), problem.space.names());
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let mut gpu =
            Self { name, recording, names, domain, default: problem.space.default_config(), best: 0.0 };
        let all =
            (0..gpu.domain.positions()).filter_map(|at| gpu.time(&gpu.domain.config(&gpu.domain.at(at)?)));
        gpu.best = all.fold(f64::INFINITY, f64::min);
        Ok(gpu)
    }

    fn time(&self, config: &Config) -> Option<f64> {
        Some(self.recording.outcome(&self.names, config)?.time()?.0)
    }

    /// Each device holds one batch, and they finish in turn.
    pub(crate) fn search(&self, Run { strategy, seed, more_devices, lookahead, hints }: Run) -> Results {
        let search = Search { strategy, seed, max_evals: Some(TRIALS as u64), ..Search::default() };

        let mut searcher = Searcher::new(
            Outset { search, first: vec![self.default.clone()], ..Outset::default() },
            self.domain.clone(),
        );
        searcher.tell_hints(hints);
        let (mut results, mut held, mut proposed) = (Results::new(), VecDeque::new(), 0);
        loop {
            while (held.len() <= more_devices || proposed - results.len() <= lookahead) && proposed < TRIALS {
                let batch = searcher
                    .ask(batch_size(proposed as u64, more_devices + 1).min(TRIALS - proposed))
                    .configs;
                proposed = if batch.is_empty() { TRIALS } else { proposed + batch.len() };
                held.push_back(batch);
            }
            let Some(batch) = held.pop_front() else { return results };
            for config in batch {
                searcher.tell_result(&config, self.time(&config));
                results.push((config.clone(), self.time(&config)));
            }
        }
    }

    /// After each trial: the true best time over the best so far.
    pub(crate) fn quality(&self, results: &Results) -> Vec<f64> {
        let each = (0..TRIALS)
            .map(|at| results.get(at).and_then(|(_, time)| *time).map_or(0.0, |time| self.best / time));
        each.scan(0.0, |best: &mut f64, own| {
            *best = best.max(own);
            Some(*best)
        })
        .collect()
    }
}
