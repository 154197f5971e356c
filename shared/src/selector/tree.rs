//! A decision tree over problem sizes.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::problem::ProblemSize;
use crate::{Invalid, invalid};

const AXES: [char; 3] = ['x', 'y', 'z'];

/// A product or quotient of a size's axes, as the exponent of each: -1, 0 or 1. It is written like `x*y/z`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Feature(pub [i8; 3]);

impl Feature {
    /// All that use only these axes, the simplest first. Of a feature and its inverse there is one.
    pub fn all_of(axes: [bool; 3]) -> Vec<Self> {
        let exponents = |axis: usize| if axes[axis] { &[1, 0, -1][..] } else { &[0] }.iter().copied();
        let pairs = exponents(0).flat_map(|x| exponents(1).map(move |y| (x, y)));
        let mut all: Vec<_> = pairs.flat_map(|(x, y)| exponents(2).map(move |z| Self([x, y, z]))).collect();
        all.retain(|feature| feature.0.iter().find(|&&exponent| exponent != 0) == Some(&1));
        all.sort_by_key(|feature| feature.0.iter().filter(|&&exponent| exponent != 0).count());
        all
    }

    /// It is computed from the left, as its text would be in C, so that an exported header agrees to the last bit.
    pub fn of(self, size: ProblemSize) -> f64 {
        self.0.into_iter().zip(size.0).fold(1.0, |value, (exponent, extent)| match exponent {
            0 => value,
            1.. => value * extent as f64,
            _ => value / extent as f64,
        })
    }
}

impl fmt::Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let used = self.0.into_iter().zip(AXES).filter(|(exponent, _)| *exponent != 0);
        let text: String =
            used.flat_map(|(exponent, axis)| [if exponent > 0 { '*' } else { '/' }, axis]).collect();
        f.write_str(text.trim_start_matches('*'))
    }
}

impl From<Feature> for String {
    fn from(feature: Feature) -> Self {
        feature.to_string()
    }
}

impl TryFrom<String> for Feature {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        match Self::all_of([true; 3]).into_iter().find(|feature| feature.to_string() == text) {
            Some(feature) => Ok(feature),
            None => invalid!("`{text:.40}` is no product or quotient of x, y and z, in that order"),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tree {
    /// Positions among the rule's choices, the most promising first.
    Prefer(Vec<usize>),
    Split {
        feature: Feature,
        at_most: f64,
        then: Box<Tree>,
        otherwise: Box<Tree>,
    },
}

impl Tree {
    pub fn leaf(&self, size: ProblemSize) -> &[usize] {
        match self {
            Self::Prefer(ranking) => ranking,
            Self::Split { feature, at_most, then, .. } if feature.of(size) <= *at_most => then.leaf(size),
            Self::Split { otherwise, .. } => otherwise.leaf(size),
        }
    }

    pub fn leaves(&self) -> Vec<&[usize]> {
        match self {
            Self::Prefer(ranking) => vec![ranking],
            Self::Split { then, otherwise, .. } => [then.leaves(), otherwise.leaves()].concat(),
        }
    }

    /// The tree as indented lines of `if` and `else`. `describe` gives the text of a choice.
    pub fn lines(&self, describe: &impl Fn(usize) -> String) -> Vec<String> {
        let indented = |tree: &Self| tree.lines(describe).into_iter().map(|line| format!("  {line}"));
        match self {
            Self::Prefer(ranking) => ranking.iter().take(1).map(|&position| describe(position)).collect(),
            Self::Split { feature, at_most, then, otherwise } => {
                let condition = [format!("if {feature} <= {at_most}")];
                condition
                    .into_iter()
                    .chain(indented(then))
                    .chain(["else".into()])
                    .chain(indented(otherwise))
                    .collect()
            }
        }
    }
}
