//! Two sets of wisdom: how they differ, and how one takes in the other.

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{Listing, WisdomFile};
use crate::problem::ProblemSize;
use crate::wire::change_percent;
use crate::{Invalid, Value, invalid};

#[derive(Debug, PartialEq, Serialize)]
pub struct Side {
    pub config: BTreeMap<String, Value>,
    /// Its value of the file's objective. None for a converted record.
    pub time_ms: Option<f64>,
    /// It says that its outputs were not checked.
    pub unverified: bool,
}

/// A record that is not the same in two sets.
#[derive(Debug, PartialEq, Serialize)]
pub struct Change {
    pub key: String,
    pub device: String,
    pub problem_size: ProblemSize,
    pub old: Option<Side>,
    pub new: Option<Side>,
}

impl Change {
    /// How much slower the new record is.
    pub fn percent(&self) -> Option<f64> {
        change_percent(self.old.as_ref()?.time_ms?, self.new.as_ref()?.time_ms?)
    }

    pub fn kind(&self) -> &'static str {
        match (&self.old, &self.new) {
            (None, _) => "added",
            (_, None) => "removed",
            (Some(old), Some(new)) if old.time_ms.is_some() && new.time_ms.is_none() => "converted",
            (Some(old), Some(new)) if old.config == new.config => "remeasured",
            _ => "changed",
        }
    }
}

pub fn diff<F: Borrow<WisdomFile>>(old: &[F], new: &[F]) -> Vec<Change> {
    let [mut old, mut new] = [old, new].map(|files| {
        let mut sides = BTreeMap::new();
        for file in files.iter().map(F::borrow) {
            for ((device, size), record) in file.best() {
                let config = file.parameters.iter().cloned().zip(record.config.0.iter().cloned()).collect();
                sides.insert(
                    (file.key.clone(), device.to_owned(), size),
                    Side { config, time_ms: record.measured_score(), unverified: record.is_unverified() },
                );
            }
        }
        sides
    });
    let places: BTreeSet<_> = old.keys().chain(new.keys()).cloned().collect();
    let change = |place| {
        let (old, new) = (old.remove(&place), new.remove(&place));
        let (key, device, problem_size) = place;
        (old != new).then_some(Change { key, device, problem_size, old, new })
    };
    places.into_iter().filter_map(change).collect()
}

impl WisdomFile {
    /// Takes in another file's records. Times from two sites cannot be compared, so for one device
    /// and size a measured record beats a simulated one, then the later date wins, then `other`.
    pub fn absorb(&mut self, other: &Self) -> Result<(), Invalid> {
        self.check_kind(&other.key, &other.objective)?;
        if !self.has_parameters(&other.parameters) {
            let (own, theirs) = (self.parameters.join(", "), other.parameters.join(", "));
            invalid!("the parameters [{own}] and [{theirs}] differ; retune the older side");
        }
        let stays = |own: &Listing, theirs: &Listing| match (own.date(), theirs.date()) {
            _ if own.simulated != theirs.simulated => theirs.simulated,
            // Kernel Launcher's records do not say whether they are verified, and go by their dates.
            _ if own.is_verified() && theirs.json["verified"] == false => true,
            (Some(own), Some(theirs)) => own > theirs,
            _ => false,
        };
        let own = self.best();
        let taken: Vec<_> = other
            .best()
            .into_values()
            .filter(|r| own.get(&r.slot()).is_none_or(|own| !stays(own, r)))
            .collect();
        self.take_records(other, taken);
        Ok(())
    }
}
