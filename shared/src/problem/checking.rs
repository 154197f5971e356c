//! How outputs are compared: the user's choices, and the defaults.

use std::str::FromStr;

use super::{Check, Element, Problem};
use crate::{Invalid, invalid};

/// An element passes if `|found - expected| <= atol + rtol * |expected|`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Tolerance {
    pub atol: f64,
    pub rtol: f64,
}

impl Tolerance {
    /// The default `atol` is `rtol` times the typical size of the values that the kernel
    /// writes. A fixed one would pass anything where values are tiny.
    pub fn resolve(
        element: Element,
        atol: Option<f64>,
        rtol: Option<f64>,
        initial: &[u8],
        reference: &[u8],
    ) -> Self {
        let rtol = rtol.unwrap_or(element.default_rtol());
        Self { atol: atol.unwrap_or_else(|| rtol * typical_magnitude(element, initial, reference)), rtol }
    }
}

/// The median of the changed, finite, non-zero values, rounded down to a power of two.
/// Large arrays are sampled, and read whole only if the sample has too few such values.
fn typical_magnitude(element: Element, initial: &[u8], reference: &[u8]) -> f64 {
    const STRIDE: usize = 61;
    const ENOUGH: usize = 1000;
    let count_by_exponent = |stride: usize| {
        let mut counts = [0usize; 2048];
        let pairs = initial.chunks_exact(element.bytes()).zip(reference.chunks_exact(element.bytes()));
        let written = pairs.step_by(stride).filter(|(before, after)| before != after);
        for value in written.map_while(|(_, after)| element.float(after)).filter(|value| value.is_normal()) {
            counts[(value.abs().to_bits() >> 52) as usize] += 1;
        }
        (counts, counts.iter().sum::<usize>())
    };
    let sample = Some(count_by_exponent(STRIDE)).filter(|(_, total)| *total >= ENOUGH);
    let (counts, total) = sample.unwrap_or_else(|| count_by_exponent(1));
    let mut passed = 0;
    let median = counts.iter().position(|count| {
        passed += count;
        2 * passed >= total
    });
    f64::from_bits((median.unwrap_or(0) as u64) << 52)
}

/// The user's choice for one argument: `[KEY:]N` and then `,skip`, `,scratch` or `,atol=X,rtol=Y,type=T`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ArgumentRule {
    key: Option<String>,
    argument: usize,
    /// The array is not compared.
    skip: bool,
    /// It is no output either, so a winner is verified without it.
    scratch: bool,
    atol: Option<f64>,
    rtol: Option<f64>,
    element: Option<Element>,
}

impl FromStr for ArgumentRule {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        // A key is any text, so the argument's number is found from the right.
        let starts = text.rmatch_indices(':').map(|(at, _)| at + 1).chain([0]);
        let number = |start: usize| Some((start, text[start..].split(',').next()?.trim().parse().ok()?));
        let Some((start, argument)) = starts.filter_map(number).next() else {
            invalid!("it must start with the number of an argument, as in `2,skip` or `KEY:2,atol=1e-3`");
        };
        let key = start.checked_sub(1).map(|end| text[..end].to_owned());
        let mut rule = Self { key, argument, ..Self::default() };
        for setting in text[start..].split(',').skip(1).map(str::trim) {
            match setting.split_once('=') {
                None if setting == "skip" => rule.skip = true,
                None if setting == "scratch" => rule.scratch = true,
                Some(("atol", value)) => rule.atol = Some(Checking::parse_tolerance(value)?),
                Some(("rtol", value)) => rule.rtol = Some(Checking::parse_tolerance(value)?),
                Some(("type", name)) => rule.element = Some(name.parse()?),
                _ => invalid!("`{setting}` is not skip, scratch, atol=X, rtol=X or type=T"),
            }
        }
        if !text[start..].contains(',') {
            invalid!("say what to do with argument {argument}: skip, scratch, atol=X, rtol=X or type=T");
        }
        Ok(rule)
    }
}

impl ArgumentRule {
    /// The buffer that this rule is about, if it is about one of this problem.
    pub fn buffer(&self, problem: &Problem) -> Option<usize> {
        let applies = self.key.as_ref().is_none_or(|key| *key == problem.key);
        problem.launches.first()?.arguments.get(self.argument)?.buffer().filter(|_| applies)
    }

    pub fn target(&self) -> String {
        let of = self.key.as_ref().map(|key| format!(" of `{key}`")).unwrap_or_default();
        format!("argument {}{of}", self.argument)
    }
}

