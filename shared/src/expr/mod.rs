//! Expressions over parameters, the problem size and the device.

mod functions;
mod ops;
#[cfg(feature = "problem-files")]
pub(crate) mod python;

use serde::{Deserialize, Serialize};

pub use self::functions::Function;
pub use self::ops::{Binary, Unary};
use crate::device::{Attribute, Attributes};
use crate::problem::ProblemSize;
use crate::space::Parameter;
use crate::{Invalid, Value, invalid};

/// How deep an expression may nest.
pub const MAX_DEPTH: usize = 56;
/// How deep one that is read from text may nest. Each level takes three of the 128 that a stored problem's JSON may have.
pub(crate) const MAX_TEXT_DEPTH: usize = 36;

/// An expression as it is stored. [`Expr::bind`] readies it for evaluation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Expr {
    Literal(Value),
    Parameter(String),
    ProblemSize(usize),
    Device(Attribute),
    Unary(Unary, Box<Expr>),
    Binary(Binary, Box<Expr>, Box<Expr>),
    /// An index, then the options.
    Select(Vec<Expr>),
    Call(Function, Vec<Expr>),
}

/// What the names in an expression stand for.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub parameters: &'a [Parameter],
    pub size: ProblemSize,
    pub device: &'a Attributes,
}

/// An expression in which only the parameters are still open, by position.
#[derive(Debug, Clone)]
pub enum Bound {
    Literal(Value),
    Parameter(usize),
    Unary(Unary, Box<Bound>),
    Binary(Binary, Box<Bound>, Box<Bound>),
    Select(Box<Bound>, Vec<Bound>),
    Call(Function, Box<Bound>, Vec<Bound>),
}

impl Expr {
    pub fn bind(&self, scope: Scope<'_>) -> Result<Bound, Invalid> {
        let boxed = |operand: &Self| operand.bind(scope).map(Box::new);
        Ok(match self {
            Self::Literal(value) => Bound::Literal(value.clone()),
            Self::Parameter(name) => match scope.parameters.iter().position(|p| p.name == *name) {
                Some(position) => Bound::Parameter(position),
                None => invalid!("unknown parameter `{name}`"),
            },
            Self::ProblemSize(axis) => match scope.size.0.get(*axis) {
                Some(&extent) => Bound::Literal(Value::Int(extent as i64)),
                None => invalid!("a problem size has axes 0 to 2, not {axis}"),
            },
            Self::Device(attribute) => Bound::Literal(scope.device.get(*attribute)?.into()),
            Self::Unary(op, operand) => Bound::Unary(*op, boxed(operand)?),
            Self::Binary(op, left, right) => Bound::Binary(*op, boxed(left)?, boxed(right)?),
            Self::Call(function, operands) => {
                let Some((first, rest)) = operands.split_first() else {
                    invalid!("`{function}` needs an operand");
                };
                let rest = rest.iter().map(|operand| operand.bind(scope));
                Bound::Call(*function, boxed(first)?, rest.collect::<Result<_, _>>()?)
            }
            Self::Select(operands) => {
                let Some((index, options)) = operands.split_first() else {
                    invalid!("`select` needs an index");
                };
                let options = options.iter().map(|option| option.bind(scope));
                Bound::Select(boxed(index)?, options.collect::<Result<_, _>>()?)
            }
        })
    }

    /// The value for one configuration, given in the order of the scope's parameters.
    pub fn evaluate(&self, scope: Scope<'_>, values: &[Value]) -> Result<Value, Invalid> {
        self.bind(scope)?.evaluate(values)
    }

    /// The option at the position that this expression gives.
    pub(crate) fn choose<'a, T>(
        &self,
        options: &'a [T],
        scope: Scope<'_>,
        values: &[Value],
    ) -> Result<&'a T, Invalid> {
        let position = usize::try_from(self.evaluate(scope, values)?.to_int()?).ok();
        position
            .and_then(|at| options.get(at))
            .ok_or_else(|| Invalid("a type is none of those that were read".into()))
    }

    /// Calls `visit` on this expression and on everything inside it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        visit(self);
        match self {
            Self::Unary(_, operand) => operand.walk(visit),
            Self::Binary(_, left, right) => [left, right].iter().for_each(|side| side.walk(visit)),
            Self::Select(operands) | Self::Call(_, operands) => {
                operands.iter().for_each(|operand| operand.walk(visit))
            }
            _ => {}
        }
    }

    /// Puts values or expressions in the place of those parameters for which there is one.
    pub fn substitute<T: Into<Self>>(&mut self, value: &impl Fn(&str) -> Option<T>) {
        match self {
            Self::Parameter(name) => value(name).into_iter().for_each(|value| *self = value.into()),
            Self::Unary(_, operand) => operand.substitute(value),
            Self::Binary(_, left, right) => [left, right].into_iter().for_each(|side| side.substitute(value)),
            Self::Select(operands) | Self::Call(_, operands) => {
                operands.iter_mut().for_each(|operand| operand.substitute(value))
            }
            _ => {}
        }
    }

    pub(crate) fn reads_device(&self) -> bool {
        let mut found = false;
        self.walk(&mut |node| found |= matches!(node, Self::Device(_)));
        found
    }

    pub(crate) fn reads_size(&self) -> bool {
        let mut found = false;
        self.walk(&mut |node| found |= matches!(node, Self::ProblemSize(_)));
        found
    }

    /// The quotient, rounded up.
    pub(crate) fn ceil_div(self, divisor: Self) -> Self {
        let negated = |operand| Self::Call(Function::Subtract, vec![0.into(), operand]);
        negated(Self::Call(Function::FloorDivide, vec![negated(self), divisor]))
    }

    /// How many nodes it has, and how deep they nest.
    pub(crate) fn extent(&self) -> (usize, usize) {
        match self {
            Self::Unary(_, operand) => extent_above([operand.extent()]),
            Self::Binary(_, left, right) => extent_above([left.extent(), right.extent()]),
            Self::Select(operands) | Self::Call(_, operands) => {
                extent_above(operands.iter().map(Self::extent))
            }
            _ => (1, 1),
        }
    }

    /// The positions of the parameters that this expression reads, ascending.
    pub fn reads(&self, parameters: &[Parameter]) -> Vec<usize> {
        let mut positions = Vec::new();
        self.walk(&mut |node| {
            if let Self::Parameter(name) = node {
                positions.extend(parameters.iter().position(|p| p.name == *name));
            }
        });
        positions.sort_unstable();
        positions.dedup();
        positions
    }
}

