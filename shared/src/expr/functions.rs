//! Python's operators and functions, with Python's rules for mixed types.

use serde::{Deserialize, Serialize};
use strum::Display;

use super::ops::Binary;
use crate::Invalid;
use crate::Value::{self, Float, Int, Text};

/// One with several operands is applied from the left.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Function {
    #[strum(serialize = "+")]
    Add,
    #[strum(serialize = "-")]
    Subtract,
    #[strum(serialize = "*")]
    Multiply,
    #[strum(serialize = "/")]
    Divide,
    #[strum(serialize = "//")]
    FloorDivide,
    #[strum(serialize = "%")]
    Modulo,
    #[strum(serialize = "**")]
    Power,
    #[strum(serialize = "<<")]
    ShiftLeft,
    #[strum(serialize = ">>")]
    ShiftRight,
    #[strum(serialize = "&")]
    BitAnd,
    #[strum(serialize = "|")]
    BitOr,
    #[strum(serialize = "^")]
    BitXor,
    Min,
    Max,
    And,
    Or,
    Abs,
    Int,
    Float,
    Str,
    Round,
    Sqrt,
    Log,
    Log2,
    Exp,
    Sin,
    Cos,
    /// Whether the first text is part of the second.
    In,
    /// How many characters a text has.
    Len,
    /// A text's character at an index.
    Item,
    /// -1, 0 or 1, as the first is less than, equal to or greater than the second. Text has no order with a number.
    Order,
}

impl Function {
    pub(crate) fn looks_into_text(self) -> bool {
        matches!(self, Self::In | Self::Len | Self::Item | Self::Order)
    }

    /// Whether `value` is the result, whatever operands follow.
    pub(super) fn is_settled_by(self, value: &Value) -> bool {
        match self {
            Self::And => !value.is_true(),
            Self::Or => value.is_true(),
            _ => false,
        }
    }

    /// The result for a single operand.
    pub(super) fn of_one(self, value: Value) -> Result<Value, Invalid> {
        let real = |function: fn(f64) -> f64| {
            let operand = value.to_float().ok()?;
            unless_overflow(function(operand), [operand])
        };
        let whole = |function: fn(f64) -> f64| match value {
            Float(number) => Float(function(number)).to_int().ok().map(Int),
            _ => value.to_int().ok().map(Int),
        };
        let result = match (self, &value) {
            (Self::Str, _) => Some(Text(value.to_string().into())),
            (Self::Len, Text(text)) => Some(Int(text.chars().count() as i64)),
            (Self::Len, _) => None,
            (Self::Int, Text(text)) => text.trim().parse().ok().map(Int),
            (Self::Float, Text(text)) => text.trim().parse().ok().map(Float),
            (Self::Abs, Float(_)) => real(f64::abs),
            (Self::Abs, _) => value.to_int().ok().and_then(i64::checked_abs).map(Int),
            (Self::Int, _) => whole(f64::trunc),
            (Self::Round, _) => whole(f64::round_ties_even),
            (Self::Float, _) => real(|number| number),
            (Self::Sqrt, _) => real(f64::sqrt),
            (Self::Log, _) => real(f64::ln),
            (Self::Log2, _) => real(f64::log2),
            (Self::Exp, _) => real(f64::exp),
            (Self::Sin, _) => real(f64::sin),
            (Self::Cos, _) => real(f64::cos),
            _ => return Ok(value),
        };
        result.ok_or_else(|| Invalid(format!("cannot compute {self}({value})")))
    }

