//! Chooses which problem sizes to tune. Sizes count as near if the logarithms of their axes are.

use crate::problem::ProblemSize;

/// A choice is judged on at most this many of the candidates, which keeps its time linear in their number.
const MAX_JUDGES: usize = 512;
/// New sizes are looked for between pairs of at most this many tuned ones. All pairs would take cubic time.
const MAX_PAIRED_SIZES: usize = 96;

/// The base-2 logarithms of a size's axes.
pub type LogSize = [f64; 3];

pub fn logarithms(size: ProblemSize) -> LogSize {
    size.0.map(|extent| (extent.max(1) as f64).log2())
}

pub fn squared_distance(first: LogSize, second: LogSize) -> f64 {
    first.iter().zip(second).map(|(own, other)| (own - other).powi(2)).sum()
}

/// The positions of up to `count` candidates, ascending, such that every other one has a chosen one near it.
pub fn representatives(candidates: &[ProblemSize], count: usize) -> Vec<usize> {
    let mut open: Vec<usize> = (0..candidates.len()).collect();
    if count >= candidates.len() {
        return open;
    }
    let points: Vec<_> = candidates.iter().copied().map(logarithms).collect();
    let judges: Vec<_> = points.iter().copied().step_by(points.len().div_ceil(MAX_JUDGES)).collect();
    let mut nearest = vec![f64::INFINITY; judges.len()];
    let mut chosen = Vec::new();
    while chosen.len() < count {
        let nearest_with = |candidate: usize| {
            let point = points[candidate];
            judges
                .iter()
                .zip(&nearest)
                .map(move |(&judge, before)| squared_distance(judge, point).min(*before))
        };
        let totals = open.iter().map(|&candidate| nearest_with(candidate).sum::<f64>());
        let Some((best, _)) = totals.enumerate().min_by(|a, b| a.1.total_cmp(&b.1)) else { break };
        let candidate = open.remove(best);
        nearest = nearest_with(candidate).collect();
        chosen.push(candidate);
    }
    chosen.sort_unstable();
    chosen
}

/// The values that one axis of a size can take: `low`, and every `step` from there up to `high`.
#[derive(Debug, Clone, Copy)]
pub struct AxisRange {
    pub low: u64,
    pub high: u64,
    pub step: u64,
}

impl AxisRange {
    /// The value that lies this share of the way from its lowest to its highest, on a logarithmic scale.
    fn at(self, share: f64) -> u64 {
        let exact = self.low as f64 * (self.high as f64 / self.low as f64).powf(share);
        let steps = ((exact - self.low as f64) / self.step as f64).round() as u64;
        self.low + steps.min((self.high - self.low) / self.step) * self.step
    }
}

/// Up to `count` different sizes that are spread evenly over these ranges.
pub fn spread_over(ranges: [AxisRange; 3], count: usize) -> Vec<ProblemSize> {
    /// The powers of the root of x^4 = x + 1. Their multiples fill a cube more evenly than random numbers do.
    const STRIDES: [f64; 3] = [0.819_172_513_396_164, 0.671_043_606_703_789, 0.549_700_477_901_970];
    let size = |number: usize| {
        ProblemSize([0, 1, 2].map(|axis| ranges[axis].at((0.5 + number as f64 * STRIDES[axis]).fract())))
    };
    let mut sizes: Vec<_> = (0..count).map(size).collect();
    sizes.sort_unstable();
    sizes.dedup();
    sizes
}

/// Up to `count` sizes within the range of the tuned ones, each as far as can be from those and from each other.
pub fn farthest_from(tuned: &[ProblemSize], count: usize) -> Vec<ProblemSize> {
    // A kernel may need its sizes to be multiples of something.
    let step_of = |axis: usize| {
        tuned.iter().map(|size| size.0[axis].max(1)).reduce(greatest_common_divisor).unwrap_or(1)
    };
    let steps = [0, 1, 2].map(step_of);
    // An application's sizes seldom fill their whole box, so the candidates lie halfway between two tuned ones.
    let halfway = |(first, second): (&ProblemSize, &ProblemSize)| {
        ProblemSize([0, 1, 2].map(|axis| {
            let middle = (first.0[axis] as f64 * second.0[axis] as f64).sqrt();
            ((middle / steps[axis] as f64).round() as u64).max(1) * steps[axis]
        }))
    };
    let ends =
        Vec::from_iter(representatives(tuned, MAX_PAIRED_SIZES).into_iter().map(|position| tuned[position]));
    let pairs =
        ends.iter().enumerate().flat_map(|(at, first)| ends[..at].iter().map(move |second| (first, second)));
    let known: Vec<_> = tuned.iter().copied().map(logarithms).collect();
    // Each candidate has its squared distance from the nearest size that is tuned or chosen.
    let with_gap = |size: ProblemSize| {
        let point = logarithms(size);
        (size, known.iter().map(|&other| squared_distance(other, point)).fold(f64::INFINITY, f64::min))
    };
    let mut candidates: Vec<_> = pairs.map(halfway).map(with_gap).collect();
    let mut farthest = Vec::new();
    while farthest.len() < count {
        let untuned = candidates.iter().filter(|(_, gap)| *gap > 0.0);
        let Some(&(chosen, _)) = untuned.max_by(|a, b| a.1.total_cmp(&b.1)) else { break };
        farthest.push(chosen);
        for (size, gap) in &mut candidates {
            *gap = gap.min(squared_distance(logarithms(*size), logarithms(chosen)));
        }
    }
    farthest
}

fn greatest_common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}
