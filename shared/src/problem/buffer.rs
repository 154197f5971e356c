//! Arrays that kernels read and write, and what they must hold afterwards.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Contents, Element, TunedElement};
use crate::{Invalid, invalid, is_default};

/// The largest array, unpacked.
pub(crate) const MAX_BUFFER_BYTES: u64 = 256 << 30;

/// What an array must hold after the launches.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Check {
    #[default]
    Skip,
    /// Its initial contents, bit for bit.
    Unchanged,
    /// Tolerances that are left out take the element type's default.
    Close { reference: Contents, atol: Option<f64>, rtol: Option<f64> },
}

/// How an array is compared with its reference.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// Each element is within the tolerance.
    #[default]
    Elements,
    /// The differences add up to no more than `atol`.
    Sum,
    /// The problem's checker decides.
    Checker,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Buffer {
    /// How messages name it.
    pub name: String,
    /// The type of its initial contents and of its reference.
    pub element: Element,
    /// Present if the kernel gets it in another type, which depends on the configuration.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tuned: Option<TunedElement>,
    /// The kernel takes it as a pointer to const.
    pub read_only: bool,
    pub initial: Contents,
    pub check: Check,
    /// It is an output, and yet is compared with nothing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lacks_reference: bool,
    /// Nobody has said whether it is an output. If the reference leaves it as it was, it is an input.
    #[serde(default, skip_serializing_if = "is_default")]
    pub may_be_input: bool,
    /// It is no output, in a problem where any other array may be one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_scratch: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub method: Method,
    /// The elements that are compared, if not all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub range: Option<Range<u64>>,
    /// It is in page-locked host memory, which kernels reach over the bus.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_host: bool,
    /// The extents that it is saved with, if it has several.
    #[serde(default, skip_serializing_if = "is_default")]
    pub shape: Vec<u64>,
}

impl Buffer {
    pub fn reference(&self) -> Option<&Contents> {
        match &self.check {
            Check::Close { reference, .. } => Some(reference),
            Check::Skip | Check::Unchanged => None,
        }
    }

    pub fn elements(&self) -> u64 {
        self.initial.bytes() / self.element.bytes() as u64
    }

    /// Whether a correct launch may change it, so that the next needs it restored.
    pub fn is_written(&self) -> bool {
        match self.check {
            Check::Skip => !self.read_only,
            Check::Unchanged => false,
            Check::Close { .. } => true,
        }
    }

    pub(crate) fn validate(&self) -> Result<(), Invalid> {
        let bytes = self.initial.bytes();
        if bytes > MAX_BUFFER_BYTES {
            invalid!("larger than the limit of {} GiB", MAX_BUFFER_BYTES >> 30);
        }
        if !bytes.is_multiple_of(self.element.bytes() as u64) {
            invalid!("{bytes} bytes are not a whole number of {} elements", self.element);
        }
        if self.range.as_ref().is_some_and(|range| range.is_empty() || range.end > self.elements()) {
            invalid!("its range must lie within its {} elements, and hold at least one", self.elements());
        }
        match self.reference() {
            Some(reference) if reference.bytes() != bytes => {
                invalid!("it has {bytes} bytes, but its reference has {}", reference.bytes())
            }
            _ => Ok(()),
        }
    }
}
