//! The numbers inside an array.

use std::str::FromStr;
use std::sync::LazyLock;

use float8::{F8E4M3, F8E5M2};
use half::{bf16, f16};
use rayon::prelude::*;
use regex::Regex;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, IntoEnumIterator};

use crate::{Invalid, Value, invalid};

/// A vector or complex type counts as several elements of its component type.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, Display, EnumIter)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Element {
    /// A byte of a type that tunefleet does not know.
    #[default]
    Byte,
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F16,
    Bf16,
    F32,
    F64,
    /// The 8-bit float with four bits of exponent, and no infinities.
    E4m3,
    /// The 8-bit float with five bits of exponent.
    E5m2,
}

impl Element {
    /// The element of a demangled C++ type such as `float4 const*`.
    pub fn of_type(name: &str) -> Self {
        static NOISE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"\b(const|volatile|__restrict__|restrict)\b|\[\d+\]|[()]").expect("a valid pattern")
        });
        static WRAPPER: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^(?:\w+::)*(?:complex|array|vec|vector)<([^,<>]+)(?:,.*)?>$")
                .expect("a valid pattern")
        });
        static VECTOR: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(
                r"^(u?(?:char|short|int|long|longlong)|float|double|_*half|_*nv_bfloat16)[1-4](?:_\d\da)?$",
            )
            .expect("a valid pattern")
        });
        let bare = NOISE.replace_all(name, " ").replacen('*', " ", 1);
        let bare = bare.split_whitespace().collect::<Vec<_>>().join(" ");
        let inner = WRAPPER.captures(&bare).or_else(|| VECTOR.captures(&bare));
        match inner.as_ref().map_or(&*bare, |found| found[1].trim()) {
            "char" | "signed char" | "int8_t" => Self::I8,
            "unsigned char" | "uchar" | "uint8_t" | "bool" => Self::U8,
            "short" | "int16_t" => Self::I16,
            "unsigned short" | "ushort" | "uint16_t" => Self::U16,
            "int" | "int32_t" => Self::I32,
            "unsigned int" | "unsigned" | "uint" | "uint32_t" => Self::U32,
            "long" | "long long" | "longlong" | "int64_t" => Self::I64,
            "unsigned long" | "unsigned long long" | "ulong" | "ulonglong" | "uint64_t" | "size_t" => {
                Self::U64
            }
            "__half" | "half" | "_Float16" | "cutlass::half_t" | "c10::Half" => Self::F16,
            "__nv_bfloat16" | "nv_bfloat16" | "bfloat16" | "cutlass::bfloat16_t" | "c10::BFloat16" => {
                Self::Bf16
            }
            "__nv_fp8_e4m3"
            | "__nv_fp8x2_e4m3"
            | "__nv_fp8x4_e4m3"
            | "cutlass::float_e4m3_t"
            | "float8_e4m3fn"
            | "float8_e4m3" => Self::E4m3,
            "__nv_fp8_e5m2"
            | "__nv_fp8x2_e5m2"
            | "__nv_fp8x4_e5m2"
            | "cutlass::float_e5m2_t"
            | "float8_e5m2" => Self::E5m2,
            "float" => Self::F32,
            "double" => Self::F64,
            _ => Self::Byte,
        }
    }

    pub fn bytes(self) -> usize {
        match self {
            Self::Byte | Self::I8 | Self::U8 | Self::E4m3 | Self::E5m2 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::Bf16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    /// Room for another order of additions, and no more. It is one step of an 8-bit float, and zero for integers.
    pub fn default_rtol(self) -> f64 {
        match self {
            Self::F64 => 1e-9,
            Self::F32 => 1e-4,
            Self::F16 => 4e-3,
            Self::Bf16 => 2e-2,
            Self::E4m3 => 0.125,
            Self::E5m2 => 0.25,
            _ => 0.0,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::E4m3 | Self::E5m2 | Self::F16 | Self::Bf16 | Self::F32 | Self::F64)
    }

    /// The number in `self.bytes()` little-endian bytes, if this is a floating-point type.
    pub(super) fn float(self, bytes: &[u8]) -> Option<f64> {
        Some(match self {
            Self::E4m3 => F8E4M3::from_bits(*bytes.first()?).to_f64(),
            Self::E5m2 => F8E5M2::from_bits(*bytes.first()?).to_f64(),
            Self::F16 => f16::from_le_bytes(*bytes.first_chunk()?).into(),
            Self::Bf16 => bf16::from_le_bytes(*bytes.first_chunk()?).into(),
            Self::F32 => f32::from_le_bytes(*bytes.first_chunk()?).into(),
            Self::F64 => f64::from_le_bytes(*bytes.first_chunk()?),
            _ => return None,
        })
    }

    /// The integer in `self.bytes()` little-endian bytes, if this is no floating-point type.
    pub(super) fn integer(self, bytes: &[u8]) -> i128 {
        let is_negative =
            matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64) && bytes.last() >= Some(&0x80);
        let mut wide = [if is_negative { 0xff } else { 0 }; 16];
        wide[..bytes.len()].copy_from_slice(bytes);
        i128::from_le_bytes(wide)
    }

    /// The number in `self.bytes()` little-endian bytes.
    pub(super) fn value(self, bytes: &[u8]) -> Result<Value, Invalid> {
        if let Some(number) = self.float(bytes) {
            return Ok(Value::Float(number));
        }
        let number = self.integer(bytes);
        match i64::try_from(number) {
            Ok(number) => Ok(Value::Int(number)),
            Err(_) => invalid!(
                "a formula cannot read {number}, which is over 2**63 - 1; use a [reference] or `expect_file`"
            ),
        }
    }

    /// The number in `self.bytes()` little-endian bytes, or the nearest double.
    pub(super) fn to_double(self, bytes: &[u8]) -> f64 {
        self.float(bytes).unwrap_or_else(|| self.integer(bytes) as f64)
    }

    /// An array of these elements as one of other elements. Floats are rounded, and integers must fit.
    pub fn convert(self, contents: Vec<u8>, to: Self) -> Result<Vec<u8>, Invalid> {
        if self == to {
            return Ok(contents);
        }
        let mut converted = vec![0; contents.len() / self.bytes() * to.bytes()];
        let pairs = contents.par_chunks_exact(self.bytes()).zip(converted.par_chunks_exact_mut(to.bytes()));
        pairs.try_for_each(|(from, into)| to.store(&self.value(from)?, into))?;
        Ok(converted)
    }

    /// Writes `self.bytes()` bytes. A value that an integer type cannot hold is an error. A number that is too
    /// large for an 8-bit float becomes its greatest, as in CUDA's conversions.
    pub(crate) fn store(self, value: &Value, into: &mut [u8]) -> Result<(), Invalid> {
        match self {
            Self::E4m3 => into[0] = F8E4M3::from_f64(value.to_float()?).to_bits(),
            Self::E5m2 => {
                into[0] = match value.to_float()? {
                    // This type is the upper byte of a half.
                    number if number.is_infinite() => f16::from_f64(number).to_be_bytes()[0],
                    number => F8E5M2::from_f64(number).to_bits(),
                }
            }
            Self::F16 => into.copy_from_slice(&f16::from_f64(value.to_float()?).to_le_bytes()),
            Self::Bf16 => into.copy_from_slice(&bf16::from_f64(value.to_float()?).to_le_bytes()),
            Self::F32 => into.copy_from_slice(&(value.to_float()? as f32).to_le_bytes()),
            Self::F64 => into.copy_from_slice(&value.to_float()?.to_le_bytes()),
            _ => {
                let number: i128 = match value {
                    // An integer that is too large for a `Value` comes as its digits.
                    Value::Text(digits) => {
                        digits.parse().map_err(|_| Invalid(format!("`{digits}` is not an integer")))?
                    }
                    _ => value.to_int()?.into(),
                };
                into.copy_from_slice(&number.to_le_bytes()[..self.bytes()]);
                if self.integer(into) != number {
                    invalid!("{number} does not fit in {self}");
                }
            }
        }
        Ok(())
    }

    /// One element as text, from its bits.
    pub fn show(self, bits: u64) -> String {
        let unused = 64 - 8 * self.bytes() as u32;
        match (self, self.float(&bits.to_le_bytes())) {
            (Self::F64, Some(value)) => format!("{value:?}"),
            (_, Some(value)) => format!("{:?}", value as f32),
            (Self::Byte, _) => format!("{bits:#04x}"),
            (Self::I8 | Self::I16 | Self::I32 | Self::I64, _) => {
                ((bits as i64) << unused >> unused).to_string()
            }
            _ => bits.to_string(),
        }
    }
}

