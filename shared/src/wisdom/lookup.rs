//! The record that Kernel Launcher picks.

use std::collections::HashSet;

use serde::Serialize;
use strum::Display;

use super::{Listing, WisdomFile};
use crate::problem::ProblemSize;
use crate::space::{Config, Space};

/// The better match is the lesser.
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
        match self.problem_size.narrow().zip(size.narrow()) {
            // Kernel Launcher multiplies in 32 bits, so the products of huge sizes wrap.
            Some((own, other)) => {
                let volume = |axes: [u32; 3]| axes.into_iter().fold(1, u32::wrapping_mul);
                volume(own).abs_diff(volume(other)).into()
            }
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

    /// Like [`WisdomFile::lookup`], as if the file had only the usable records.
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
        let best = self
            .records()
            .filter(|record| is_usable(record))
            .min_by(|a, b| rank(a).cmp(&rank(b)).then(a.score.total_cmp(&b.score)))?;
        Some((rank(best).0, best))
    }

    /// The configurations of all records, each once, with those first whose size is nearest to this one.
    pub fn configs_by_distance(&self, size: ProblemSize, space: &Space) -> Vec<Config> {
        let mut records: Vec<_> = self.best().into_values().collect();
        records.sort_by_key(|record| record.distance(size));
        let mut seen = HashSet::new();
        let configs = records.into_iter().map(|record| self.in_order_of(space, record));
        configs.filter(|config| seen.insert(config.clone())).collect()
    }
}
