//! The record that Kernel Launcher picks.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::Serialize;
use strum::Display;

use super::{Listing, WisdomFile};
use crate::problem::ProblemSize;
use crate::space::{Config, Space};

/// How well a record fits a device and a size. A better match compares as less.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Display)]
#[serde(rename_all = "snake_case")]
pub enum Match {
    #[strum(serialize = "exact")]
    Exact,
    #[strum(serialize = "other size")]
    OtherSize,
    #[strum(serialize = "other device")]
    OtherDevice,
}

impl Listing {
    /// How far its size is from this one.
    pub fn distance(&self, size: ProblemSize) -> u64 {
        match narrow_volume(self.problem_size).zip(narrow_volume(size)) {
            Some((own, other)) => own.abs_diff(other).into(),
            None => {
                let volume = |size: ProblemSize| size.0.into_iter().fold(1, u64::saturating_mul);
                volume(self.problem_size).abs_diff(volume(size))
            }
        }
    }
}

impl WisdomFile {
    /// Without a record, the application uses its default.
    pub fn lookup(&self, device: &str, size: ProblemSize) -> Option<(Match, &Listing)> {
        self.lookup_among(device, size, |_| true)
    }

    /// Like [`WisdomFile::lookup`], as if the file had only the usable records. Their configurations alone must decide that.
    pub fn lookup_among(
        &self,
        device: &str,
        size: ProblemSize,
        is_usable: impl Fn(&Listing) -> bool,
    ) -> Option<(Match, &Listing)> {
        let rank = |record: &Listing| {
            let kind = match record.slot() {
                slot if slot == (device, size) => Match::Exact,
                (name, _) if name == device => Match::OtherSize,
                _ => Match::OtherDevice,
            };
            (kind, record.distance(size))
        };
        // Whether a record is usable takes the longest to tell, so that is asked of the best first.
        let mut open: Vec<_> = self.records().map(|record| (rank(record), record)).collect();
        loop {
            let best = (0..open.len()).min_by(|&a, &b| {
                open[a].0.cmp(&open[b].0).then(open[a].1.score.total_cmp(&open[b].1.score))
            })?;
            let ((kind, _), record) = open[best];
            if is_usable(record) {
                return Some((kind, record));
            }
            open.retain(|(_, other)| other.config != record.config);
        }
    }

    /// The configurations of all records, each once, with those first whose size is nearest to this one.
    pub fn configs_by_distance(&self, size: ProblemSize, space: &Space) -> Vec<Config> {
        let mut records: Vec<_> = self.best().into_values().collect();
        records.sort_by_key(|record| record.distance(size));
        let mut seen = HashSet::new();
        records.retain(|record| seen.insert(&record.config));
        records.into_iter().map(|record| self.in_order_of(space, record)).collect()
    }
}

/// For each product of a size's axes, the fastest record with its place in the file.
type ByVolume<'a> = BTreeMap<u32, (usize, &'a Listing)>;

/// Answers many look-ups in one file, each in logarithmic time.
pub struct Index<'a> {
    file: &'a WisdomFile,
    exact: BTreeMap<(&'a str, ProblemSize), &'a Listing>,
    /// The key `None` has the records of all devices. It is empty if some size has more than 32 bits.
    nearest: HashMap<Option<&'a str>, ByVolume<'a>>,
}

impl<'a> Index<'a> {
    pub fn new(file: &'a WisdomFile) -> Self {
        let mut nearest: HashMap<_, ByVolume<'_>> = HashMap::new();
        for (place, record) in file.records().enumerate() {
            let Some(volume) = narrow_volume(record.problem_size) else {
                nearest.clear();
                break;
            };
            for device in [Some(record.device.as_str()), None] {
                let known = nearest.entry(device).or_default().entry(volume).or_insert((place, record));
                if record.score < known.1.score {
                    *known = (place, record);
                }
            }
        }
        Self { file, exact: file.best(), nearest }
    }

    /// Gives what [`WisdomFile::lookup`] gives.
    pub fn lookup(&self, device: &'a str, size: ProblemSize) -> Option<(Match, &'a Listing)> {
        if let Some(record) = self.exact.get(&(device, size)) {
            return Some((Match::Exact, record));
        }
        let of_device = self.nearest.get(&Some(device)).map(|records| (Match::OtherSize, records));
        let indexed = of_device.or_else(|| Some((Match::OtherDevice, self.nearest.get(&None)?)));
        let Some(((kind, records), volume)) = indexed.zip(narrow_volume(size)) else {
            return self.file.lookup(device, size);
        };
        let neighbours =
            records.range(..volume).next_back().into_iter().chain(records.range(volume..).next());
        let (_, (_, record)) =
            neighbours.min_by(|(a, (first_place, first)), (b, (second_place, second))| {
                let by_distance = a.abs_diff(volume).cmp(&b.abs_diff(volume));
                by_distance.then(first.score.total_cmp(&second.score)).then(first_place.cmp(second_place))
            })?;
        Some((kind, record))
    }
}

/// Kernel Launcher multiplies in 32 bits, so the products of huge sizes wrap.
fn narrow_volume(size: ProblemSize) -> Option<u32> {
    size.narrow().map(|axes| axes.into_iter().fold(1, u32::wrapping_mul))
}
