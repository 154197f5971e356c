//! Selectors: small rules beside a wisdom file that pick a configuration for a size or a device that was never tuned.

mod conditions;
pub mod export;
pub mod sizes;
#[cfg(test)]
mod tests;
mod tree;

use std::path::Path;

use serde::{Deserialize, Serialize};

pub use self::conditions::conditions_on_size;
pub use self::tree::{Feature, Tree};
use crate::device::Attributes;
use crate::expr::{Expr, Scope};
use crate::problem::ProblemSize;
use crate::space::Config;
use crate::text::{self, MIB};
use crate::wisdom::{Match, WisdomFile, sanitize};
use crate::{Digest, FileError, Invalid, invalid};

/// The version of the stored form of a selector.
pub const FORMAT: u32 = 1;
const MAX_SELECTOR_BYTES: u64 = 64 * MIB;

pub fn file_name(key: &str) -> String {
    format!("{}.selector", sanitize(key))
}

/// The name of the selector that belongs to a wisdom file of this name.
pub fn name_beside(wisdom_name: &str) -> String {
    format!("{}.selector", wisdom_name.trim_end_matches(".wisdom"))
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SelectorFile {
    pub format: u32,
    pub key: String,
    pub parameters: Vec<String>,
    /// Covers the sources that were measured.
    pub sources: Digest,
    pub rules: Vec<Rule>,
}

/// Picks among a few configurations for one device, by size.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    /// None for any device that has no records.
    pub device: Option<String>,
    pub simulated: bool,
    /// How many sizes it was fitted to.
    pub tuned_sizes: usize,
    /// None where there were too few sizes or devices to leave some out.
    pub expected: Option<Expectation>,
    /// The sizes that are farthest from all that were tuned, within their range.
    pub worth_tuning: Vec<ProblemSize>,
    pub choices: Vec<Choice>,
    pub tree: Tree,
}

/// The share of the best speed that a rule reached where it had not been fitted.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Expectation {
    pub mean: f64,
    pub fifth_percentile: f64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    pub config: Config,
    /// It may be picked only at sizes where all of these hold. They read nothing but the size.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Expr>,
}

impl Choice {
    pub fn is_valid_at(&self, size: ProblemSize) -> bool {
        let scope = Scope { parameters: &[], size, device: &Attributes(Default::default()) };
        self.conditions
            .iter()
            .all(|condition| condition.evaluate(scope, &[]).is_ok_and(|value| value.is_true()))
    }
}

impl Rule {
    /// The configurations that are valid at this size, the most promising first.
    pub fn ranking(&self, size: ProblemSize) -> impl Iterator<Item = &Config> {
        let choices = self.tree.leaf(size).iter().filter_map(|&position| self.choices.get(position));
        choices.filter(move |choice| choice.is_valid_at(size)).map(|choice| &choice.config)
    }
}

impl SelectorFile {
    pub fn parse(text: &str) -> Result<Self, Invalid> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        let unreadable =
            |error| Invalid(format!("not a selector ({error}); delete it, and tune or pull again"));
        let Version { format } = serde_json::from_str(text).map_err(unreadable)?;
        if format != FORMAT {
            invalid!("the selector has format {format}; upgrade tunefleet to read it");
        }
        let file: Self = serde_json::from_str(text).map_err(unreadable)?;
        let is_sound = |rule: &Rule| {
            rule.choices.iter().all(|choice| choice.config.0.len() == file.parameters.len())
                && rule.tree.leaves().into_iter().flatten().all(|&position| position < rule.choices.len())
        };
        if !file.rules.iter().all(is_sound) {
            invalid!(
                "a rule of the selector does not fit its configurations; delete it, and tune or pull again"
            );
        }
        Ok(file)
    }

    /// The selector of a key in a folder of wisdom, if there is one.
    pub fn read(folder: &Path, key: &str) -> Result<Option<Self>, FileError> {
        let path = folder.join(file_name(key));
        let read = || Self::parse(&text::read_file(&path, MAX_SELECTOR_BYTES)?);
        path.exists().then(read).transpose().map_err(|cause| FileError::new(&path, cause))
    }

    pub fn encode(&self) -> String {
        serde_json::to_string_pretty(self).expect("a selector has text keys") + "\n"
    }

    /// Whether it was made for this file, and not for another key or for other parameters.
    pub fn fits(&self, wisdom: &WisdomFile) -> bool {
        self.key == wisdom.key && wisdom.has_parameters(&self.parameters)
    }

    /// One of its configurations with the values in the order of these parameters. None if they are not its own.
    pub fn in_order_of(&self, parameters: &[String], config: &Config) -> Option<Config> {
        let value =
            |name: &String| config.0.get(self.parameters.iter().position(|own| own == name)?).cloned();
        let values = parameters.iter().map(value).collect::<Option<_>>();
        values.filter(|_| parameters.len() == self.parameters.len()).map(Config)
    }

    /// The rule that applies, given the kind of record that Kernel Launcher would pick. An exact record always wins,
    /// and a device's own records beat a rule for other devices.
    pub fn rule_for(&self, device: &str, record: Match) -> Option<&Rule> {
        let wanted = match record {
            Match::Exact => return None,
            Match::OtherSize => Some(device),
            Match::OtherDevice => None,
        };
        self.rules.iter().find(|rule| rule.device.as_deref() == wanted)
    }

    /// What to run in place of Kernel Launcher's record, in the order of the selector's parameters. None if that record
    /// is exact, or the selector has nothing valid to offer.
    pub fn select(&self, device: &str, size: ProblemSize, record: Match) -> Option<&Config> {
        self.rule_for(device, record)?.ranking(size).next()
    }
}
