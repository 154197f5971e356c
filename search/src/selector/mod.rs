//! Fits a selector's rules to what studies have measured.
//!
//! A *share* is the best cost of a study over a configuration's own, so it is 1 for the winner. A Gaussian process
//! predicts every configuration's share at many sizes around the tuned ones. A few configurations are picked that
//! together cover those sizes, and a small tree is fitted to the predictions. A tree that is fitted to the few tuned
//! sizes themselves does clearly worse.

mod prediction;
mod table;
#[cfg(test)]
mod tests;
mod tree;

use std::collections::{BTreeMap, HashMap};

use nalgebra::DMatrix;
use rayon::prelude::*;
use tunefleet_shared::problem::ProblemSize;
use tunefleet_shared::selector::sizes::{farthest_from, representatives};
use tunefleet_shared::selector::{Choice, Expectation, Rule, Tree};
use tunefleet_shared::space::Config;

use self::prediction::Predictions;
use self::table::Table;

/// Each configuration of a rule is one more kernel for the application to compile.
const MAX_CHOICES: usize = 8;
/// A further configuration must raise the mean share by this much, which is about the noise of screening.
const MIN_GAIN: f64 = 0.001;
/// Fitting takes time in the cube of the number of sizes, so a rule is fitted to no more representatives than this.
pub const MAX_FITTED_SIZES: usize = 96;
/// For the expected loss, the sizes are left out in this many parts.
const FOLDS: usize = 4;
/// How many sizes a rule names as worth tuning next.
const SUGGESTED_SIZES: usize = 3;

/// What one study has measured.
#[derive(Clone)]
pub struct Observation {
    pub device: String,
    pub simulated: bool,
    pub size: ProblemSize,
    pub shares: HashMap<Config, f64>,
}

/// Gives a configuration with its conditions on these devices, or None if it must never be picked there.
pub type Admit<'a> = &'a dyn Fn(&Config, &[&str]) -> Option<Choice>;

/// A rule for each device, and one for all others.
pub fn fit(observations: &[Observation], admit: Admit<'_>) -> Vec<Rule> {
    let mut by_device: BTreeMap<&str, Vec<&Observation>> = BTreeMap::new();
    observations
        .iter()
        .for_each(|observation| by_device.entry(&observation.device).or_default().push(observation));
    let mut rules: Vec<Rule> =
        by_device.iter().filter_map(|(device, own)| fit_device(device, own, admit)).collect();
    // Simulated devices say nothing of a real one.
    let any_is_real = observations.iter().any(|observation| !observation.simulated);
    by_device.retain(|_, own| !any_is_real || !own[0].simulated);
    let for_others = match Vec::from_iter(by_device.keys().copied())[..] {
        [only] => {
            let own = rules.iter().find(|rule| rule.device.as_deref() == Some(only));
            own.map(|rule| Rule { device: None, expected: None, worth_tuning: Vec::new(), ..rule.clone() })
        }
        _ => fit_other_devices(&by_device, admit),
    };
    rules.extend(for_others);
    rules
}

fn fit_device(device: &str, observations: &[&Observation], admit: Admit<'_>) -> Option<Rule> {
    let table = Table::new(observations, &|config| admit(config, &[device]))?;
    let judge_fold = |fold: usize| {
        let (left_out, kept): (Vec<usize>, Vec<usize>) =
            (0..table.sizes.len()).partition(|row| row % FOLDS == fold);
        let (columns, tree) = fit_rows(&table, &kept);
        Vec::from_iter(left_out.into_iter().map(|row| table.share_of_pick(row, &columns, &tree)))
    };
    let folds = if table.sizes.len() >= FOLDS { FOLDS } else { 0 };
    let simulated = observations[0].simulated;
    let (reached, rule) = rayon::join(
        || (0..folds).into_par_iter().flat_map(judge_fold).collect(),
        || rule_of(&table, simulated),
    );
    Some(Rule {
        device: Some(device.into()),
        expected: expectation(reached),
        worth_tuning: farthest_from(&table.sizes, SUGGESTED_SIZES),
        ..rule
    })
}

