use std::collections::HashSet;

use tunefleet_shared::device::Attributes;
use tunefleet_shared::problem::Problem;
use tunefleet_shared::space::{Parameter, Space};

use super::*;
use tunefleet_shared::wire::StrategyName::{
    Annealing, Auto, Bayes, Block, Counters, Exhaustive, Genetic, Pso, Random,
};

/// Four parameters of 0 to 5. The default is all ones, and the best is all fours.
fn searcher_with(search: Search, change: impl FnOnce(&mut Space)) -> Searcher {
    let parameters =
        ["a", "b", "c", "d"].map(|name| Parameter::new(name, (0..6).map(Into::into).collect(), 1.into()));
    let mut problem =
        Problem { space: Space { parameters: parameters.into(), ..Space::default() }, ..Problem::default() };
    change(&mut problem.space);
    let outset = Outset { search, first: vec![problem.space.default_config()], block_parameters: vec![0, 1] };
    Searcher::new(outset, Arc::new(problem.domain(&Attributes::typical()).unwrap()))
}

fn searcher(strategy: StrategyName, seed: u64) -> Searcher {
    searcher_with(Search { strategy, seed, ..Search::default() }, |_| ())
}

fn bowl(config: &Config) -> Option<f64> {
    Some(1.0 + config.0.iter().map(|value| (value.to_float().unwrap() - 4.0).abs()).sum::<f64>())
}

fn run_on(searcher: &mut Searcher, limit: usize, cost: impl Fn(&Config) -> Option<f64>) -> Results {
    let mut results = Results::new();
    while results.len() < limit {
        let batch = searcher.ask(8);
        for config in batch.configs {
            searcher.tell_result(&config, cost(&config));
            results.push((config.clone(), cost(&config)));
        }
        if batch.last {
            break;
        }
    }
    results
}

fn run(searcher: &mut Searcher, limit: usize) -> Results {
    run_on(searcher, limit, bowl)
}

fn retell(searcher: &mut Searcher, results: &[(Config, Option<f64>)]) {
    for (config, cost) in results {
        searcher.tell_proposed(config);
        searcher.tell_result(config, *cost);
    }
}

fn best(results: &Results) -> f64 {
    results.iter().filter_map(|(_, cost)| *cost).fold(f64::INFINITY, f64::min)
}

#[test]
fn without_a_budget_the_default_goes_first_and_everything_is_measured_once() {
    for strategy in [Auto, Exhaustive, Random, Bayes, Genetic, Annealing, Pso] {
        let results = run(&mut searcher(strategy, 1), usize::MAX);
        let distinct: HashSet<_> = results.iter().map(|(config, _)| config).collect();
        assert_eq!((results.len(), distinct.len()), (1296, 1296), "{strategy}");
        assert_eq!(results[0].0.0, vec![1.into(); 4]);
    }
}

#[test]
fn a_rebuilt_search_goes_on_as_the_first_would_have() {
    for strategy in [Random, Bayes, Block, Genetic, Annealing, Pso] {
        let (mut first, mut rebuilt) = (searcher(strategy, 3), searcher(strategy, 3));
        retell(&mut rebuilt, &run(&mut first, 40));
        assert_eq!(run(&mut rebuilt, 24), run(&mut first, 24), "{strategy}");
    }
}

#[test]
fn block_tunes_the_block_size_and_then_the_rest() {
    let results = run(&mut searcher(Block, 0), usize::MAX);
    assert_eq!((results.len(), best(&results)), (36 + 35, 1.0));
    assert!(results[36..].iter().all(|(config, _)| config.0[..2] == [4.into(), 4.into()]));
}

#[test]
fn every_strategy_that_learns_beats_random() {
    let total = |strategy| (0..20).map(|seed| best(&run(&mut searcher(strategy, seed), 80))).sum::<f64>();
    let random = total(Random);
    assert_eq!(total(Bayes), 20.0);
    for strategy in [Genetic, Annealing, Pso] {
        assert!(total(strategy) < 0.75 * random, "{strategy}: {} against {random}", total(strategy));
    }
}

