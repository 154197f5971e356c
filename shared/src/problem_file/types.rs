//! The types of arguments.

use std::sync::LazyLock;

use regex::Regex;

use super::node::Node;
use crate::device::BackendKind;
use crate::expr::python::Names;
use crate::expr::{Binary, Expr, Function};
use crate::problem::{Element, Language, TunedElement};
use crate::sources::combinations;
use crate::space::Space;
use crate::{Invalid, invalid, unknown};

const COMMON: [&str; 12] = [
    "float", "double", "half", "int", "unsigned", "long", "float2", "float4", "float32", "float64", "int32",
    "int64",
];

/// CUDA aligns no vector to more bytes than this.
const MAX_CUDA_ALIGNMENT: u64 = 16;

/// A number, or a vector of them. A complex number is a vector of two.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Type {
    pub element: Element,
    pub components: u64,
    /// With padding: OpenCL stores three components as four.
    pub stride: u64,
    /// In bytes, as a field of a struct.
    pub alignment: u64,
}

/// What the `type` of an argument can be. There are several if it depends on parameters.
#[derive(Clone)]
pub(super) struct Types {
    /// A position in `options`.
    index: Expr,
    pub options: Vec<Type>,
}

impl Type {
    pub(super) fn of_one(element: Element) -> Self {
        Self { element, components: 1, stride: 1, alignment: element.bytes() as u64 }
    }

    fn vector(element: Element, components: u64, language: Language) -> Self {
        let stride = if components == 3 && language == Language::Opencl { 4 } else { components };
        let bytes = stride * element.bytes() as u64;
        let alignment = match language.backend() {
            BackendKind::Opencl => bytes,
            BackendKind::Cuda | BackendKind::Hip if bytes.is_power_of_two() => bytes.min(MAX_CUDA_ALIGNMENT),
            _ => element.bytes() as u64,
        };
        Self { element, components, stride, alignment }
    }

    /// The types whose names follow no pattern.
    fn special(name: &str, language: Language) -> Option<Self> {
        let pair = |element| Self::vector(element, 2, language);
        let standard_complex = |element| Self::vector(element, 2, Language::C);
        Some(match name.split_whitespace().collect::<String>().as_str() {
            "complex64"
            | "cucomplex"
            | "cufloatcomplex"
            | "cuda::std::complex<float>"
            | "thrust::complex<float>" => pair(Element::F32),
            "complex128" | "cudoublecomplex" | "cuda::std::complex<double>" | "thrust::complex<double>" => {
                pair(Element::F64)
            }
            "floatcomplex" | "float_complex" | "std::complex<float>" => standard_complex(Element::F32),
            "doublecomplex" | "double_complex" | "std::complex<double>" => standard_complex(Element::F64),
            "_float16" => Self::of_one(Element::F16),
            "__nv_fp8x2_e4m3" => pair(Element::E4m3),
            "__nv_fp8x2_e5m2" => pair(Element::E5m2),
            "__nv_fp8x4_e4m3" => Self::vector(Element::E4m3, 4, language),
            "__nv_fp8x4_e5m2" => Self::vector(Element::E5m2, 4, language),
            _ => return None,
        })
    }

    /// Takes C's names, NumPy's, vectors such as `float4`, and `f32` or `f32x16`.
    pub(super) fn parse(name: &str, language: Language) -> Result<Self, Invalid> {
        static NUMPY: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"^(?:(i)nt|(u)int|(f)loat)(8|16|32|64)$").expect("a valid pattern"));
        static VECTOR: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"^(?:(\w+\d)x|([a-z_]+))(2|3|4|8|16)$").expect("a valid pattern"));
        let lower = name.trim().to_ascii_lowercase();
        if let Some(special) = Self::special(&lower, language) {
            return Ok(special);
        } else if lower == "cutensormap" {
            invalid!("a tensor map names its array, as in {{ tensor_map = \"a\", box = [64, 64] }}");
        }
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
        Ok(Self::vector(element, components, language))
    }

    pub(super) fn bytes(self) -> u64 {
        self.stride * self.element.bytes() as u64
    }
}

impl Types {
    /// In the text, `{expression}` stands for its value.
    pub(super) fn read(
        node: &Node,
        names: &Names,
        space: &Space,
        language: Language,
    ) -> Result<Self, Invalid> {
        let name = node.template(names)?;
        if name.reads_device() {
            return Err(node.error("a type cannot depend on the device"));
        }
        let texts = node.blame(combinations(std::slice::from_ref(&name), space, names.size))?.concat();
        let options = texts
            .iter()
            .map(|text| node.blame(Type::parse(text, language)))
            .collect::<Result<Vec<_>, _>>()?;
        let Some(first) = options.first() else { return Err(node.error("the type cannot be computed")) };
        if options
            .iter()
            .any(|other| other.stride != first.stride || other.element.is_float() != first.element.is_float())
        {
            return Err(
                node.error("tuned types must be all floats or all integers, with equally many components")
            );
        }
        // The sum is the position of the text that equals the name, or -1 if none does.
        let term = |(text, number): (&String, i64)| {
            let is_named = Expr::Binary(Binary::Equal, name.clone().into(), Expr::from(text.as_str()).into());
            Expr::Call(Function::Multiply, vec![number.into(), is_named])
        };
        let index = Expr::Call(
            Function::Add,
            [(-1).into()].into_iter().chain(texts.iter().zip(1..).map(term)).collect(),
        );
        Ok(Self { index, options })
    }

    /// The type of an array's contents and of its reference, which holds every option.
    pub(super) fn declared(&self) -> Type {
        let has = |element| self.options.iter().any(|option| option.element == element);
        let first = self.options[0];
        let element = match self.options[..] {
            [only] => only.element,
            _ if has(Element::F64) => Element::F64,
            _ if first.element.is_float() => Element::F32,
            _ => Element::I64,
        };
        Type { element, ..first }
    }

    pub(super) fn tuned_element(&self) -> Option<TunedElement> {
        let options = self.options.iter().map(|option| option.element).collect();
        (self.options.len() > 1).then(|| TunedElement { index: self.index.clone(), options })
    }

    pub(super) fn alignment(&self) -> Expr {
        let each = self.options.iter().map(|option| Expr::from(option.alignment as i64));
        match self.options[..] {
            [only] => (only.alignment as i64).into(),
            _ => Expr::Select([self.index.clone()].into_iter().chain(each).collect()),
        }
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
            ("std::complex<float>", Some("f32 2"), Some("f32 2")),
            ("complex128", Some("f64 2"), Some("f64 2")),
            ("float8_e4m3fn", Some("e4m3 1"), Some("e4m3 1")),
            ("__nv_fp8x4_e5m2", Some("e5m2 4"), Some("e5m2 4")),
            ("std::array<float, 2>", None, None),
        ] {
            assert_eq!(
                [read(name, Language::Cuda), read(name, Language::Opencl)],
                [cuda, opencl].map(|t| t.map(String::from))
            );
        }
    }
}