/// It goes by the mean share over the devices. Each is left out in turn for the expected loss.
fn fit_other_devices(by_device: &BTreeMap<&str, Vec<&Observation>>, admit: Admit<'_>) -> Option<Rule> {
    let devices: Vec<&str> = by_device.keys().copied().collect();
    let all: Vec<&Observation> = by_device.values().flatten().copied().collect();
    let table = Table::new(&all, &|config| admit(config, &devices))?;
    let mut reached = Vec::new();
    for (device, own) in by_device {
        let others: Vec<_> =
            all.iter().copied().filter(|observation| observation.device != *device).collect();
        let [without, left_out] = [&others, own].map(|part| Table::of_choices(part, table.choices.clone()));
        let (columns, tree) = fit_rows(&without, &Vec::from_iter(0..without.sizes.len()));
        reached.extend((0..left_out.sizes.len()).map(|row| left_out.share_of_pick(row, &columns, &tree)));
    }
    Some(Rule { expected: expectation(reached), ..rule_of(&table, all[0].simulated) })
}

fn rule_of(table: &Table, simulated: bool) -> Rule {
    let (columns, tree) = fit_rows(table, &Vec::from_iter(0..table.sizes.len()));
    Rule {
        device: None,
        simulated,
        tuned_sizes: table.sizes.len(),
        expected: None,
        worth_tuning: Vec::new(),
        choices: columns.iter().map(|&column| table.choices[column].clone()).collect(),
        tree,
    }
}

/// The columns of the picked configurations, and a tree whose leaves hold positions among those.
fn fit_rows(table: &Table, rows: &[usize]) -> (Vec<usize>, Tree) {
    let sizes: Vec<_> = rows.iter().map(|&row| table.sizes[row]).collect();
    let rows: Vec<_> = representatives(&sizes, MAX_FITTED_SIZES).into_iter().map(|at| rows[at]).collect();
    let Predictions { sizes, shares, features } = Predictions::around(table, &rows);
    let mut columns = cover(&shares);
    add_fallback(&mut columns, &shares, &table.choices);
    let tree = tree::fit(&sizes, &shares.select_columns(&columns), &features);
    (columns, tree)
}

/// If each of the columns is valid only at some sizes, the best that is valid at all joins them.
fn add_fallback(columns: &mut Vec<usize>, shares: &DMatrix<f64>, choices: &[Choice]) {
    let is_always_valid = |column: &usize| choices[*column].conditions.is_empty();
    let total = |column: &usize| shares.column(*column).sum();
    if !columns.iter().any(is_always_valid)
        && let Some(fallback) =
            (0..choices.len()).filter(is_always_valid).max_by(|a, b| total(a).total_cmp(&total(b)))
    {
        columns.truncate(MAX_CHOICES - 1);
        columns.push(fallback);
    }
}

/// Picks columns one by one, each the one that raises the rows' best shares most.
fn cover(shares: &DMatrix<f64>) -> Vec<usize> {
    let mut best = vec![0.0; shares.nrows()];
    let mut columns = Vec::new();
    while columns.len() < MAX_CHOICES {
        let gain = |column: usize| {
            shares.column(column).iter().zip(&best).map(|(share, best)| f64::max(share - best, 0.0)).sum()
        };
        let gains = (0..shares.ncols()).map(|column| (column, gain(column)));
        let Some((column, gain)): Option<(usize, f64)> =
            gains.min_by(|a: &(usize, f64), b| b.1.total_cmp(&a.1))
        else {
            break;
        };
        if gain < MIN_GAIN * best.len() as f64 && !columns.is_empty() {
            break;
        }
        best.iter_mut().zip(shares.column(column).iter()).for_each(|(best, &share)| *best = best.max(share));
        columns.push(column);
    }
    columns
}

fn expectation(mut shares: Vec<f64>) -> Option<Expectation> {
    shares.sort_by(f64::total_cmp);
    let rounded = |share: f64| (share * 1e3).round() / 1e3;
    let fifth_percentile = rounded(*shares.get(shares.len() / 20)?);
    Some(Expectation { mean: rounded(shares.iter().sum::<f64>() / shares.len() as f64), fifth_percentile })
}
