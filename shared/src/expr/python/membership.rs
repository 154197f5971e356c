//! Translates `x in range(...)` and `x in [...]` so that a long list is not tested item by item.

use ruff_python_ast::Expr as Python;

use super::Term;
use super::translate::{Translator, is_name};
use crate::expr::{Binary, Expr, Function};
use crate::{Invalid, Value};

/// A list up to this long becomes one comparison for each item. Stored problems have it so, and are found by
/// their digest.
const MAX_COMPARISONS: usize = 64;
/// A search among sorted numbers ends in this many comparisons.
const LEAF_LENGTH: usize = 4;

impl Translator<'_> {
    /// Whether `subject` is in `collection`, as arithmetic. None unless that is a range which is long or
    /// depends on parameters or on the size.
    pub(super) fn in_range(&mut self, subject: &Term, collection: &Python) -> Result<Option<Expr>, Invalid> {
        let is_range = |call: &&ruff_python_ast::ExprCall| {
            is_name(&call.func, "range") && call.arguments.keywords.is_empty()
        };
        let Some(call) = collection.as_call_expr().filter(is_range) else { return Ok(None) };
        let bounds =
            self.each(&call.arguments.args)?.into_iter().map(Term::one).collect::<Result<Vec<_>, _>>()?;
        let (start, stop, step) = match bounds.as_slice() {
            [stop] => (0.into(), stop.clone(), 1),
            [start, stop] => (start.clone(), stop.clone(), 1),
            [start, stop, step] => (start.clone(), stop.clone(), self.names.constant(step)?.to_int()?),
            _ => return Ok(None),
        };
        if step == 0 {
            return Ok(None);
        }
        if !start.reads_size()
            && !stop.reads_size()
            && let (Ok(start), Ok(stop)) = (self.names.constant(&start), self.names.constant(&stop))
            && (i128::from(stop.to_int()?) - i128::from(start.to_int()?)) / i128::from(step)
                <= MAX_COMPARISONS as i128
        {
            return Ok(None);
        }
        let subject = subject.clone().one()?;
        let (from_start, before_stop) = match step > 0 {
            true => (Binary::GreaterOrEqual, Binary::Less),
            false => (Binary::LessOrEqual, Binary::Greater),
        };
        let distance = Expr::Call(Function::Subtract, vec![subject.clone(), start.clone()]);
        let remainder = Expr::Call(Function::Modulo, vec![distance, step.into()]);
        let tests = vec![
            compare(from_start, &subject, start),
            compare(before_stop, &subject, stop),
            compare(Binary::Equal, &remainder, 0.into()),
        ];
        Ok(Some(Expr::Call(Function::And, tests)))
    }

    /// Whether `subject` equals one of the options.
    pub(super) fn in_list(&mut self, subject: &Expr, options: Vec<Term>) -> Result<Expr, Invalid> {
        self.spend(subject.extent().0.saturating_mul(options.len()))?;
        let options: Vec<Expr> = options.into_iter().map(Term::one).collect::<Result<_, _>>()?;
        if options.len() > MAX_COMPARISONS
            && let Some(mut numbers) =
                options.iter().map(|option| self.whole_number(option)).collect::<Option<Vec<_>>>()
        {
            numbers.sort_unstable();
            numbers.dedup();
            return Ok(binary_search(subject, &numbers));
        }
        Ok(equals_any(subject, options.into_iter()))
    }

    fn whole_number(&self, expr: &Expr) -> Option<i64> {
        match self.names.constant(expr) {
            Ok(Value::Int(number)) if !expr.reads_size() => Some(number),
            _ => None,
        }
    }
}

fn compare(op: Binary, subject: &Expr, other: Expr) -> Expr {
    Expr::Binary(op, subject.clone().into(), other.into())
}

fn equals_any(subject: &Expr, options: impl Iterator<Item = Expr>) -> Expr {
    let tests = options.map(|option| compare(Binary::Equal, subject, option));
    Expr::Call(Function::Or, [Value::Bool(false).into()].into_iter().chain(tests).collect())
}

fn binary_search(subject: &Expr, sorted: &[i64]) -> Expr {
    if sorted.len() <= LEAF_LENGTH {
        return equals_any(subject, sorted.iter().map(|&number| number.into()));
    }
    let (lower, upper) = sorted.split_at(sorted.len() / 2);
    let is_in_upper = compare(Binary::GreaterOrEqual, subject, upper[0].into());
    Expr::Select(vec![is_in_upper, binary_search(subject, lower), binary_search(subject, upper)])
}