impl FromStr for Element {
    type Err = Invalid;

    /// Takes `f32` as well as `float`.
    fn from_str(name: &str) -> Result<Self, Invalid> {
        let short = Self::iter().find(|element| element.to_string().eq_ignore_ascii_case(name));
        short.or(Some(Self::of_type(name)).filter(|element| *element != Self::Byte)).ok_or_else(|| {
            let known: Vec<_> = Self::iter().map(|element| element.to_string()).collect();
            Invalid(format!("unknown element type `{name}`; use a C type or {}", known.join(", ")))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Element::{self, *};

    #[test]
    fn types_are_read_down_to_their_components() {
        for (name, expected) in [
            ("float const*", F32),
            ("float4*", F32),
            ("double4_32a const*", F64),
            ("__half2*", F16),
            ("__half const*", F16),
            ("__nv_bfloat162*", Bf16),
            ("__nv_bfloat16*", Bf16),
            ("unsigned long long*", U64),
            ("uchar4*", U8),
            ("std::complex<double>*", F64),
            ("std::array<float, 3ul> const*", F32),
            ("float (*) [3]", F32),
            ("float**", Byte),
            ("Particle*", Byte),
        ] {
            assert_eq!(Element::of_type(name), expected, "{name}");
        }
    }

    #[test]
    fn eight_bit_floats_have_the_bits_that_cuda_gives_them() {
        let doubles = [1.0, -0.3, 1e9, f64::NEG_INFINITY, 0.002].map(f64::to_le_bytes).concat();
        assert_eq!(F64.convert(doubles.clone(), E4m3).unwrap(), [0x38, 0xaa, 0x7e, 0xfe, 0x01]);
        assert_eq!(F64.convert(doubles, E5m2).unwrap(), [0x3c, 0xb5, 0x7b, 0xfc, 0x18]);
        assert_eq!([0x7e, 0x7f, 0x01].map(|bits| E4m3.show(bits)), ["448.0", "NaN", "0.001953125"]);
        assert_eq!([0x7b, 0xfc, 0x7e].map(|bits| E5m2.show(bits)), ["57344.0", "-inf", "NaN"]);
    }

    #[test]
    fn elements_show_with_their_sign_and_precision() {
        assert_eq!(I16.show(0xfffe), "-2");
        assert_eq!(U16.show(0xfffe), "65534");
        assert_eq!(F32.show(0.1f32.to_bits().into()), "0.1");
        assert_eq!(F16.show(0x7e00), "NaN");
    }
}
