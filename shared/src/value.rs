//! The values of parameters and expressions.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Invalid, invalid};

/// `==` tells `1`, `1.0` and `true` apart, as a macro would. [`Value::equals`] does not.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected a number, a bool or a string")]
pub enum Value {
    Bool(bool),
    Int(i64),
    Float(f64),
    #[schema(value_type = String)]
    Text(Arc<str>),
}

impl Value {
    pub fn is_true(&self) -> bool {
        match self {
            Self::Bool(value) => *value,
            Self::Int(value) => *value != 0,
            Self::Float(value) => *value != 0.0,
            Self::Text(value) => !value.is_empty(),
        }
    }

    /// A float converts only if it is a whole number.
    pub fn to_int(&self) -> Result<i64, Invalid> {
        const RANGE: std::ops::Range<f64> = i64::MIN as f64..i64::MAX as f64;
        match *self {
            Self::Bool(value) => Ok(value.into()),
            Self::Int(value) => Ok(value),
            Self::Float(value) if value.fract() == 0.0 && RANGE.contains(&value) => Ok(value as i64),
            _ => invalid!("`{self}` is not an integer"),
        }
    }

    pub fn to_float(&self) -> Result<f64, Invalid> {
        match *self {
            Self::Float(value) => Ok(value),
            Self::Text(_) => invalid!("`{self}` is not a number"),
            _ => Ok(self.to_int()? as f64),
        }
    }

    /// Kernel Launcher's equality: numbers and bools compare by value.
    pub fn equals(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Text(_), _) | (_, Self::Text(_)) | (Self::Float(_), Self::Float(_)) => self == other,
            _ => matches!((self.to_int(), other.to_int()), (Ok(a), Ok(b)) if a == b),
        }
    }

    /// The text that the compiler sees in a macro or a flag.
    pub fn to_source(&self) -> String {
        match self {
            Self::Float(value) => format!("{value:.6}"),
            _ => self.to_string(),
        }
    }

    /// Reads a value as a person or a spreadsheet writes it.
    pub fn parse(text: &str) -> Self {
        if let Ok(value) = text.parse() {
            Self::Int(value)
        } else if let Some(value) = text.parse().ok().filter(|value: &f64| value.is_finite()) {
            Self::Float(value)
        } else if let Ok(value) = text.to_ascii_lowercase().parse() {
            Self::Bool(value)
        } else {
            Self::Text(text.into())
        }
    }
}

/// No stored value is NaN.
impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Bool(value) => value.hash(state),
            Self::Int(value) => value.hash(state),
            // Adding zero makes the two zeros, which are equal, the same bits.
            Self::Float(value) => (value + 0.0).to_bits().hash(state),
            Self::Text(value) => value.hash(state),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => write!(f, "{value}"),
            Self::Int(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{value:?}"),
            Self::Text(value) => f.write_str(value),
        }
    }
}

impl From<i64> for Value {
    fn from(value: i64) -> Self {
        Self::Int(value)
    }
}

impl From<&str> for Value {
    fn from(value: &str) -> Self {
        Self::Text(value.into())
    }
}
