//! The size of a problem, by which wisdom finds a record.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Invalid, invalid};

/// No axis is over 2^63 - 1, which is the greatest integer of an expression.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "Vec<u64>")]
pub struct ProblemSize(pub [u64; 3]);

impl ProblemSize {
    /// Its axes as Kernel Launcher holds them, unless one has more than 32 bits.
    pub fn narrow(self) -> Option<[u32; 3]> {
        let [x, y, z] = self.0.map(|extent| u32::try_from(extent).ok());
        Some([x?, y?, z?])
    }
}

impl Default for ProblemSize {
    fn default() -> Self {
        Self([1; 3])
    }
}

impl TryFrom<Vec<u64>> for ProblemSize {
    type Error = Invalid;

    /// Axes that are left out have size 1.
    fn try_from(axes: Vec<u64>) -> Result<Self, Invalid> {
        if axes.iter().skip(3).any(|&extent| extent != 1) {
            invalid!("a problem size has at most three axes");
        }
        if axes.iter().any(|&extent| i64::try_from(extent).is_err()) {
            invalid!("an axis of a problem size is at most 2**63 - 1");
        }
        Ok(Self(std::array::from_fn(|axis| axes.get(axis).copied().unwrap_or(1))))
    }
}

impl std::str::FromStr for ProblemSize {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let axes: Result<Vec<u64>, _> = text.split(['x', 'X', ',']).map(|axis| axis.trim().parse()).collect();
        axes.map_err(|_| Invalid("a size is written as 1000 or 512x512".into()))?.try_into()
    }
}

impl fmt::Display for ProblemSize {
    /// As in the name of a capture: `2048x2048`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            [x, 1, 1] => write!(f, "{x}"),
            [x, y, 1] => write!(f, "{x}x{y}"),
            [x, y, z] => write!(f, "{x}x{y}x{z}"),
        }
    }
}
