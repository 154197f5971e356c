//! `block`: every block size with the other parameters at their defaults, then the other
//! parameters with the best block size.

use tunefleet_shared::space::{Domain, Point, Shuffle};

use super::{Knowledge, Step, Strategy};

pub(super) struct Block {
    slice: Slice,
    /// The parameters of the second phase, until it starts.
    others: Option<Vec<usize>>,
    seed: u64,
}

impl Block {
    pub(super) fn new(domain: &Domain, block_parameters: &[usize], seed: u64) -> Self {
        let parameters = domain.parameters();
        let default = domain.start().unwrap_or_else(|| Point(vec![0; parameters.len()].into()));
        let (block, others) = (0..parameters.len()).partition(|position| block_parameters.contains(position));
        Self { slice: Slice::new(domain, default, block, seed), others: Some(others), seed }
    }
}

impl Strategy for Block {
    fn step(&mut self, knowledge: &Knowledge) -> Step {
        if let Some(point) = self.slice.next(&knowledge.domain) {
            return if knowledge.domain.contains(&point) { Step::Try(point) } else { Step::Miss };
        }
        if self.others.is_some() && !knowledge.pending.is_empty() {
            return Step::Wait;
        }
        let Some(others) = self.others.take() else { return Step::Done };
        let in_first_phase = |point: &Point| others.iter().all(|&p| point.0[p] == self.slice.base.0[p]);
        let timed = knowledge.results.iter().filter_map(|(point, time)| Some((point, (*time)?)));
        let best = timed.filter(|(point, _)| in_first_phase(point)).min_by(|a, b| a.1.total_cmp(&b.1));
        let base = best.map_or(&self.slice.base, |(point, _)| point).clone();
        self.slice = Slice::new(&knowledge.domain, base, others, self.seed);
        Step::Miss
    }
}

/// The points that differ from `base` only in the `free` parameters, shuffled.
struct Slice {
    base: Point,
    free: Vec<usize>,
    shuffle: Shuffle,
    steps: std::ops::Range<u128>,
}

impl Slice {
    fn new(domain: &Domain, base: Point, free: Vec<usize>, seed: u64) -> Self {
        let length = free.iter().map(|&p| domain.parameters()[p].values.len() as u128).product();
        Self { base, free, shuffle: Shuffle::new(length, seed), steps: 0..length }
    }

    fn next(&mut self, domain: &Domain) -> Option<Point> {
        let mut number = self.shuffle.at(self.steps.next()?);
        let mut point = self.base.clone();
        for &parameter in &self.free {
            let radix = domain.parameters()[parameter].values.len() as u128;
            point.0[parameter] = (number % radix) as u32;
            number /= radix;
        }
        Some(point)
    }
}