/// Everything a user can say about checking.
#[derive(Debug, Clone, Default)]
pub struct Checking {
    pub disabled: bool,
    pub atol: Option<f64>,
    pub rtol: Option<f64>,
    pub arguments: Vec<ArgumentRule>,
}

impl Checking {
    pub fn parse_tolerance(text: &str) -> Result<f64, Invalid> {
        let value = text.trim().parse().ok().filter(|value: &f64| value.is_finite() && *value >= 0.0);
        value.ok_or_else(|| Invalid(format!("a tolerance is a number of 0 or more, not `{text}`")))
    }

    /// Writes these choices into the problem, which makes them part of each trial's identity.
    pub fn apply(&self, problem: &mut Problem) -> Result<(), Invalid> {
        let targets: Vec<_> = self.arguments.iter().map(|rule| (rule.buffer(problem), rule)).collect();
        for (position, buffer) in problem.buffers.iter_mut().enumerate() {
            let rules = targets.iter().filter(|(target, _)| *target == Some(position)).map(|(_, rule)| rule);
            buffer.element = rules.clone().rev().find_map(|rule| rule.element).unwrap_or(buffer.element);
            if let Check::Close { atol, rtol, .. } = &mut buffer.check {
                // A relative tolerance is meant for floats. On an array of indices it would let a wrong one pass.
                *atol = self.atol.filter(|_| buffer.element != Element::Byte).or(*atol);
                *rtol = self.rtol.filter(|_| buffer.element.is_float()).or(*rtol);
            }
            for rule in rules.clone().filter(|rule| rule.atol.or(rule.rtol).is_some()) {
                if buffer.check == Check::Unchanged {
                    buffer.check = Check::Close { reference: buffer.initial.clone(), atol: None, rtol: None };
                }
                if let Check::Close { atol, rtol, .. } = &mut buffer.check {
                    (*atol, *rtol) = (rule.atol.or(*atol), rule.rtol.or(*rtol));
                }
            }
            let is_scratch = rules.clone().any(|rule| rule.scratch);
            if self.disabled || is_scratch || rules.clone().any(|rule| rule.skip) {
                // Without any comparison, there is no single output to name.
                buffer.lacks_reference =
                    (buffer.lacks_reference || buffer.reference().is_some()) && !is_scratch && !self.disabled;
                buffer.read_only &= buffer.reference().is_none();
                buffer.check = Check::Skip;
            }
        }
        if self.disabled {
            problem.reference = None;
            problem.checker = None;
            problem.checker_socket = None;
            problem.accuracy = None;
        }
        problem.validate()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn atol(initial: &[f32], reference: &[f32]) -> f64 {
        let bytes = |values: &[f32]| values.iter().flat_map(|v| v.to_le_bytes()).collect::<Vec<_>>();
        Tolerance::resolve(Element::F32, None, None, &bytes(initial), &bytes(reference)).atol
    }

    #[test]
    fn the_default_atol_follows_the_values_that_the_kernel_writes() {
        assert_eq!(atol(&[0.0; 3], &[3.0, -2.5, 1e30]), 2.0 * 1e-4);
        assert!(atol(&[0.0; 3], &[1e-20, 0.0, f32::NAN]) < 1e-24);
        assert_eq!(atol(&[f32::MAX; 3], &[f32::MAX, f32::MAX, 1.0]), 1e-4);
        assert_eq!(atol(&[1.0; 2], &[0.0; 2]), 0.0);
    }

    #[test]
    fn integers_are_exact_by_default() {
        let tolerance = Tolerance::resolve(Element::I32, None, None, &[0; 4], &[9; 4]);
        assert_eq!(tolerance, Tolerance { atol: 0.0, rtol: 0.0 });
    }

    #[test]
    fn a_rule_may_name_a_key_with_colons_and_commas() {
        let rule: ArgumentRule = "ns::f<a,2>:3,atol=0.5,type=half".parse().unwrap();
        assert_eq!((rule.key.as_deref(), rule.argument), (Some("ns::f<a,2>"), 3));
        assert_eq!((rule.atol, rule.element), (Some(0.5), Some(Element::F16)));
        for bad in ["skip", "2", "2,atol=-1", "2,type=quux", "2,what"] {
            assert!(bad.parse::<ArgumentRule>().is_err(), "{bad}");
        }
    }
}
