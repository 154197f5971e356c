//! One wisdom file in memory. Lines that a merge does not concern keep their bytes.

use std::collections::{BTreeMap, HashSet};
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use super::line::{Line, Listing};
use super::{Match, Record};
use crate::problem::ProblemSize;
use crate::space::{Config, Parameter, Space};
use crate::{Invalid, Value, invalid};

const VERSION: &str = "1.0";

#[derive(Deserialize)]
struct Header {
    version: String,
    objective: String,
    key: String,
    tunable_parameters: Vec<String>,
}

/// What a merge did.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Merge {
    /// With remarks on other records that the user should hear.
    Written(Vec<String>),
    /// The file has this winner already, for the same problem and toolchain.
    Unchanged,
    /// The record in its place rests on more: it is measured and the new one simulated, or it is verified and
    /// the new one is not.
    #[serde(rename = "kept_measured")]
    KeptStronger,
    /// Why the file was left as it is.
    Refused(String),
}

#[derive(Clone)]
pub struct WisdomFile {
    pub key: String,
    pub objective: String,
    pub parameters: Vec<String>,
    pub(super) header: String,
    pub(super) lines: Vec<Line>,
}

fn trimmed_lines(text: &str) -> impl Iterator<Item = &str> {
    text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty())
}

impl WisdomFile {
    /// Reads a file of any key and objective.
    pub fn open(text: &str) -> Result<Self, Invalid> {
        let mut lines: Vec<_> = trimmed_lines(text).collect();
        let header =
            lines.iter().position(|line| !line.starts_with('#')).map_or("", |at| lines.remove(at)).to_owned();
        let Header { version, objective, key, tunable_parameters } =
            serde_json::from_str(&header).map_err(|error| {
                Invalid(format!(
                    "its first line is not a wisdom header ({error}); repair the file or move it away"
                ))
            })?;
        if version != VERSION {
            invalid!("it has version {version}, and only {VERSION} is known");
        }
        let mut seen = HashSet::new();
        if let Some(name) = tunable_parameters.iter().find(|name| !seen.insert(*name)) {
            invalid!("its header lists the parameter `{name}` twice; repair the file or move it away");
        }
        let lines = lines.into_iter().map(|line| Line::new(line.to_owned(), &objective)).collect();
        Ok(Self { key, objective, parameters: tunable_parameters, header, lines })
    }

    /// Reads the file that winners of this key go into. Text without a header or a record is a new file.
    pub fn parse(text: &str, key: &str, space: &Space) -> Result<Self, Invalid> {
        Self::parse_for(text, key, space, "time")
    }

    /// Like [`WisdomFile::parse`], for winners under any objective.
    pub fn parse_for(text: &str, key: &str, space: &Space, objective: &str) -> Result<Self, Invalid> {
        if trimmed_lines(text).all(|line| line.starts_with('#')) {
            let header = json!({"version": VERSION, "objective": objective, "key": key, "tunable_parameters": space.names()});
            return Self::open(&format!("{header}\n{text}"));
        }
        let file = Self::open(text)?;
        file.check_kind(key, objective).map(|()| file)
    }

    /// Whether records of this key and objective belong in it.
    pub fn check_kind(&self, key: &str, objective: &str) -> Result<(), Invalid> {
        if self.key != key {
            invalid!("it holds the key `{}`, and `{key}` needs the same file name; rename one key", self.key);
        }
        if self.objective != objective {
            invalid!(
                "its objective is `{}`, not `{objective}`; use another key, folder or channel, or remove the key's \
                 records (`tunefleet wisdom remove` on a coordinator)",
                self.objective
            );
        }
        Ok(())
    }

    /// Says how many lines are neither a record nor a comment, if any. Kernel Launcher skips them too.
    pub fn damage(&self) -> Option<String> {
        let count =
            self.lines.iter().filter(|line| !line.text.starts_with('#')).count() - self.records().count();
        (count > 0).then(|| {
            format!(
                "the wisdom of `{}` has {count} lines that are no valid record, and count for nothing",
                self.key
            )
        })
    }

    /// In the file's order.
    pub fn records(&self) -> impl Iterator<Item = &Listing> {
        self.lines.iter().flat_map(|line| &line.record).filter(|record| self.fits(record))
    }

    /// For each device and size, the record that Kernel Launcher uses there.
    pub fn best(&self) -> BTreeMap<(&str, ProblemSize), &Listing> {
        let mut best = BTreeMap::new();
        for record in self.records() {
            let known = best.entry(record.slot()).or_insert(record);
            if record.score < known.score {
                *known = record;
            }
        }
        best
    }

