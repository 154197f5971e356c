//! Moves single records from one wisdom file to another, for promotions and rollbacks.

use std::collections::BTreeMap;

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

    /// Like [`WisdomFile::take_record`] for each, in one pass. They must be of different devices or sizes.
    pub(super) fn take_records(&mut self, other: &Self, records: Vec<&Listing>) {
        let slot_of = |record: &Listing| (record.device.clone(), record.problem_size);
        let new_line =
            |record: &Listing| Line::new(self.in_own_order(other, record).to_string(), &self.objective);
        let mut new_lines: BTreeMap<_, _> =
            records.into_iter().map(|record| (slot_of(record), Some(new_line(record)))).collect();
        for own in self.records() {
            if new_lines
                .get(&slot_of(own))
                .is_some_and(|new| new.iter().any(|line| line.record.as_ref() == Some(own)))
            {
                new_lines.remove(&slot_of(own));
            }
        }
        // The first line of a replaced record gets the new one, and any further lines go.
        let replace = |line: Line| {
            let slot = line.record.as_ref().map(slot_of);
            slot.and_then(|slot| new_lines.get_mut(&slot)).map_or(Some(line), Option::take)
        };
        self.lines = std::mem::take(&mut self.lines).into_iter().filter_map(replace).collect();
        self.lines.extend(new_lines.into_values().flatten());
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
