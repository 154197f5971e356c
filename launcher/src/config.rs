//! Values, configurations, and how well one fits a launch.

use std::collections::BTreeMap;
use std::fmt;

use tunefleet_shared::space::{self, Space};
use tunefleet_shared::{Value as Shared, unknown};

use crate::{Error, Result};

/// An integer, a float, a bool or a string.
#[derive(Debug, Clone, PartialEq)]
pub struct Value(pub(crate) Shared);

impl Value {
    /// It as an integer, if it is a whole number or a bool.
    pub fn as_i64(&self) -> Option<i64> {
        self.0.to_int().ok()
    }

    /// It as a float, unless it is a string.
    pub fn as_f64(&self) -> Option<f64> {
        self.0.to_float().ok()
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

macro_rules! values {
    ($($($from:ty),+ => $convert:expr;)*) => {$($(
        impl From<$from> for Value {
            fn from(value: $from) -> Self {
                Self($convert(value))
            }
        }
    )+)*};
}

values! {
    bool => Shared::Bool;
    i64 => Shared::Int;
    f64 => Shared::Float;
    i8, u8, i16, u16, i32, u32 => |value| Shared::Int(i64::from(value));
    u64, isize, usize => |value| i64::try_from(value).map_or(Shared::Float(value as f64), Shared::Int);
    f32 => |value| Shared::Float(f64::from(value));
    &str, String => |value| Shared::Text(std::sync::Arc::from(value));
}

/// Values for a kernel's parameters, by name. Those that are left out take their defaults.
///
/// ```
/// let config = tunefleet_launcher::Config::default().with("block_size", 128).with("unroll", true);
/// assert_eq!(config.get("block_size").and_then(|value| value.as_i64()), Some(128));
/// assert_eq!(config.to_string(), "block_size=128,unroll=true");
/// ```
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Config(BTreeMap<String, Value>);

impl Config {
    /// Sets one parameter.
    #[must_use]
    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.0.insert(name.into(), value.into());
        self
    }

    /// The value of one parameter.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name)
    }

    pub(crate) fn named(names: &[String], values: &space::Config) -> Self {
        Self(names.iter().cloned().zip(values.0.iter().cloned().map(Value)).collect())
    }

    /// In the order of the space, and with its own values.
    pub(crate) fn within(&self, space: &Space) -> Result<space::Config> {
        let mut config = space.default_config();
        for (name, value) in &self.0 {
            let slot = space.parameters.iter().position(|own| own.name == *name);
            let slot = slot.ok_or_else(|| Error::invalid(unknown("parameter", name, space.names())))?;
            let parameter = &space.parameters[slot];
            let position = parameter
                .position(&value.0)
                .ok_or_else(|| Error::Invalid(format!("`{name}` cannot be {value}")))?;
            config.0[slot] = parameter.values[position].clone();
        }
        Ok(config)
    }
}

impl fmt::Display for Config {
    /// As `tunefleet run --config` takes it.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.0.iter().map(|(name, value)| format!("{name}={value}"))).join(","))
    }
}

/// Where a configuration came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Match {
    /// It was tuned for this device and size, or there is nothing to tune.
    Exact,
    /// It was tuned for this device, at other sizes. The selector has picked it, or else its size is the nearest.
    OtherSize,
    /// It was tuned for other devices, and is picked in the same way.
    OtherDevice,
    /// There is no usable wisdom.
    Default,
    /// The application chose it.
    Chosen,
}

/// What a launch runs.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Choice {
    /// It has every parameter.
    pub config: Config,
    /// How well it fits.
    pub quality: Match,
}
