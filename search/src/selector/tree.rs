//! Grows a decision tree that picks the column with the highest share, always splitting where that gains most.

use nalgebra::DMatrix;
use tunefleet_shared::problem::ProblemSize;
use tunefleet_shared::selector::{Feature, Tree};

/// A tree with more leaves is hard to read, and picks no better.
const MAX_LEAVES: usize = 12;
/// A split must raise the mean share by this much.
const MIN_GAIN: f64 = 0.0002;

struct Data<'a> {
    sizes: &'a [ProblemSize],
    shares: &'a DMatrix<f64>,
    features: &'a [Feature],
}

#[derive(Clone, Copy)]
struct Split {
    feature: Feature,
    at_most: f64,
    gain: f64,
}

struct Node {
    rows: Vec<usize>,
    best_split: Option<Split>,
    /// The positions of its two children, once it is split.
    children: Option<[usize; 2]>,
}

pub(super) fn fit(sizes: &[ProblemSize], shares: &DMatrix<f64>, features: &[Feature]) -> Tree {
    let data = Data { sizes, shares, features };
    let mut nodes = vec![data.node((0..sizes.len()).collect())];
    for _ in 1..MAX_LEAVES {
        let leaves = nodes.iter().enumerate().filter(|(_, node)| node.children.is_none());
        let splits = leaves.filter_map(|(position, node)| Some((position, node.best_split?)));
        let Some((position, split)) = splits.max_by(|a, b| a.1.gain.total_cmp(&b.1.gain)) else { break };
        let (lower, upper) =
            nodes[position].rows.iter().partition(|&&row| split.feature.of(sizes[row]) <= split.at_most);
        nodes[position].children = Some([nodes.len(), nodes.len() + 1]);
        nodes.extend([lower, upper].map(|rows| data.node(rows)));
    }
    data.tree(&nodes, 0)
}

impl Data<'_> {
    fn node(&self, rows: Vec<usize>) -> Node {
        let mut best_split = None;
        let mut gain_to_beat = MIN_GAIN * self.sizes.len() as f64;
        for &feature in self.features {
            if let Some(split) = self.best_split(&rows, feature).filter(|split| split.gain > gain_to_beat) {
                gain_to_beat = split.gain;
                best_split = Some(split);
            }
        }
        Node { rows, best_split, children: None }
    }

    fn totals(&self, rows: &[usize]) -> Vec<f64> {
        self.shares.column_iter().map(|column| rows.iter().map(|&row| column[row]).sum()).collect()
    }

    fn best_split(&self, rows: &[usize], feature: Feature) -> Option<Split> {
        let mut sorted: Vec<_> = rows.iter().map(|&row| (feature.of(self.sizes[row]), row)).collect();
        sorted.sort_by(|a, b| a.0.total_cmp(&b.0));
        let highest = |totals: &[f64]| totals.iter().copied().fold(0.0, f64::max);
        let mut upper = self.totals(rows);
        let mut lower = vec![0.0; upper.len()];
        let unsplit = highest(&upper);
        let mut best: Option<(f64, f64, f64)> = None;
        for pair in sorted.windows(2) {
            let ((value, row), (next_value, _)) = (pair[0], pair[1]);
            for (column, share) in self.shares.row(row).iter().enumerate() {
                lower[column] += share;
                upper[column] -= share;
            }
            let gain = highest(&lower) + highest(&upper) - unsplit;
            if value < next_value && best.is_none_or(|(known, ..)| gain > known) {
                best = Some((gain, value, next_value));
            }
        }
        best.map(|(gain, low, high)| Split { feature, at_most: round_number_between(low, high), gain })
    }

    fn tree(&self, nodes: &[Node], position: usize) -> Tree {
        let Node { rows, best_split, children } = &nodes[position];
        if let Some((Split { feature, at_most, .. }, children)) = best_split.zip(*children) {
            let [then, otherwise] = children.map(|child| Box::new(self.tree(nodes, child)));
            return Tree::Split { feature, at_most, then, otherwise };
        }
        // A choice that is valid at only some of these sizes goes first if it is the best at those.
        let totals = self.totals(rows);
        let mean_where_valid = |column: usize| {
            totals[column]
                / rows.iter().filter(|&&row| self.shares[(row, column)] > 0.0).count().max(1) as f64
        };
        let mut ranking: Vec<usize> = (0..totals.len()).collect();
        ranking.sort_by(|&a, &b| mean_where_valid(b).total_cmp(&mean_where_valid(a)));
        Tree::Prefer(ranking)
    }
}

/// The number with the fewest digits from `low` up to, and without, `high`.
fn round_number_between(low: f64, high: f64) -> f64 {
    let middle = low.midpoint(high);
    let mut rounded = (0..16).filter_map(|digits| format!("{middle:.digits$e}").parse().ok());
    rounded.find(|number| (low..high).contains(number)).unwrap_or(low)
}