/// The extent of a node whose children have these.
fn extent_above(children: impl IntoIterator<Item = (usize, usize)>) -> (usize, usize) {
    children.into_iter().fold((1, 1), |(nodes, depth), child| (nodes + child.0, depth.max(child.1 + 1)))
}

impl Default for Expr {
    fn default() -> Self {
        0.into()
    }
}

impl<T: Into<Value>> From<T> for Expr {
    fn from(value: T) -> Self {
        Self::Literal(value.into())
    }
}

impl Bound {
    /// `&&` and `||` evaluate both sides, as Kernel Launcher's do: a configuration that
    /// divides by zero on either side would throw in the application.
    pub fn evaluate(&self, values: &[Value]) -> Result<Value, Invalid> {
        match self {
            Self::Literal(value) => Ok(value.clone()),
            Self::Parameter(position) => match values.get(*position) {
                Some(value) => Ok(value.clone()),
                None => invalid!("the configuration has too few values"),
            },
            Self::Unary(op, operand) => op.apply(&operand.evaluate(values)?),
            Self::Binary(op, left, right) => op.apply(&left.evaluate(values)?, &right.evaluate(values)?),
            Self::Call(function, first, rest) if rest.is_empty() => function.of_one(first.evaluate(values)?),
            Self::Call(function, first, rest) => {
                let mut result = first.evaluate(values)?;
                for operand in rest {
                    if function.is_settled_by(&result) {
                        break;
                    }
                    result = function.of_two(result, operand.evaluate(values)?)?;
                }
                Ok(result)
            }
            Self::Select(index, options) => {
                let index = index.evaluate(values)?.to_int()?;
                match usize::try_from(index).ok().and_then(|index| options.get(index)) {
                    Some(option) => option.evaluate(values),
                    None => invalid!("`select` has no option {index}"),
                }
            }
        }
    }

    /// The most nodes that one evaluation visits.
    pub(crate) fn cost(&self) -> u64 {
        1 + match self {
            Self::Literal(_) | Self::Parameter(_) => 0,
            Self::Unary(_, operand) => operand.cost(),
            Self::Binary(_, left, right) => left.cost() + right.cost(),
            Self::Select(index, options) => index.cost() + options.iter().map(Self::cost).max().unwrap_or(0),
            Self::Call(_, first, rest) => first.cost() + rest.iter().map(Self::cost).sum::<u64>(),
        }
    }

    /// Whether a restriction holds.
    #[inline]
    pub(crate) fn holds(&self, values: &[Value]) -> Result<bool, Invalid> {
        match self.whole(values) {
            Some(number) => Ok(number != 0),
            None => self.evaluate(values).map(|value| value.is_true()),
        }
    }

    /// The value with a bool as 0 or 1, if integers alone give it. This is several times quicker than
    /// [`Bound::evaluate`], which decides wherever it gives `None`.
    #[inline(always)]
    fn whole(&self, values: &[Value]) -> Option<i64> {
        let value = match self {
            Self::Literal(value) => value,
            Self::Parameter(position) => values.get(*position)?,
            _ => return self.whole_result(values),
        };
        match value {
            Value::Int(number) => Some(*number),
            Value::Bool(truth) => Some((*truth).into()),
            _ => None,
        }
    }

    fn whole_result(&self, values: &[Value]) -> Option<i64> {
        match self {
            Self::Unary(Unary::Not, operand) => Some((operand.whole(values)? == 0).into()),
            Self::Binary(op, left, right) => {
                op.compare_whole(left.whole(values)?, right.whole(values)?).map(i64::from)
            }
            Self::Select(index, options) => {
                options.get(usize::try_from(index.whole(values)?).ok()?)?.whole(values)
            }
            Self::Call(function, first, rest) if !rest.is_empty() => {
                rest.iter().try_fold(first.whole(values)?, |result, operand| match function {
                    Function::And if result == 0 => Some(result),
                    Function::Or if result != 0 => Some(result),
                    Function::And | Function::Or => operand.whole(values),
                    _ => function.of_whole(result, operand.whole(values)?),
                })
            }
            _ => None,
        }
    }
}
