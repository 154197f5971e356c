use tunefleet_shared::device::Attributes;
use tunefleet_shared::problem::{Problem, ProblemSize};
use tunefleet_shared::space::{Parameter, Space};
use tunefleet_shared::trial::{Outcome, Timing, Trial};

use super::*;

/// Four parameters of 0 to 5. The default is all ones, and the best is all fours.
fn searcher(strategy: StrategyName, seed: u64) -> Searcher {
    grouped(strategy, seed, Vec::new(), None)
}

fn grouped(strategy: StrategyName, seed: u64, groups: Vec<Vec<usize>>, max_evals: Option<u64>) -> Searcher {
    let parameters =
        ["a", "b", "c", "d"].map(|name| Parameter::new(name, (0..6).map(Into::into).collect(), 1.into()));
    let space = Space { parameters: parameters.into(), groups, ..Space::default() };
    let size = ProblemSize([1; 3]);
    let problem = Problem { key: "k".into(), size, space, ..Problem::default() };
    let domain = Arc::new(problem.domain(&Attributes::typical()).unwrap());
    Searcher::new(
        &Search { strategy, seed, max_evals, time_ms: None },
        domain,
        &problem.space.default_config(),
        &[0, 1],
    )
}

fn trial(config: &Config) -> Trial {
    let time = 1 + config.0.iter().map(|value| (value.to_int().unwrap() - 4).abs()).sum::<i64>();
    Trial {
        config: config.clone(),
        outcome: Outcome::Ok(Timing { samples_ms: vec![Millis(time as f64)], ..Timing::default() }),
    }
}

fn run(searcher: &mut Searcher, limit: usize) -> Vec<Trial> {
    let mut trials = Vec::new();
    while trials.len() < limit {
        let batch = searcher.ask(8);
        for config in &batch.configs {
            tell(searcher, &trial(config));
            trials.push(trial(config));
        }
        if batch.last {
            break;
        }
    }
    trials
}

fn best(trials: &[Trial]) -> f64 {
    trials.iter().map(|trial| trial.outcome.time().unwrap().0).fold(f64::INFINITY, f64::min)
}

#[test]
fn without_a_budget_the_default_goes_first_and_everything_is_measured_once() {
    for strategy in [StrategyName::Auto, StrategyName::Exhaustive, StrategyName::Random, StrategyName::Bayes]
    {
        let trials = run(&mut searcher(strategy, 1), usize::MAX);
        let distinct: HashSet<_> = trials.iter().map(|trial| format!("{:?}", trial.config)).collect();
        assert_eq!((trials.len(), distinct.len()), (1296, 1296), "{strategy}");
        assert_eq!(trials[0].config.0, vec![1.into(); 4]);
    }
}

#[test]
fn a_rebuilt_search_goes_on_as_the_first_would_have() {
    for strategy in [StrategyName::Random, StrategyName::Bayes, StrategyName::Block] {
        let mut first = searcher(strategy, 3);
        let mut rebuilt = searcher(strategy, 3);
        for trial in run(&mut first, 40) {
            rebuilt.tell_proposed(&trial.config);
            tell(&mut rebuilt, &trial);
        }
        assert_eq!(run(&mut rebuilt, 24), run(&mut first, 24), "{strategy}");
    }
}

#[test]
fn block_tunes_the_block_size_and_then_the_rest() {
    let trials = run(&mut searcher(StrategyName::Block, 0), usize::MAX);
    assert_eq!((trials.len(), best(&trials)), (36 + 35, 1.0));
    assert!(trials[36..].iter().all(|trial| trial.config.0[..2] == [4.into(), 4.into()]));
}

#[test]
fn bayes_beats_random() {
    let total = |strategy| (0..20).map(|seed| best(&run(&mut searcher(strategy, seed), 80))).sum::<f64>();
    let (bayes, random) = (total(StrategyName::Bayes), total(StrategyName::Random));
    assert!(bayes < 0.75 * random, "{bayes} against {random}");
}

#[test]
fn groups_are_tuned_one_after_another_and_share_the_budget() {
    let new = |max_evals| grouped(StrategyName::Random, 0, vec![vec![0, 2], vec![1], vec![3]], max_evals);
    let trials = run(&mut new(None), usize::MAX);
    assert_eq!((trials.len(), best(&trials)), (36 + 5 + 5, 1.0));
    for told in [20, 36, 38, 41] {
        let mut rebuilt = new(None);
        trials[..told]
            .iter()
            .for_each(|trial| (rebuilt.tell_proposed(&trial.config), tell(&mut rebuilt, trial)).0);
        assert_eq!(run(&mut rebuilt, usize::MAX), trials[told..]);
    }
    assert_eq!(run(&mut new(Some(30)), usize::MAX).len(), 10 + 5 + 5);
}

fn tell(searcher: &mut Searcher, trial: &Trial) {
    searcher.tell_result(&trial.config, trial.outcome.time().map(|time| time.0));
}
