//! Writes a condition on the size as an expression in C.
//!
//! All values are `long long`, and the helpers in `prelude.h` set `*bad` where an operation has no result.

use crate::Value;
use crate::expr::{Binary, Expr, Function, Unary};

/// Some operators repeat an operand, so the text of nested ones could grow without bound.
const MAX_CONDITION_BYTES: usize = 64 << 10;

/// None if it needs anything but arithmetic on whole numbers, or is too long.
pub(super) fn in_c(expr: &Expr) -> Option<String> {
    Some(match expr {
        Expr::Literal(Value::Int(number)) if *number > i64::MIN => format!("({number}LL)"),
        Expr::Literal(Value::Bool(truth)) => format!("{}LL", u8::from(*truth)),
        Expr::ProblemSize(axis @ 0..3) => format!("size[{axis}]"),
        Expr::Unary(Unary::Not, operand) => format!("!{}", in_c(operand)?),
        Expr::Unary(Unary::Minus, operand) => helper("subtract", "0", &in_c(operand)?),
        Expr::Unary(rounding, operand) => match (rounding, &**operand) {
            (Unary::Floor, Expr::Call(Function::Divide, sides)) if sides.len() == 2 => {
                in_c(&Expr::Call(Function::FloorDivide, sides.clone()))?
            }
            (Unary::Ceil, Expr::Call(Function::Divide, sides)) if sides.len() == 2 => {
                in_c(&sides[0].clone().ceil_div(sides[1].clone()))?
            }
            (_, whole) => in_c(whole)?,
        },
        Expr::Binary(op, left, right) => binary(*op, &in_c(left)?, &in_c(right)?),
        Expr::Select(operands) => {
            let (index, options) = operands.split_first()?;
            let index = in_c(index)?;
            let arm = |(position, option)| Some(format!("{index} == {position} ? {} : ", in_c(option)?));
            format!("({}(*bad = 1))", options.iter().enumerate().map(arm).collect::<Option<String>>()?)
        }
        // Python's `or` gives its first true operand, and not a bool.
        Expr::Call(Function::Or, operands) => {
            let arm = |operand| in_c(operand).map(|text| format!("{text} ? {text} : "));
            format!("({}0)", operands.iter().map(arm).collect::<Option<String>>()?)
        }
        Expr::Call(function, operands) if operands.len() > 1 => {
            let mut texts = operands.iter().map(in_c);
            let first = texts.next()??;
            texts.try_fold(first, |left, right| call(*function, &left, &right?))?
        }
        _ => return None,
    })
    .filter(|text| text.len() <= MAX_CONDITION_BYTES)
}

fn helper(name: &str, left: &str, right: &str) -> String {
    format!("tunefleet_{name}({left}, {right}, bad)")
}

fn binary(op: Binary, left: &str, right: &str) -> String {
    match op {
        Binary::Add => helper("add", left, right),
        Binary::Subtract => helper("subtract", left, right),
        Binary::Multiply => helper("multiply", left, right),
        Binary::Divide => helper("divide", left, right),
        Binary::Remainder => helper("remainder", left, right),
        // Kernel Launcher evaluates both sides.
        Binary::And => format!("(!!{left} & !!{right})"),
        Binary::Or => format!("(!!{left} | !!{right})"),
        comparison => format!("(({left}) {comparison} ({right}))"),
    }
}

fn call(function: Function, left: &str, right: &str) -> Option<String> {
    Some(match function {
        Function::Add => helper("add", left, right),
        Function::Subtract => helper("subtract", left, right),
        Function::Multiply => helper("multiply", left, right),
        Function::FloorDivide => helper("floor_divide", left, right),
        Function::Modulo => helper("modulo", left, right),
        Function::Min => format!("tunefleet_min({left}, {right})"),
        Function::Max => format!("tunefleet_max({left}, {right})"),
        Function::BitAnd | Function::BitOr | Function::BitXor => format!("(({left}) {function} ({right}))"),
        Function::And => format!("({left} ? {right} : 0)"),
        _ => return None,
    })
}
