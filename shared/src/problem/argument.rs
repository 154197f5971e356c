//! What a kernel is called with.

use serde::{Deserialize, Serialize};

use super::Element;
use crate::Invalid;
use crate::expr::{Expr, Scope};
use crate::space::Config;

pub(crate) const MAX_ARGUMENTS: usize = 1024;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Argument {
    Scalar {
        type_name: String,
        bytes: Vec<u8>,
    },
    /// `buffer` is a position in the problem's buffers.
    Array {
        type_name: String,
        buffer: usize,
    },
    /// A number, or a vector of them, that may depend on the configuration.
    Computed {
        element: Element,
        components: Vec<Expr>,
    },
    /// OpenCL's local memory.
    Local {
        bytes: Expr,
    },
    /// The reference of a buffer, for a checker.
    Expected {
        buffer: usize,
    },
}

/// An argument for one configuration.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Passed {
    Bytes(Vec<u8>),
    Buffer(usize),
    Local(usize),
    Expected(usize),
}

impl Argument {
    pub fn pass(&self, scope: Scope<'_>, config: &Config) -> Result<Passed, Invalid> {
        Ok(match self {
            Self::Scalar { bytes, .. } => Passed::Bytes(bytes.clone()),
            Self::Array { buffer, .. } => Passed::Buffer(*buffer),
            Self::Expected { buffer } => Passed::Expected(*buffer),
            Self::Local { bytes } => {
                let bytes = bytes.evaluate(scope, &config.0)?.to_int()?;
                Passed::Local(
                    bytes.try_into().map_err(|_| Invalid(format!("{bytes} bytes of local memory")))?,
                )
            }
            Self::Computed { element, components } => {
                let mut bytes = vec![0; element.bytes() * components.len()];
                for (component, into) in components.iter().zip(bytes.chunks_exact_mut(element.bytes())) {
                    element.store(&component.evaluate(scope, &config.0)?, into)?;
                }
                Passed::Bytes(bytes)
            }
        })
    }

    pub fn buffer(&self) -> Option<usize> {
        match self {
            Self::Array { buffer, .. } | Self::Expected { buffer } => Some(*buffer),
            _ => None,
        }
    }

    pub(super) fn expressions(&self) -> &[Expr] {
        match self {
            Self::Computed { components, .. } => components,
            Self::Local { bytes } => std::slice::from_ref(bytes),
            _ => &[],
        }
    }
}
