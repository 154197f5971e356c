//! A layered decision diagram that numbers the valid configurations without listing them.
//!
//! Each layer assigns one parameter. Partial assignments share a node when they agree on the
//! parameters that a later restriction still reads, so independent groups add to the size of
//! the diagram instead of multiplying it. Each restriction prunes at the layer that assigns
//! the last parameter it reads.

use rustc_hash::FxHashMap;

use super::restriction::Restriction;
use super::{Parameter, Point};
use crate::Value;

/// An edge that a restriction has cut.
const CUT: u32 = u32::MAX;

struct Layer {
    parameter: usize,
    width: usize,
    /// For each node, `width` nodes of the next layer.
    edges: Vec<u32>,
    /// For each node of the next layer, how many configurations lie below it.
    below: Vec<u128>,
}

pub(super) struct Diagram {
    layers: Vec<Layer>,
    pub paths: u128,
    /// Restrictions that would have made the diagram too large. Paths may break them.
    pub left_out: Vec<Restriction>,
}

impl Diagram {
    /// `budget` bounds the number of edges, and with it time and memory.
    pub(super) fn build(
        parameters: &[Parameter],
        mut open: Vec<Restriction>,
        fixed: &[(usize, u32)],
        mut budget: usize,
    ) -> Self {
        let mut values: Vec<Value> = parameters.iter().map(|p| p.default.clone()).collect();
        let possible = open.extract_if(.., |r| r.reads.is_empty()).all(|r| r.holds(&values));
        let mut assigned = vec![false; parameters.len()];
        // A node is the value positions of the `carried` parameters, as one mixed-radix number.
        let mut nodes: Vec<u128> = if possible { vec![0] } else { Vec::new() };
        let mut carried: Vec<usize> = Vec::new();
        let mut layers = Vec::new();
        let mut left_out = Vec::new();

        let order = assignment_order(parameters, &open);
        for (depth, &parameter) in order.iter().enumerate() {
            let width = parameters[parameter].values.len();
            budget = budget.saturating_sub(nodes.len() * width);
            assigned[parameter] = true;
            let due: Vec<_> = open.extract_if(.., |r| r.reads.iter().all(|&p| assigned[p])).collect();
            let next_width = order.get(depth + 1).map_or(1, |&next| parameters[next].values.len());
            let only =
                fixed.iter().find(|(slot, _)| *slot == parameter).map(|&(_, position)| position as usize);
            let step = Step { parameters, parameter, only, carried: &carried, nodes: &nodes, due: &due };
            let mut kept: Vec<usize> = carried.iter().copied().chain([parameter]).collect();
            let (edges, next) = loop {
                kept.retain(|p| open.iter().any(|r| r.reads.contains(p)));
                match step.expand(&kept, &mut values, (budget / next_width).max(1)) {
                    Some(expanded) => break expanded,
                    None => left_out.extend(open.extract_if(.., |r| r.reads.iter().any(|&p| assigned[p]))),
                }
            };
            layers.push(Layer { parameter, width, edges, below: Vec::new() });
            (nodes, carried) = (next, kept);
        }

        let mut below = vec![1; nodes.len()];
        for layer in layers.iter_mut().rev() {
            layer.below = below;
            below = layer
                .edges
                .chunks(layer.width)
                .map(|row| row.iter().map(|&e| layer.paths(e)).sum())
                .collect();
        }
        Self { layers, paths: below.first().copied().unwrap_or(0), left_out }
    }

    /// The path with this number, which must be below `self.paths`.
    pub(super) fn path(&self, mut number: u128) -> Point {
        let mut point = vec![0; self.layers.len()];
        let mut node = 0;
        for layer in &self.layers {
            for (position, &edge) in layer.edges[node * layer.width..][..layer.width].iter().enumerate() {
                if number < layer.paths(edge) {
                    point[layer.parameter] = position as u32;
                    node = edge as usize;
                    break;
                }
                number -= layer.paths(edge);
            }
        }
        Point(point.into())
    }
}

impl Layer {
    fn paths(&self, edge: u32) -> u128 {
        if edge == CUT { 0 } else { self.below[edge as usize] }
    }
}

/// The making of one layer.
struct Step<'a> {
    parameters: &'a [Parameter],
    parameter: usize,
    /// The one position that the parameter may take, if it is fixed.
    only: Option<usize>,
    carried: &'a [usize],
    nodes: &'a [u128],
    due: &'a [Restriction],
}

impl Step<'_> {
    /// The edges and the next layer's nodes, unless there are more than `max_nodes`.
    fn expand(
        &self,
        kept: &[usize],
        values: &mut [Value],
        max_nodes: usize,
    ) -> Option<(Vec<u32>, Vec<u128>)> {
        let radix = |parameter: usize| self.parameters[parameter].values.len() as u128;
        let mut positions = vec![0; self.parameters.len()];
        let mut numbers: FxHashMap<u128, u32> = FxHashMap::default();
        let (mut edges, mut next) = (Vec::new(), Vec::new());
        for &node in self.nodes {
            let mut rest = node;
            for &parameter in self.carried.iter().rev() {
                positions[parameter] = rest % radix(parameter);
                values[parameter] = self.parameters[parameter].values[positions[parameter] as usize].clone();
                rest /= radix(parameter);
            }
            for (position, value) in self.parameters[self.parameter].values.iter().enumerate() {
                positions[self.parameter] = position as u128;
                values[self.parameter] = value.clone();
                if self.only.is_some_and(|only| only != position)
                    || !self.due.iter().all(|restriction| restriction.holds(values))
                {
                    edges.push(CUT);
                    continue;
                }
                let target = kept.iter().fold(0, |number, &p| number * radix(p) + positions[p]);
                edges.push(*numbers.entry(target).or_insert_with(|| {
                    next.push(target);
                    next.len() as u32 - 1
                }));
            }
            if next.len() > max_nodes {
                return None;
            }
        }
        Some((edges, next))
    }
}

/// Completes the cheapest restriction first, so that each prunes as early as it can.
/// Restrictions that are under way go before untouched ones, which keeps groups together.
fn assignment_order(parameters: &[Parameter], restrictions: &[Restriction]) -> Vec<usize> {
    let mut order = Vec::new();
    let mut placed = vec![false; parameters.len()];
    loop {
        let cost = |restriction: &&Restriction| {
            let missing = restriction.reads.iter().filter(|&&p| !placed[p]);
            let combinations: u128 = missing.map(|&p| parameters[p].values.len() as u128).product();
            (restriction.reads.iter().all(|&p| !placed[p]), combinations)
        };
        let unfinished = restrictions.iter().filter(|r| r.reads.iter().any(|&p| !placed[p]));
        let Some(cheapest) = unfinished.min_by_key(cost) else { break };
        order.extend(cheapest.reads.iter().filter(|&&p| !std::mem::replace(&mut placed[p], true)));
    }
    order.extend((0..parameters.len()).filter(|&p| !placed[p]));
    order
}