    pub(super) fn of_two(self, a: Value, b: Value) -> Result<Value, Invalid> {
        let result = match (self, &a, &b) {
            (Self::And | Self::Or, ..) => return Ok(b),
            (Self::In, Text(part), Text(whole)) => Some(Value::Bool(whole.contains(&**part))),
            (Self::Item, Text(text), Int(index)) => character(text, *index),
            (Self::Order, Text(a), Text(b)) => Some(Int(a.cmp(b) as i64)),
            (Self::Order, Int(a), Int(b)) => Some(Int(a.cmp(b) as i64)),
            (Self::Min, Text(first), Text(second)) => Some(Text(first.min(second).clone())),
            (Self::Max, Text(first), Text(second)) => Some(Text(first.max(second).clone())),
            (_, Int(a), Int(b)) => self.of_integers(*a, *b),
            (Self::Add, Text(_), Text(_)) => return Binary::Add.apply(&a, &b),
            (_, Text(_), _) | (_, _, Text(_)) => None,
            (Self::Order, ..) => a.to_float()?.partial_cmp(&b.to_float()?).map(|order| Int(order as i64)),
            (Self::Min, ..) => return Ok(if b.to_float()? < a.to_float()? { b } else { a }),
            (Self::Max, ..) => return Ok(if b.to_float()? > a.to_float()? { b } else { a }),
            (_, Float(_), _) | (_, _, Float(_)) => self.of_floats(a.to_float()?, b.to_float()?),
            _ => self.of_integers(a.to_int()?, b.to_int()?),
        };
        result.ok_or_else(|| Invalid(format!("cannot compute {a} {self} {b}")))
    }

    fn of_integers(self, a: i64, b: i64) -> Option<Value> {
        match self {
            Self::Divide => self.of_floats(a as f64, b as f64),
            Self::Power if b < 0 => self.of_floats(a as f64, b as f64),
            _ => self.of_whole(a, b).map(Int),
        }
    }

    /// `None` unless the result is an integer.
    #[inline]
    pub(super) fn of_whole(self, a: i64, b: i64) -> Option<i64> {
        // Python rounds a quotient down, where Rust rounds it towards zero.
        let rounds_up = || a.checked_rem(b).map(|rest| rest != 0 && (rest < 0) != (b < 0));
        Some(match self {
            Self::Add => a.checked_add(b)?,
            Self::Subtract => a.checked_sub(b)?,
            Self::Multiply => a.checked_mul(b)?,
            Self::FloorDivide => a.checked_div(b)? - i64::from(rounds_up()?),
            Self::Modulo => a.checked_rem(b)? + if rounds_up()? { b } else { 0 },
            Self::Power => a.checked_pow(b.try_into().ok()?)?,
            Self::ShiftLeft => a.checked_mul(2i64.checked_pow(b.try_into().ok()?)?)?,
            Self::ShiftRight => a >> u64::try_from(b).ok()?.min(63),
            Self::BitAnd => a & b,
            Self::BitOr => a | b,
            Self::BitXor => a ^ b,
            Self::Min => a.min(b),
            Self::Max => a.max(b),
            _ => return None,
        })
    }

    fn of_floats(self, a: f64, b: f64) -> Option<Value> {
        let rest = || match a % b {
            rest if rest != 0.0 && (rest < 0.0) != (b < 0.0) => rest + b,
            rest => rest,
        };
        let result = match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide => a / b,
            Self::FloorDivide => ((a - rest()) / b).round(),
            Self::Modulo => rest(),
            Self::Power => a.powf(b),
            _ => return None,
        };
        unless_overflow(result, [a, b])
    }
}

/// A negative index counts from the end.
fn character(text: &str, index: i64) -> Option<Value> {
    let found = match usize::try_from(index) {
        Ok(index) => text.chars().nth(index),
        Err(_) => text.chars().nth_back(index.unsigned_abs() as usize - 1),
    };
    found.map(|character| Text(character.to_string().into()))
}

/// An infinity or a NaN is a result only if an operand was one. Otherwise it comes of a division by zero or the like.
fn unless_overflow<const N: usize>(result: f64, operands: [f64; N]) -> Option<Value> {
    (result.is_finite() || operands.iter().any(|operand| !operand.is_finite())).then_some(Float(result))
}
