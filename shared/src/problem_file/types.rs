//! The types of arguments.

use std::sync::LazyLock;

use regex::Regex;

use crate::problem::{Element, Language};
use crate::{Invalid, invalid, unknown};

const COMMON: [&str; 12] = [
    "float", "double", "half", "int", "unsigned", "long", "float2", "float4", "float32", "float64", "int32",
    "int64",
];

/// A number, or a vector of them.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Type {
    pub element: Element,
    pub components: u64,
    /// With padding: OpenCL stores three components as four.
    pub stride: u64,
}

impl Type {
    /// Takes C's names, NumPy's, vectors such as `float4`, and `f32` or `f32x16`.
    pub(super) fn parse(name: &str, language: Language) -> Result<Self, Invalid> {
        static NUMPY: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"^(?:(i)nt|(u)int|(f)loat)(8|16|32|64)$").expect("a valid pattern"));
        static VECTOR: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"^(?:(\w+\d)x|([a-z_]+))(2|3|4|8|16)$").expect("a valid pattern"));
        let lower = name.trim().to_ascii_lowercase();
        let numpy = NUMPY.captures(&lower).map(|_| NUMPY.replace(&lower, "$1$2$3$4").into_owned());
        let scalar = numpy.as_ref().unwrap_or(&lower).parse::<Element>().ok();
        let vector = VECTOR.captures(&lower).and_then(|found| {
            Some((
                found.get(1).or(found.get(2))?.as_str().parse::<Element>().ok()?,
                found[3].parse::<u64>().ok()?,
            ))
        });
        let (element, components) = match (scalar, vector) {
            (Some(scalar), Some((element, count))) if numpy.is_some() && language == Language::Opencl => {
                invalid!(
                    "`{name}` is one type to NumPy and another to OpenCL; write {scalar} or {element}x{count}"
                )
            }
            (Some(scalar), _) if numpy.is_some() => (scalar, 1),
            (_, Some(vector)) => vector,
            (Some(scalar), None) if !lower.contains(['<', '*', '[']) => (scalar, 1),
            _ => return Err(unknown("type", name, COMMON)),
        };
        let stride = if components == 3 && language == Language::Opencl { 4 } else { components };
        Ok(Self { element, components, stride })
    }

    pub(super) fn bytes(self) -> u64 {
        self.stride * self.element.bytes() as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_of_c_numpy_and_opencl_are_read() {
        let read = |name, language| {
            Type::parse(name, language).map(|found| format!("{} {}", found.element, found.stride)).ok()
        };
        for (name, cuda, opencl) in [
            ("Float", Some("f32 1"), Some("f32 1")),
            ("float3", Some("f32 3"), Some("f32 4")),
            ("uint32", Some("u32 1"), Some("u32 1")),
            ("float16", Some("f16 1"), None),
            ("f32x16", Some("f32 16"), Some("f32 16")),
            ("bfloat16", Some("bf16 1"), Some("bf16 1")),
            ("unsigned int", Some("u32 1"), Some("u32 1")),
            ("std::complex<float>", None, None),
        ] {
            assert_eq!(
                [read(name, Language::Cuda), read(name, Language::Opencl)],
                [cuda, opencl].map(|t| t.map(String::from))
            );
        }
    }
}