#[test]
fn the_model_keeps_out_of_a_region_that_fails() {
    let cost = |config: &Config| bowl(config).filter(|_| config.0[0].to_int().unwrap() >= 3);
    let failures = |seed| {
        run_on(&mut searcher(Bayes, seed), 64, cost)[24..].iter().filter(|(_, cost)| cost.is_none()).count()
    };
    assert!((0..5).map(failures).sum::<usize>() < 5 * 40 / 5);
}

#[test]
fn the_model_starts_from_the_priors_and_keeps_its_pins() {
    let mut searcher = searcher_with(Search { strategy: Bayes, ..Search::default() }, |space| {
        space.parameters[0].priors = vec![0.0, 0.0, 0.0, 0.0, 0.0, 1.0];
        space.pin("d=2").unwrap();
    });
    let results = run(&mut searcher, 64);
    assert!(results[1..8].iter().all(|(config, _)| config.0[0] == 5.into()));
    assert!(results.iter().all(|(config, _)| config.0[3] == 2.into()));
}

#[test]
fn a_source_that_says_the_opposite_loses_its_weight() {
    let mut misled = searcher(Bayes, 0);
    misled.tell_hints(vec![
        run(&mut searcher(Random, 9), 200)
            .into_iter()
            .map(|(config, cost)| (config, cost.map(|own| -own)))
            .collect(),
    ]);
    assert_eq!(best(&run(&mut misled, 64)), 1.0);
}

#[test]
fn auto_drops_its_model_once_the_rest_fits_the_time() {
    let mut searcher = searcher_with(Search { time_ms: Some(Millis(10_000.0)), ..Search::default() }, |_| ());
    searcher.tell_spent(Millis(100.0), Some(Millis(5.0)));
    assert!(searcher.learns());
    searcher.tell_spent(Millis(100.0), Some(Millis(1.0)));
    assert!(!searcher.learns());
}

#[test]
fn groups_are_tuned_one_after_another_and_share_the_budget() {
    let new = |max_evals| {
        searcher_with(Search { strategy: Random, max_evals, ..Search::default() }, |space| {
            space.groups = vec![vec![0, 2], vec![1], vec![3]]
        })
    };
    let results = run(&mut new(None), usize::MAX);
    assert_eq!((results.len(), best(&results)), (36 + 5 + 5, 1.0));
    for told in [20, 36, 38, 41] {
        let mut rebuilt = new(None);
        retell(&mut rebuilt, &results[..told]);
        assert_eq!(run(&mut rebuilt, usize::MAX), results[told..]);
    }
    assert_eq!(run(&mut new(Some(30)), usize::MAX).len(), 10 + 5 + 5);
}

/// The cost is that of the slower of two units, whose loads are known once a configuration has run. A third figure is
/// constant.
fn run_with_figures(searcher: &mut Searcher, told: &[Config], limit: usize) -> Vec<(Config, f64)> {
    let mut results = Vec::new();
    let mut batch = told.to_vec();
    while results.len() < limit {
        for config in batch {
            let distance = |slot: usize| (config.0[slot].to_float().unwrap() - 4.0).abs();
            let loads = [distance(0) + distance(1), distance(2) + distance(3)];
            let cost = 1.0 + loads[0].max(loads[1]);
            searcher.tell_proposed(&config);
            searcher.tell_result(&config, Some(cost));
            searcher.tell_figures(&config, vec![Some(loads[0]), Some(-loads[1]), Some(7.0), None]);
            results.push((config, cost));
        }
        batch = if results.len() < limit { searcher.ask(2).configs } else { Vec::new() };
    }
    results
}

#[test]
fn figures_steer_only_the_strategy_counters_which_can_be_rebuilt_too() {
    let configs = |results: Vec<(Config, f64)>| Vec::from_iter(results.into_iter().map(|(config, _)| config));
    let guided = run_with_figures(&mut searcher(Counters, 5), &[], 60);
    assert!(guided.iter().any(|(_, cost)| *cost == 1.0));
    let guided = configs(guided);
    assert_ne!(guided, configs(run_with_figures(&mut searcher(Bayes, 5), &[], 60)));
    assert_eq!(guided, configs(run_with_figures(&mut searcher(Counters, 5), &guided[..26], 60)));
}
