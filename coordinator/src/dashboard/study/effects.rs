//! How much each parameter matters.

use super::data::{Column, Trials};

/// A parameter with more values has its neighbours grouped.
const MAX_LEVELS: usize = 48;

pub(super) struct Effect {
    pub parameter: usize,
    /// The share of the variance of the trials' ranks that it explains alone, beyond chance.
    pub importance: f64,
    pub levels: Vec<Level>,
}

/// The costs of the trials with one value, or with a group of values from this one on.
pub(super) struct Level {
    pub name: String,
    pub best: f64,
    pub median: f64,
}

/// A trial that has a cost.
struct Ranked {
    row: usize,
    cost: f64,
    /// Its rank among all trials, counted from the middle one. Equal costs share a rank.
    rank: f64,
}

/// The effect of each parameter that varies, the most important first. It is computed from ranks, so that a few very
/// slow trials cannot dominate it.
pub(super) fn of(trials: &Trials) -> Vec<Effect> {
    let costs = trials
        .rows
        .iter()
        .enumerate()
        .filter_map(|(row, own)| Some(Ranked { row, cost: own.cost?, rank: 0.0 }));
    let mut ranked: Vec<_> = costs.collect();
    ranked.sort_unstable_by(|a, b| a.cost.total_cmp(&b.cost));
    let mut before = -(ranked.len() as f64) / 2.0;
    for equals in ranked.chunk_by_mut(|a, b| a.cost == b.cost) {
        let count = equals.len() as f64;
        equals.iter_mut().for_each(|own| own.rank = before + count / 2.0);
        before += count;
    }
    let varying = trials.columns.iter().enumerate().filter(|(_, column)| column.values.len() > 1);
    let mut all: Vec<_> = varying.map(|(at, column)| effect(at, column, &ranked)).collect();
    all.retain(|effect| effect.levels.len() > 1);
    all.sort_by(|a, b| b.importance.total_cmp(&a.importance));
    all
}

fn effect(parameter: usize, column: &Column, ranked: &[Ranked]) -> Effect {
    let width = column.values.len().div_ceil(MAX_LEVELS);
    let mut groups: Vec<Vec<&Ranked>> = vec![Vec::new(); column.values.len().div_ceil(width)];
    ranked.iter().for_each(|own| groups[column.codes[own.row] as usize / width].push(own));
    let (mut levels, mut between) = (Vec::new(), 0.0);
    for (at, group) in groups.iter().enumerate().filter(|(_, group)| !group.is_empty()) {
        between += group.iter().map(|own| own.rank).sum::<f64>().powi(2) / group.len() as f64;
        let name = column.values[at * width].to_string();
        levels.push(Level { name, best: group[0].cost, median: group[(group.len() - 1) / 2].cost });
    }
    let (total, count) = (ranked.iter().map(|own| own.rank.powi(2)).sum::<f64>(), ranked.len() as f64);
    let unexplained = (1.0 - between / total) * (count - 1.0) / (count - levels.len() as f64);
    Effect {
        parameter,
        importance: if unexplained.is_finite() { (1.0 - unexplained).clamp(0.0, 1.0) } else { 0.0 },
        levels,
    }
}

#[cfg(test)]
mod tests {
    use super::super::data::Row;
    use super::*;

    #[test]
    fn importance_goes_to_the_parameter_that_decides_whatever_one_outlier_does() {
        let column = |code: fn(u32) -> u32| {
            let mut column = Column::default();
            (column.values, column.codes) = ((0..10).map(Into::into).collect(), (0..100).map(code).collect());
            column
        };
        let cost = |n: u32| Some(if n == 99 { 1e9 } else { f64::from(1 + n / 10) });
        let rows = (0..100)
            .map(|n| Row {
                time: cost(n),
                cost: cost(n),
                energy: None,
                output_error: None,
                counters: Box::default(),
                failure: None,
            })
            .collect();
        let effects =
            of(&Trials { rows, columns: vec![column(|n| n % 10), column(|n| n / 10)], ..Trials::default() });
        assert_eq!(
            Vec::from_iter(effects.iter().map(|own| (own.parameter, (own.importance * 100.0).round()))),
            [(1, 100.0), (0, 0.0)]
        );
        assert_eq!((effects[1].levels[9].best, effects[1].levels[9].median), (1.0, 5.0));
    }
}
