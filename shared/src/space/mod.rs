//! Configuration spaces: parameters with their values, and restrictions.

mod diagram;
mod domain;
mod restriction;
mod shuffle;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub(crate) use self::domain::Limit;
pub use self::domain::{Count, Domain, Point};
pub use self::shuffle::Shuffle;
use crate::expr::Expr;
use crate::{Invalid, Value, invalid, is_default, unknown};

const MAX_PARAMETERS: usize = 256;
const MAX_VALUES: usize = 100_000;
const MAX_RESTRICTIONS: usize = 4096;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Parameter {
    pub name: String,
    pub values: Vec<Value>,
    /// How promising the author thought each value, as a weight.
    pub priors: Vec<f64>,
    pub default: Value,
}

impl Parameter {
    /// A parameter with equal priors.
    pub fn new(name: &str, values: Vec<Value>, default: Value) -> Self {
        Self { name: name.to_owned(), priors: vec![1.0; values.len()], values, default }
    }

    /// Only a name, for expressions to be bound to.
    pub(crate) fn named(name: &str) -> Self {
        Self::new(name, Vec::new(), Value::Int(0))
    }

    /// Where `value` is in the list: itself or, failing that, an equal number.
    pub fn position(&self, value: &Value) -> Option<usize> {
        let exact = self.values.iter().position(|own| own == value);
        exact.or_else(|| self.values.iter().position(|own| own.equals(value)))
    }

    /// Like [`Parameter::position`], for a value that a person wrote.
    pub fn position_of_text(&self, text: &str) -> Option<usize> {
        self.position(&text.into()).or_else(|| self.position(&Value::parse(text)))
    }

    /// Where `value` is in the list, which gains it if need be.
    pub(crate) fn admit(&mut self, value: &Value) -> usize {
        self.position(value).unwrap_or_else(|| {
            self.values.push(value.clone());
            self.priors.push(1.0);
            self.values.len() - 1
        })
    }

    /// Keeps the first of each value that is listed more than once.
    pub(crate) fn drop_repeats(&mut self) {
        if self.priors.len() == self.values.len() {
            let mut seen = HashSet::new();
            let pairs = self.values.drain(..).zip(self.priors.drain(..));
            (self.values, self.priors) = pairs.filter(|(value, _)| seen.insert(value.clone())).unzip();
        }
    }

    pub(crate) fn validate(&self) -> Result<(), Invalid> {
        if self.values.is_empty() || self.values.len() > MAX_VALUES {
            invalid!("it has {} values, and needs 1 to {MAX_VALUES}", self.values.len());
        }
        if self.priors.len() != self.values.len() || self.priors.iter().any(|prior| *prior < 0.0) {
            invalid!("it needs one prior, not below 0, for each value");
        }
        if self.position(&self.default).is_none() {
            invalid!("its default, {}, is not among its values", self.default);
        }
        Ok(())
    }
}

/// One value for each parameter, in the order of the space.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub struct Config(pub Vec<Value>);

