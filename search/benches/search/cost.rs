//! What proposing costs, on a T1 file's space with made-up times.

use std::path::Path;
use std::time::Instant;

use tunefleet_search::{Outset, Searcher, batch_size};
use tunefleet_shared::capture::SearchPaths;
use tunefleet_shared::device::Attributes;
use tunefleet_shared::problem_file;
use tunefleet_shared::space::Config;
use tunefleet_shared::wire::{Search, StrategyName};

use crate::Outcome;

pub(crate) fn measure(path: &Path) -> Outcome<()> {
    let problem = problem_file::read(path, &SearchPaths::default(), false)?.inputs.remove(0).problem;
    let time = |config: &Config| {
        let numbers = Vec::from_iter(config.0.iter().map(|value| value.to_float().unwrap_or(0.0)));
        10.0 + numbers.windows(2).map(|pair| (pair[0] + 0.7 * pair[1]).sin()).sum::<f64>().exp()
    };
    let search = Search { strategy: StrategyName::Bayes, ..Search::default() };
    let mut searcher =
        Searcher::new(Outset { search, ..Outset::default() }, problem.domain(&Attributes::typical())?.into());
    let mut proposed = 0;
    for mark in [100, 200, 1000, 10_000, 20_000] {
        let (began, first) = (Instant::now(), proposed);
        while proposed < mark {
            for config in searcher.ask(batch_size(proposed, 1).min(1024)).configs {
                searcher.tell_result(&config, Some(time(&config)));
                proposed += 1;
            }
        }
        println!("trials {first} to {proposed}: {:.2?} each", began.elapsed() / (proposed - first) as u32);
    }
    Ok(())
}
