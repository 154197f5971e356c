//! How far an output is from its reference, as one number.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

use super::{Buffer, Element, Tolerance};

/// One element may be off by this many times the limit on the error. Rounding spreads errors far less than that,
/// whereas a wrong index spoils a few elements wholly and hardly moves a mean over millions.
const ELEMENT_SLACK: f64 = 16.0;
/// However high the limit, an element that was never written must fail.
const MAX_ELEMENT_RTOL: f64 = 0.25;
/// A relative error is taken against at least this, as in Kernel Tuner, so that it exists where the reference is 0.
const SMALLEST_DIVISOR: f64 = 1e-8;
/// Sums are taken over stretches of this many elements, side by side and in a fixed order.
const STRETCH: usize = 1 << 16;

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, Display, EnumString, VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ErrorMeasure {
    /// The Euclidean norm of the differences, over that of the reference.
    #[default]
    RelativeNorm,
    /// The root of the mean of the squared differences.
    Rmse,
    MeanAbsolute,
    MaxAbsolute,
    MeanRelative,
    MaxRelative,
}

/// A problem that has this records the error of each trial.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Accuracy {
    pub measure: ErrorMeasure,
    /// A configuration with a greater error has a wrong output.
    pub limit: Option<f64>,
}

impl Accuracy {
    /// The least tolerance of single elements that leaves room for the limit.
    pub(super) fn element_tolerance(self) -> Tolerance {
        let slack = ELEMENT_SLACK * self.limit.unwrap_or(0.0);
        match self.measure {
            ErrorMeasure::Rmse | ErrorMeasure::MeanAbsolute | ErrorMeasure::MaxAbsolute => {
                Tolerance { atol: slack, rtol: 0.0 }
            }
            ErrorMeasure::RelativeNorm | ErrorMeasure::MeanRelative | ErrorMeasure::MaxRelative => {
                Tolerance { atol: 0.0, rtol: slack.min(MAX_ELEMENT_RTOL) }
            }
        }
    }
}

/// What an array should hold, before it is rounded to the type that the kernel writes.
pub struct ExactReference {
    pub element: Element,
    pub bytes: Vec<u8>,
}

#[derive(Clone, Copy, Default)]
struct Sums {
    /// The sum or the greatest of the measure's terms.
    terms: f64,
    squared_reference: f64,
}

impl ErrorMeasure {
    /// The error of `found`, within the buffer's range. It is infinite where only one of the two is finite.
    pub fn of(self, buffer: &Buffer, found: &[u8], reference: &ExactReference) -> f64 {
        let range = buffer.range.clone().unwrap_or(0..buffer.elements());
        let indices = range.start as usize..range.end as usize;
        let number = |element: Element, bytes: &[u8], at: usize| {
            element.to_double(&bytes[at * element.bytes()..][..element.bytes()])
        };
        let of_element = |at: usize| {
            self.of_pair(number(buffer.element, found, at), number(reference.element, &reference.bytes, at))
        };
        let of_stretch = |start: usize| {
            (start..indices.end.min(start + STRETCH))
                .map(of_element)
                .fold(Sums::default(), |a, b| self.combine(a, b))
        };
        let stretches: Vec<Sums> = indices.clone().into_par_iter().step_by(STRETCH).map(of_stretch).collect();
        let Sums { terms, squared_reference } =
            stretches.into_iter().fold(Sums::default(), |a, b| self.combine(a, b));
        let count = indices.len().max(1) as f64;
        match self {
            Self::RelativeNorm => terms.sqrt() / squared_reference.sqrt().max(f64::MIN_POSITIVE),
            Self::Rmse => (terms / count).sqrt(),
            Self::MeanAbsolute | Self::MeanRelative => terms / count,
            Self::MaxAbsolute | Self::MaxRelative => terms,
        }
    }

    fn of_pair(self, found: f64, expected: f64) -> Sums {
        if !found.is_finite() || !expected.is_finite() {
            let is_same = found == expected || (found.is_nan() && expected.is_nan());
            return Sums { terms: if is_same { 0.0 } else { f64::INFINITY }, squared_reference: 0.0 };
        }
        let difference = (found - expected).abs();
        let terms = match self {
            Self::RelativeNorm | Self::Rmse => difference * difference,
            Self::MeanAbsolute | Self::MaxAbsolute => difference,
            Self::MeanRelative | Self::MaxRelative => difference / expected.abs().max(SMALLEST_DIVISOR),
        };
        Sums { terms, squared_reference: expected * expected }
    }

    fn combine(self, a: Sums, b: Sums) -> Sums {
        let terms = match self {
            Self::MaxAbsolute | Self::MaxRelative => a.terms.max(b.terms),
            _ => a.terms + b.terms,
        };
        Sums { terms, squared_reference: a.squared_reference + b.squared_reference }
    }
}

#[cfg(test)]
mod tests {
    use super::ErrorMeasure::*;
    use super::*;
    use crate::problem::{Contents, Fill};

    fn error(measure: ErrorMeasure, found: [f32; 3], expected: [f64; 3]) -> f64 {
        let initial = Contents::Made { bytes: 12, element: Element::F32, fill: Fill::Reference };
        let buffer = Buffer { element: Element::F32, initial, ..Buffer::default() };
        let reference =
            ExactReference { element: Element::F64, bytes: expected.map(f64::to_le_bytes).concat() };
        measure.of(&buffer, &found.map(f32::to_le_bytes).concat(), &reference)
    }

    #[test]
    fn each_measure_follows_its_formula() {
        let measures = [RelativeNorm, Rmse, MeanAbsolute, MaxAbsolute, MeanRelative, MaxRelative];
        let found = measures.map(|measure| error(measure, [9.0, 4.0, f32::NAN], [6.0, 8.0, f64::NAN]));
        assert_eq!(found, [0.5, (25.0f64 / 3.0).sqrt(), 7.0 / 3.0, 4.0, 1.0 / 3.0, 0.5]);
    }

    #[test]
    fn an_overflow_is_an_infinite_error() {
        assert_eq!(error(RelativeNorm, [f32::INFINITY, 0.0, 0.0], [1e300, 0.0, 0.0]), f64::INFINITY);
        assert_eq!(error(RelativeNorm, [0.0; 3], [0.0; 3]), 0.0);
    }
}
