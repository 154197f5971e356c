//! Moves single records from one wisdom file to another, for promotions and rollbacks.

use serde_json::json;

use super::line::Line;
use super::{Listing, WisdomFile};
use crate::problem::ProblemSize;

impl WisdomFile {
    /// The record that Kernel Launcher uses for exactly this device and size.
    pub fn exact(&self, (device, size): (&str, ProblemSize)) -> Option<&Listing> {
        let here = self.records().filter(|record| record.slot() == (device, size));
        here.min_by(|a, b| a.score.total_cmp(&b.score))
    }

    /// Whether records can move between the two files.
    pub fn is_like(&self, other: &Self) -> bool {
        self.key == other.key && self.objective == other.objective && self.has_parameters(&other.parameters)
    }

    /// Whether it has this record of a like file.
    pub fn has_record(&self, other: &Self, record: &Listing) -> bool {
        let line = self.in_own_order(other, record);
        self.records().any(|own| own.json == line)
    }

    /// Puts a record of a like file in the place of its own records for that device and size.
    pub fn take_record(&mut self, other: &Self, record: &Listing) {
        if !self.has_record(other, record) {
            let line = Line::new(self.in_own_order(other, record).to_string(), &self.objective);
            let place = self.remove(record.slot());
            self.lines.insert(place, line);
        }
    }

    pub fn retain_records(&mut self, wanted: impl Fn(&Listing) -> bool) {
        self.lines.retain(|line| line.record.as_ref().is_none_or(&wanted));
    }

    fn in_own_order(&self, other: &Self, record: &Listing) -> serde_json::Value {
        let mut line = record.json.clone();
        line["config"] = json!(Vec::from_iter(self.parameters.iter().map(|name| other.value(record, name))));
        line
    }
}
