//! Integers from 2^63 up, which an argument of type `uint64` can have and a [`Value`] cannot hold.

use super::Term;
use crate::Value;
use crate::expr::{Expr, Function};

pub(super) fn term(number: i128) -> Term {
    i64::try_from(number).map_or(Term::Wide(number), |narrow| Term::One(narrow.into()))
}

/// The result of an operation on integers that are written out, if it or one of them is wide.
pub(super) fn fold(function: Function, operands: &[Term]) -> Option<Term> {
    let integer = |operand: &Term| match operand {
        Term::Wide(number) => Some(*number),
        Term::One(Expr::Literal(Value::Int(number))) => Some((*number).into()),
        _ => None,
    };
    let numbers: Vec<i128> = operands.iter().map(integer).collect::<Option<_>>()?;
    let apply = |a: i128, &b: &i128| match function {
        Function::Add => a.checked_add(b),
        Function::Subtract => a.checked_sub(b),
        Function::Multiply => a.checked_mul(b),
        Function::Power => a.checked_pow(b.try_into().ok()?),
        Function::ShiftLeft => a.checked_mul(2i128.checked_pow(b.try_into().ok()?)?),
        Function::BitOr => Some(a | b),
        _ => None,
    };
    let result = numbers[1..].iter().try_fold(numbers[0], apply)?;
    numbers.iter().chain([&result]).any(|&number| i64::try_from(number).is_err()).then(|| term(result))
}
