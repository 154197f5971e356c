//! Arrays whose element type is tuned.
//!
//! Such an array is declared in a type that holds all its options. Its contents and its reference are made in that
//! type, and are rounded for each configuration.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{Buffer, Check, Contents, Element, Fill, Problem, Tolerance};
use crate::Invalid;
use crate::expr::{Expr, Scope};
use crate::space::Config;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TunedElement {
    /// A position in `options`.
    pub index: Expr,
    pub options: Vec<Element>,
}

/// The element type of each of a problem's arrays in one configuration. It is empty if none is tuned.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Precision(Vec<Element>);

impl Problem {
    pub fn has_tuned_precision(&self) -> bool {
        self.buffers.iter().any(|buffer| buffer.tuned.is_some())
    }

    pub fn precision(&self, scope: Scope<'_>, config: &Config) -> Result<Precision, Invalid> {
        if !self.has_tuned_precision() {
            return Ok(Precision::default());
        }
        let element = |buffer: &Buffer| match &buffer.tuned {
            Some(TunedElement { index, options }) => index.choose(options, scope, &config.0).copied(),
            None => Ok(buffer.element),
        };
        self.buffers.iter().map(element).collect::<Result<_, _>>().map(Precision)
    }

    /// The arrays as a kernel gets them. Of the contents of those that change their type, only the length is left.
    pub fn buffers_in(&self, precision: &Precision) -> Cow<'_, [Buffer]> {
        if precision.0.is_empty() {
            return Cow::Borrowed(&self.buffers);
        }
        self.buffers.iter().zip(&precision.0).map(|(buffer, &element)| buffer.with_element(element)).collect()
    }

    /// The tolerance of one of [`Problem::buffers_in`], given its contents. What the user has left open follows the
    /// coarsest of the tuned types, since an exact output cannot come from rounded inputs.
    pub fn tolerance(
        &self,
        buffer: &Buffer,
        precision: &Precision,
        initial: &[u8],
        reference: &[u8],
    ) -> Tolerance {
        let (atol, rtol) = match buffer.check {
            Check::Close { atol, rtol, .. } => (atol, rtol),
            Check::Skip | Check::Unchanged => (None, None),
        };
        if !buffer.element.is_float() {
            return Tolerance::resolve(buffer.element, atol, rtol, initial, reference);
        }
        let tuned = self.buffers.iter().zip(&precision.0).filter(|(declared, _)| declared.tuned.is_some());
        let coarsest =
            tuned.map(|(_, element)| element.default_rtol()).fold(buffer.element.default_rtol(), f64::max);
        let allowed = self.accuracy.unwrap_or_default().element_tolerance();
        let rtol = rtol.unwrap_or(coarsest.max(allowed.rtol));
        let resolved = Tolerance::resolve(buffer.element, atol, Some(rtol), initial, reference);
        Tolerance { atol: atol.unwrap_or(resolved.atol.max(allowed.atol)), rtol }
    }
}

impl Buffer {
    fn with_element(&self, element: Element) -> Self {
        let mut buffer = Self { element, tuned: None, ..self.clone() };
        if element != self.element {
            buffer.initial = Contents::Made {
                bytes: self.elements() * element.bytes() as u64,
                element,
                fill: Fill::Reference,
            };
            if let Check::Close { reference, .. } = &mut buffer.check {
                *reference = buffer.initial.clone();
            }
        }
        buffer
    }
}
