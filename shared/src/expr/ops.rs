//! The operators, with Kernel Launcher's rules for mixed types.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use crate::Value::{self, Bool, Float, Int, Text};
use crate::{Invalid, invalid};

/// The longest string that `+` may build.
const MAX_TEXT: usize = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, Display, EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Unary {
    #[strum(serialize = "+")]
    Plus,
    #[strum(serialize = "-")]
    Minus,
    #[strum(serialize = "!")]
    Not,
    Round,
    Ceil,
    Floor,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, Display, EnumString)]
#[serde(rename_all = "snake_case")]
pub enum Binary {
    #[strum(serialize = "+")]
    Add,
    #[strum(serialize = "-")]
    Subtract,
    #[strum(serialize = "*")]
    Multiply,
    /// C's division: integers truncate.
    #[strum(serialize = "/")]
    Divide,
    /// C's remainder: it has the sign of the left side.
    #[strum(serialize = "%")]
    Remainder,
    #[strum(serialize = "==")]
    Equal,
    #[strum(serialize = "!=")]
    NotEqual,
    #[strum(serialize = "<")]
    Less,
    #[strum(serialize = ">")]
    Greater,
    #[strum(serialize = "<=")]
    LessOrEqual,
    #[strum(serialize = ">=")]
    GreaterOrEqual,
    #[strum(serialize = "&&")]
    And,
    #[strum(serialize = "||")]
    Or,
}

impl Unary {
    pub(super) fn apply(self, value: &Value) -> Result<Value, Invalid> {
        match (self, value) {
            (Self::Not, _) => Ok(Bool(!value.is_true())),
            (_, Text(_)) | (Self::Minus, Bool(_)) => invalid!("cannot compute {self}({value})"),
            (Self::Plus, _) => Ok(value.clone()),
            (Self::Minus, Float(x)) => Ok(Float(-x)),
            (Self::Minus, _) => Binary::Subtract.apply(&Int(0), value),
            (Self::Round, Float(x)) => Float(x.round()).to_int().map(Int),
            (Self::Ceil, Float(x)) => Float(x.ceil()).to_int().map(Int),
            (Self::Floor, Float(x)) => Float(x.floor()).to_int().map(Int),
            _ => value.to_int().map(Int),
        }
    }
}

impl Binary {
    /// `None` unless this is a comparison.
    pub(super) fn compare_whole(self, a: i64, b: i64) -> Option<bool> {
        Some(match self {
            Self::Equal => a == b,
            Self::NotEqual => a != b,
            Self::Less => a < b,
            Self::Greater => a > b,
            Self::LessOrEqual => a <= b,
            Self::GreaterOrEqual => a >= b,
            _ => return None,
        })
    }

    pub(super) fn apply(self, a: &Value, b: &Value) -> Result<Value, Invalid> {
        let result = match (self, a, b) {
            (Self::Equal, ..) => Some(Bool(a.equals(b))),
            (Self::NotEqual, ..) => Some(Bool(!a.equals(b))),
            (Self::Less, ..) => Some(Bool(less(a, b))),
            (Self::Greater, ..) => Some(Bool(less(b, a))),
            (Self::LessOrEqual, ..) => Some(Bool(less(a, b) || a.equals(b))),
            (Self::GreaterOrEqual, ..) => Some(Bool(less(b, a) || a.equals(b))),
            (Self::And, ..) | (Self::Multiply, Bool(_), Bool(_)) => Some(Bool(a.is_true() && b.is_true())),
            (Self::Or, ..) | (Self::Add, Bool(_), Bool(_)) => Some(Bool(a.is_true() || b.is_true())),
            (Self::Add, Text(a), Text(b)) => {
                (a.len() + b.len() <= MAX_TEXT).then(|| Text(format!("{a}{b}").into()))
            }
            (Self::Add, ..) => arithmetic(a, b, i64::checked_add, |a, b| a + b),
            (Self::Subtract, ..) => arithmetic(a, b, i64::checked_sub, |a, b| a - b),
            (Self::Multiply, ..) => arithmetic(a, b, i64::checked_mul, |a, b| a * b),
            (Self::Divide, ..) => arithmetic(a, b, i64::checked_div, |a, b| a / b),
            (Self::Remainder, ..) => arithmetic(a, b, i64::checked_rem, |a, b| a % b),
        };
        result.ok_or_else(|| Invalid(format!("cannot compute {a} {self} {b}")))
    }
}

fn arithmetic(
    a: &Value,
    b: &Value,
    integers: impl Fn(i64, i64) -> Option<i64>,
    floats: impl Fn(f64, f64) -> f64,
) -> Option<Value> {
    match (a, b) {
        (Int(a), Int(b)) => integers(*a, *b).map(Int),
        (Text(_), _) | (_, Text(_)) | (Bool(_), Bool(_)) => None,
        (Float(_), _) | (_, Float(_)) => Some(Float(floats(a.to_float().ok()?, b.to_float().ok()?))),
        _ => integers(a.to_int().ok()?, b.to_int().ok()?).map(Int),
    }
}

/// Every number is less than every string.
fn less(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Int(a), Int(b)) => a < b,
        (Text(a), Text(b)) => a < b,
        (_, Text(_)) => true,
        _ => matches!((a.to_float(), b.to_float()), (Ok(a), Ok(b)) if a < b),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn apply(a: &str, op: &str, b: &str) -> Option<Value> {
        op.parse::<Binary>().unwrap().apply(&Value::parse(a), &Value::parse(b)).ok()
    }

    #[test]
    fn binary_operators_follow_kernel_launcher() {
        for (a, op, b, expected) in [
            ("-7", "/", "2", Int(-3)),
            ("-7", "%", "2", Int(-1)),
            ("7", "/", "2.0", Float(3.5)),
            ("7.5", "%", "2", Float(1.5)),
            ("true", "+", "true", Bool(true)),
            ("true", "*", "false", Bool(false)),
            ("3", "+", "true", Int(4)),
            ("ab", "+", "cd", "abcd".into()),
            ("1", "==", "1.0", Bool(true)),
            ("1", "==", "true", Bool(true)),
            ("1", "!=", "1.5", Bool(true)),
            ("9007199254740993", "==", "9007199254740992.0", Bool(false)),
            ("2", "<=", "2.0", Bool(true)),
            ("b", ">", "a", Bool(true)),
            ("2", ">=", "2.5", Bool(false)),
            ("", "||", "0", Bool(false)),
            ("x", "&&", "0.5", Bool(true)),
        ] {
            assert_eq!(apply(a, op, b), Some(expected), "{a} {op} {b}");
        }
    }

    #[test]
    fn what_throws_in_kernel_launcher_is_an_error() {
        for (a, op, b) in [
            ("1", "/", "0"),
            ("1", "%", "0"),
            ("9223372036854775807", "+", "1"),
            ("-9223372036854775808", "/", "-1"),
            ("true", "-", "true"),
            ("a", "+", "1"),
        ] {
            assert_eq!(apply(a, op, b), None, "{a} {op} {b}");
        }
    }

    #[test]
    fn rounding_gives_integers() {
        assert_eq!(Unary::Round.apply(&Float(-2.5)), Ok(Int(-3)));
        assert_eq!(Unary::Ceil.apply(&Float(2.1)), Ok(Int(3)));
        assert_eq!(Unary::Floor.apply(&Bool(true)), Ok(Int(1)));
        assert_eq!(Unary::Minus.apply(&Int(4)), Ok(Int(-4)));
        assert!(Unary::Ceil.apply(&Float(1e30)).is_err());
    }
}
