//! What a problem's restrictions and a device's limits ask of the size, once the configuration is fixed.

use crate::device::Attributes;
use crate::expr::{Expr, Function};
use crate::problem::Problem;
use crate::space::Config;

/// Expressions that read only the size, and hold where the configuration is valid on this device. None if it is
/// invalid whatever the size is.
pub fn conditions_on_size(problem: &Problem, device: &Attributes, config: &Config) -> Option<Vec<Expr>> {
    let parameters = &problem.space.parameters;
    if parameters.iter().zip(&config.0).any(|(parameter, value)| parameter.position(value).is_none()) {
        return None;
    }
    let limits = problem.tests_of_limits(device);
    let mut conditions = Vec::new();
    for mut test in problem.space.restrictions.iter().cloned().chain(limits) {
        fold(&mut test, problem, device, config);
        match test {
            Expr::Literal(value) if value.is_true() => {}
            Expr::Literal(_) => return None,
            of_size => conditions.push(of_size),
        }
    }
    Some(conditions)
}

/// Replaces each part that does not read the size by its value.
fn fold(expr: &mut Expr, problem: &Problem, device: &Attributes, config: &Config) {
    if !expr.reads_size()
        && let Ok(value) = expr.evaluate(problem.scope(device), &config.0)
    {
        *expr = value.into();
        return;
    }
    match expr {
        Expr::Unary(_, operand) => fold(operand, problem, device, config),
        Expr::Binary(_, left, right) => {
            [left, right].into_iter().for_each(|side| fold(side, problem, device, config))
        }
        Expr::Select(operands) | Expr::Call(_, operands) => {
            operands.iter_mut().for_each(|operand| fold(operand, problem, device, config))
        }
        Expr::Literal(_) | Expr::Parameter(_) | Expr::ProblemSize(_) | Expr::Device(_) => {}
    }
    // `tile == 1 or n % tile == 0` asks nothing of the size where the tile is 1.
    if let Expr::Call(function @ (Function::And | Function::Or), operands) = expr
        && let Some(Expr::Literal(first)) = operands.first()
        && first.is_true() == (*function == Function::Or)
    {
        *expr = first.clone().into();
    }
}
