//! How far apart configurations are.

use tunefleet_shared::Value;
use tunefleet_shared::space::{Domain, Point};

/// A parameter counts by the order of its values, by whether they differ at all, by whether they
/// are powers of two, and by how often two divides them.
pub(super) const PER_PARAMETER: usize = 4;
/// Which of those has no order.
const IDENTITY: usize = 1;

/// The parameters that have a choice.
pub(super) struct Features(Vec<Axis>);

struct Axis {
    slot: usize,
    /// For each value. All but the identity, which is its position, lie within a half of zero.
    values: Vec<[f64; PER_PARAMETER]>,
}

/// Points as a column for each feature, for distances to all of them at once.
pub(super) struct Columns {
    pub count: usize,
    /// The features that are the parameters' own.
    own: usize,
    columns: Vec<Vec<f64>>,
}

impl Features {
    pub(super) fn of(domain: &Domain) -> Self {
        let axis = |slot: usize| {
            let values = &domain.parameters()[slot].values;
            let number = |at: usize| values[at].to_float().unwrap_or(f64::INFINITY);
            let mut order = Vec::from_iter(0..values.len());
            order.sort_by(|&a, &b| number(a).total_cmp(&number(b)));
            let twos = |at: usize| match values[at] {
                Value::Int(whole) if whole > 0 => Some((whole.trailing_zeros(), whole.count_ones() == 1)),
                _ => None,
            };
            let (fewest, most) = (0..values.len())
                .filter_map(twos)
                .fold((64, 0), |(low, high), (own, _)| (own.min(low), own.max(high)));
            // Among powers alone, or between two values, they would only repeat the order.
            let is_mixed = values.len() > 2
                && most > fewest
                && (0..values.len()).filter_map(twos).any(|(_, is_power)| !is_power);
            let mut described = vec![[0.0; PER_PARAMETER]; values.len()];
            for (rank, at) in order.into_iter().enumerate() {
                let [power, evenness] = twos(at).filter(|_| is_mixed).map_or([0.0; 2], |(own, is_power)| {
                    [
                        f64::from(u8::from(is_power)) - 0.5,
                        f64::from(own - fewest) / f64::from(most - fewest) - 0.5,
                    ]
                });
                described[at] = [rank as f64 / (values.len() - 1) as f64 - 0.5, at as f64, power, evenness];
            }
            Axis { slot, values: described }
        };
        Self(domain.free().into_iter().map(axis).collect())
    }

    pub(super) fn len(&self) -> usize {
        PER_PARAMETER * self.0.len()
    }

    pub(super) fn columns(&self, points: &[&Point]) -> Columns {
        let column = |axis: &Axis, kind: usize| {
            points.iter().map(|point| axis.values[point.0[axis.slot] as usize][kind]).collect()
        };
        let columns =
            self.0.iter().flat_map(|axis| (0..PER_PARAMETER).map(move |kind| column(axis, kind))).collect();
        Columns { count: points.len(), own: self.len(), columns }
    }
}

impl Columns {
    /// Adds the squared distances in one feature, times a weight, from one of `others` to all of these.
    #[inline]
    pub(super) fn add_distances(
        &self,
        feature: usize,
        weight: f64,
        others: &Self,
        other: usize,
        sums: &mut [f64],
    ) {
        let (column, from) = (&self.columns[feature], others.columns[feature][other]);
        // Positions differ by 1 or more, and no other feature does, so one cap serves all.
        for (sum, to) in sums.iter_mut().zip(column) {
            let squared = (to - from) * (to - from);
            *sum += weight * if squared < 1.0 { squared } else { 1.0 };
        }
    }

    /// Like [`Columns::add_distances`], for what a feature has in common on its own: a trend, or the same value.
    #[inline]
    pub(super) fn add_likenesses(
        &self,
        feature: usize,
        weight: f64,
        others: &Self,
        other: usize,
        sums: &mut [f64],
    ) {
        let (column, from) = (&self.columns[feature], others.columns[feature][other]);
        if self.is_identity(feature) {
            sums.iter_mut().zip(column).for_each(|(sum, to)| *sum += if *to == from { weight } else { 0.0 });
        } else {
            sums.iter_mut().zip(column).for_each(|(sum, to)| *sum += weight * from * to);
        }
    }

    /// Of a point with itself.
    pub(super) fn likeness(&self, feature: usize, at: usize) -> f64 {
        if self.is_identity(feature) { 1.0 } else { self.columns[feature][at].powi(2) }
    }

    fn is_identity(&self, feature: usize) -> bool {
        feature < self.own && feature % PER_PARAMETER == IDENTITY
    }

    /// Whether it adds nothing to any distance or likeness among these.
    pub(super) fn is_idle(&self, feature: usize) -> bool {
        !self.is_identity(feature) && self.columns[feature].iter().all(|&value| value == 0.0)
    }

    /// Appends features, each with a value for every point.
    pub(super) fn extend(&mut self, columns: impl Iterator<Item = Vec<f64>>) {
        self.columns.extend(columns);
    }

    pub(super) fn column(&self, feature: usize) -> &[f64] {
        &self.columns[feature]
    }

    pub(super) fn select(&self, chosen: &[usize]) -> Self {
        Self {
            count: chosen.len(),
            own: self.own,
            columns: self.columns.iter().map(|own| chosen.iter().map(|&at| own[at]).collect()).collect(),
        }
    }
}