    /// Whether it has a record there that was tuned with its present parameters, and is at least as real as a new
    /// one would be.
    pub fn covers(&self, device: &str, size: ProblemSize, simulated: bool) -> bool {
        self.records()
            .any(|old| old.slot() == (device, size) && !old.is_converted() && (simulated || !old.simulated))
    }

    /// Puts `record` in the place of all records of its device and size.
    pub fn merge(&mut self, space: &Space, record: &Record) -> Merge {
        let is_real_here =
            |old: &Listing| old.slot() == (record.device_name.as_str(), record.size) && !old.simulated;
        if record.simulated && self.records().any(is_real_here) {
            return Merge::KeptStronger;
        }
        let is_verified_here = |old: &Listing| is_real_here(old) && old.is_verified();
        if !record.verified && !record.is_forced && self.records().any(is_verified_here) {
            return Merge::KeptStronger;
        }
        if let Some(unseen) = self.unseen_rival(space, record) {
            return Merge::Refused(format!(
                "another run has meanwhile written {} for this device and size; tune again to compare the two",
                unseen.describe(&space.names())
            ));
        }
        let (names, slot) = (space.names(), (record.device_name.as_str(), record.size));
        let reshaped = !self.has_parameters(&names);
        if reshaped && record.simulated && self.records().any(|other| !other.simulated) {
            let reason =
                "it has measured records with other parameters, which a simulated one may not change";
            return Merge::Refused(reason.into());
        }
        let mut old = self.records().filter(|old| old.slot() == slot);
        if let (Some(old), None, false) = (old.next(), old.next(), reshaped)
            && self.in_order_of(space, old) == record.config
            && record.has_origin_of(&old.json)
            && !old.is_converted()
            && record.verified == old.is_verified()
        {
            return Merge::Unchanged;
        }
        drop(old);
        let place = self.remove(slot);
        let mut remarks: Vec<_> = reshaped.then(|| self.reshape(space)).into_iter().collect();
        let value = |name: &String| record.config.0.get(names.iter().position(|own| own == name)?).cloned();
        let config = Config(self.parameters.iter().filter_map(value).collect());
        self.lines.insert(place, Line::new(record.to_json(&config).to_string(), &self.objective));

        let outside = |other: &&Listing| {
            let is_unlisted = |parameter: &Parameter| {
                self.value(other, &parameter.name).is_some_and(|value| parameter.position(value).is_none())
            };
            space.parameters.iter().any(is_unlisted)
        };
        remarks.extend(self.records().filter(outside).map(|other| {
            format!(
                "the record of {} at {} has a value that the kernel no longer lists; retune it",
                other.device, other.problem_size
            )
        }));
        Merge::Written(remarks)
    }

    /// The configuration that `record` would replace, if the winner was never compared with it.
    fn unseen_rival(&self, space: &Space, record: &Record) -> Option<Config> {
        let compared = record.compared_with.as_ref()?;
        let (kind, rival) = self.lookup(&record.device_name, record.size)?;
        let config = self.in_order_of(space, rival);
        let is_same = |other: &Config| other.0.iter().zip(&config.0).all(|(a, b)| a.equals(b));
        let is_unseen = !is_same(&record.config) && !compared.iter().any(is_same);
        (kind == Match::Exact && is_unseen && rival.simulated == record.simulated).then_some(config)
    }

    /// Orders the records by device and size, so that equal content gives equal bytes.
    pub fn sort(&mut self) {
        self.lines
            .sort_by(|a, b| a.record.as_ref().map(Listing::slot).cmp(&b.record.as_ref().map(Listing::slot)));
    }

    /// Removes the records of a device and size, and returns where the first was.
    pub(super) fn remove(&mut self, slot: (&str, ProblemSize)) -> usize {
        let place = self.lines.iter().position(|line| line.is_at(slot)).unwrap_or(self.lines.len());
        self.lines.retain(|line| !line.is_at(slot));
        place
    }

    /// In any order.
    pub fn has_parameters(&self, names: &[String]) -> bool {
        self.parameters.len() == names.len() && names.iter().all(|name| self.parameters.contains(name))
    }

    pub(super) fn fits(&self, record: &Listing) -> bool {
        record.config.0.len() == self.parameters.len()
    }

    pub(super) fn value<'a>(&self, record: &'a Listing, name: &str) -> Option<&'a Value> {
        record.config.0.get(self.parameters.iter().position(|own| own == name)?)
    }
}

impl fmt::Display for WisdomFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.header)?;
        self.lines.iter().try_for_each(|line| writeln!(f, "{}", line.text))
    }
}
