//! Compares an array with what it should hold, on the host.

use super::{Buffer, Element, Method, Tolerance};

/// Stretches of this many bytes are first compared bit for bit, which is far quicker.
const STRETCH: usize = 4096;

impl Buffer {
    /// What is wrong with `found`, if anything. Without a tolerance, the bits must be equal.
    pub fn compare(&self, found: &[u8], expected: &[u8], tolerance: Option<Tolerance>) -> Option<String> {
        let (element, width) = (self.element, self.element.bytes());
        let range = self.range.clone().unwrap_or(0..self.elements());
        let span = range.start as usize * width..range.end as usize * width;
        let stretches = found[span.clone()].chunks(STRETCH).zip(expected[span].chunks(STRETCH)).enumerate();
        let mut unequal =
            stretches.filter(|(_, (found, expected))| found != expected).flat_map(|(number, pair)| {
                let elements = pair.0.chunks_exact(width).zip(pair.1.chunks_exact(width));
                (range.start as usize + number * STRETCH / width..).zip(elements).filter(|(_, (a, b))| a != b)
            });
        if let (Method::Sum, Some(Tolerance { atol, .. })) = (self.method, tolerance) {
            let sum: f64 = unequal.map(|(_, (found, expected))| difference(element, found, expected).0).sum();
            return (sum > atol)
                .then(|| format!("{}: the differences add up to {sum:.3e}, over {atol:.1e}", self.name));
        }
        let (index, (found, expected)) = unequal.find(|(_, (found, expected))| {
            let (difference, size) = difference(element, found, expected);
            tolerance.is_none_or(|Tolerance { atol, rtol }| difference > atol + rtol * size)
        })?;
        Some(self.mismatch(index, found, expected, tolerance))
    }

    /// Why matching `expected` would prove nothing of a kernel that starts from `initial`, if that is so.
    pub fn weakness(&self, initial: &[u8], expected: &[u8], tolerance: Tolerance) -> Option<&'static str> {
        let range = self.range.clone().unwrap_or(0..self.elements());
        let width = self.element.bytes();
        let mut compared =
            expected[range.start as usize * width..range.end as usize * width].chunks_exact(width);
        if range.is_empty() {
            None
        } else if compared.all(|bytes| self.element.float(bytes).is_some_and(f64::is_nan)) {
            Some("its reference is all NaN")
        } else if self.compare(initial, expected, Some(tolerance)).is_none() {
            Some("a kernel that never writes it would pass")
        } else {
            None
        }
    }

    /// Says that one element, given as bytes, is wrong.
    pub fn mismatch(
        &self,
        index: usize,
        found: &[u8],
        expected: &[u8],
        tolerance: Option<Tolerance>,
    ) -> String {
        let show = |bytes| self.element.show(Element::U64.integer(bytes) as u64);
        let rule = match tolerance {
            None => "it must stay unchanged".to_owned(),
            Some(_) if self.element == Element::Byte => {
                "compared as bytes; --arg N,type=T sets a type".to_owned()
            }
            Some(Tolerance { atol, rtol }) => format!("atol {atol:.1e}, rtol {rtol:.1e}"),
        };
        format!("{}, index {index}: expected {}, found {} ({rule})", self.name, show(expected), show(found))
    }
}

/// The distance between two elements whose bits differ, and the size of the expected one.
/// NaN is close only to NaN, and an infinity to nothing.
fn difference(element: Element, found: &[u8], expected: &[u8]) -> (f64, f64) {
    match element.float(found).zip(element.float(expected)) {
        Some((found, expected)) if found.is_finite() && expected.is_finite() => {
            ((found - expected).abs(), expected.abs())
        }
        Some((found, expected)) if found.is_nan() && expected.is_nan() => (0.0, 0.0),
        Some(_) => (f64::INFINITY, 0.0),
        None => {
            let (found, expected) = (element.integer(found), element.integer(expected));
            (found.abs_diff(expected) as f64, expected.abs() as f64)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::problem::{Contents, Fill};

    fn compare(change: impl Fn(&mut Buffer), found: [f32; 3], atol: f64) -> Option<String> {
        let initial = Contents::Made { bytes: 12, element: Element::F32, fill: Fill::Reference };
        let mut buffer = Buffer { name: "out".into(), element: Element::F32, initial, ..Buffer::default() };
        change(&mut buffer);
        let bytes = |values: [f32; 3]| values.map(f32::to_le_bytes).concat();
        buffer.compare(&bytes(found), &bytes([1.0, 2.0, f32::NAN]), Some(Tolerance { atol, rtol: 0.0 }))
    }

    #[test]
    fn elements_ranges_and_sums_are_compared() {
        let near = [1.25, 2.25, -f32::NAN];
        assert_eq!(compare(|_| (), near, 0.3), None);
        assert!(
            compare(|_| (), [1.0, f32::NAN, f32::NAN], 9.0)
                .unwrap()
                .contains("index 1: expected 2.0, found NaN")
        );
        assert!(compare(|b| b.method = Method::Sum, near, 0.3).unwrap().contains("add up to 5.000e-1"));
        assert!(compare(|b| b.method = Method::Sum, [1.0, 2.0, 3.0], 9.0).is_some());
        assert_eq!(compare(|b| b.range = Some(1..2), [7.0, 2.0, 7.0], 0.0), None);
        assert!(compare(|b| b.range = Some(1..3), [7.0, 2.0, 7.0], 0.0).unwrap().contains("index 2"));
    }
}