impl Config {
    /// `name=value,name=value`, as `tunefleet run --config` takes it.
    pub fn describe(&self, names: &[String]) -> String {
        let pairs = names.iter().zip(&self.0).map(|(name, value)| format!("{name}={value}"));
        pairs.collect::<Vec<_>>().join(",")
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Space {
    pub parameters: Vec<Parameter>,
    pub restrictions: Vec<Expr>,
    /// If present, only these points are valid: the space of a recording.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub listed: Option<Vec<Point>>,
    /// Independent sets of parameters, by position, which are tuned one after another. If there are any, each
    /// parameter is in one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub groups: Vec<Vec<usize>>,
    /// The parameters that a search leaves at their defaults.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pinned: Vec<usize>,
}

impl Space {
    pub fn names(&self) -> Vec<String> {
        self.parameters.iter().map(|parameter| parameter.name.clone()).collect()
    }

    pub fn default_config(&self) -> Config {
        Config(self.parameters.iter().map(|parameter| parameter.default.clone()).collect())
    }

    /// Whether format 1 can hold it.
    pub(crate) fn is_plain(&self) -> bool {
        let mut calls = false;
        self.restrictions
            .iter()
            .for_each(|expr| expr.walk(&mut |node| calls |= matches!(node, Expr::Call(..))));
        !calls && self.groups.is_empty() && self.pinned.is_empty()
    }

    /// The default configuration, changed by `name=value,name=value`.
    pub fn parse_config(&self, text: &str) -> Result<Config, Invalid> {
        let mut config = self.default_config();
        self.parse_settings(text)?.into_iter().for_each(|(slot, value)| config.0[slot] = value);
        Ok(config)
    }

    /// Keeps the parameters in `name=value,name=value` at those values.
    pub fn pin(&mut self, text: &str) -> Result<(), Invalid> {
        for (slot, value) in self.parse_settings(text)? {
            self.parameters[slot].default = value;
            self.pinned.push(slot);
        }
        Ok(())
    }

    fn parse_settings(&self, text: &str) -> Result<Vec<(usize, Value)>, Invalid> {
        // A comma starts a new setting only before `name=`: values such as `Pair<int,int>` hold commas too.
        let mut settings: Vec<(&str, String)> = Vec::new();
        for piece in text.split(',').filter(|piece| !piece.trim().is_empty()) {
            match (piece.split_once('='), settings.last_mut()) {
                (Some((name, value)), _) if !name.starts_with('-') => {
                    settings.push((name.trim(), value.into()))
                }
                (_, Some((_, value))) => *value = format!("{value},{piece}"),
                _ => invalid!("`{piece}` is not NAME=VALUE"),
            }
        }
        let mut found = Vec::new();
        for (name, text) in settings {
            let Some(slot) = self.parameters.iter().position(|p| p.name == name) else {
                return Err(unknown("parameter", name, self.names()));
            };
            let parameter = &self.parameters[slot];
            let Some(position) = parameter.position_of_text(text.trim()) else {
                let values: Vec<_> = parameter.values.iter().take(50).map(Value::to_string).collect();
                invalid!("`{name}` cannot be `{text}`; its values are {}", values.join(", "));
            };
            found.push((slot, parameter.values[position].clone()));
        }
        Ok(found)
    }

    pub(crate) fn validate(&self) -> Result<(), Invalid> {
        if self.parameters.len() > MAX_PARAMETERS || self.restrictions.len() > MAX_RESTRICTIONS {
            invalid!("a space may have {MAX_PARAMETERS} parameters and {MAX_RESTRICTIONS} restrictions");
        }
        let mut names = HashSet::new();
        let mut combinations: u128 = 1;
        for parameter in &self.parameters {
            parameter.validate().map_err(|e| e.within(format_args!("parameter `{}`", parameter.name)))?;
            if !names.insert(&parameter.name) {
                invalid!("parameter `{}` is declared twice", parameter.name);
            }
            combinations = combinations.saturating_mul(parameter.values.len() as u128);
        }
        if combinations > 10u128.pow(36) {
            invalid!("the space has more than 10^36 combinations");
        }
        let mut grouped = self.groups.concat();
        grouped.sort_unstable();
        let is_partition = grouped.is_empty() || grouped.into_iter().eq(0..self.parameters.len());
        if !is_partition || self.pinned.iter().any(|&slot| slot >= self.parameters.len()) {
            invalid!("the groups or pins do not fit the parameters");
        }
        let fits = |point: &Point| {
            point.0.len() == self.parameters.len()
                && point.0.iter().zip(&self.parameters).all(|(&at, p)| (at as usize) < p.values.len())
        };
        if !self.listed.iter().flatten().all(fits) {
            invalid!("a listed configuration does not fit the parameters");
        }
        Ok(())
    }
}
