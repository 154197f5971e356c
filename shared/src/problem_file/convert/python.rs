//! Writes a capture's expressions, which follow C's rules, as Python that means the same.

use serde_json::{Value as Json, json};

use crate::Value;
use crate::expr::{Binary, Expr, Unary};
use crate::space::Space;

/// How tightly a piece of Python binds. An operand that binds less than its operator needs brackets.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Binding {
    Or,
    And,
    Not,
    Comparison,
    Sum,
    Product,
    Sign,
    Atom,
}

pub(super) struct Writer<'a>(pub &'a Space);

impl Writer<'_> {
    /// A number as itself, and anything else as text.
    pub(super) fn setting(&self, expr: &Expr) -> Json {
        match expr {
            Expr::Literal(number @ (Value::Int(_) | Value::Float(_) | Value::Bool(_))) => json!(number),
            _ => json!(self.text(expr)),
        }
    }

    pub(super) fn text(&self, expr: &Expr) -> String {
        self.write(expr).0
    }

    fn operand(&self, expr: &Expr, least: Binding) -> String {
        match self.write(expr) {
            (text, binding) if binding < least => format!("({text})"),
            (text, _) => text,
        }
    }

    fn write(&self, expr: &Expr) -> (String, Binding) {
        let atom = |text| (text, Binding::Atom);
        match expr {
            Expr::Literal(Value::Bool(truth)) => atom(if *truth { "True" } else { "False" }.into()),
            Expr::Literal(value) => (json!(value).to_string(), Binding::Sign),
            Expr::Parameter(name) => atom(name.clone()),
            Expr::ProblemSize(axis) => atom(format!("problem_size[{axis}]")),
            Expr::Device(attribute) => atom(format!("device.{attribute}")),
            Expr::Unary(Unary::Plus, operand) => self.write(operand),
            Expr::Unary(Unary::Minus, operand) => {
                (format!("-{}", self.operand(operand, Binding::Atom)), Binding::Sign)
            }
            Expr::Unary(Unary::Not, operand) => {
                (format!("not {}", self.operand(operand, Binding::Not)), Binding::Not)
            }
            // Python's `round` takes a half to the even number, and C's takes it away from zero.
            Expr::Unary(Unary::Round, operand) => {
                atom(format!("int({0} + (0.5 if {0} > 0 else -0.5))", self.operand(operand, Binding::Sum)))
            }
            Expr::Unary(rounding, operand) => atom(format!("{rounding}({})", self.text(operand))),
            Expr::Select(operands) => {
                let options = Vec::from_iter(operands[1..].iter().map(|option| self.text(option)));
                atom(format!("[{}][{}]", options.join(", "), self.text(&operands[0])))
            }
            Expr::Call(function, operands) => atom(format!(
                "{function}({})",
                Vec::from_iter(operands.iter().map(|operand| self.text(operand))).join(", ")
            )),
            Expr::Binary(operator, left, right) => self.binary(*operator, left, right),
        }
    }

    fn binary(&self, operator: Binary, left: &Expr, right: &Expr) -> (String, Binding) {
        let infix = |sign: &str, binding, of_right| {
            (format!("{} {sign} {}", self.operand(left, binding), self.operand(right, of_right)), binding)
        };
        let is_whole = !self.may_be_float(left) && !self.may_be_float(right);
        let is_natural = !self.may_be_negative(left) && !self.may_be_negative(right);
        let truncated = || format!("int({})", infix("/", Binding::Product, Binding::Sign).0);
        match operator {
            Binary::Add => match ceiling_division(left, right).filter(|_| is_whole && is_natural) {
                Some((dividend, divisor)) => {
                    (format!("ceil_div({}, {})", self.text(dividend), self.text(divisor)), Binding::Atom)
                }
                None => infix("+", Binding::Sum, Binding::Product),
            },
            Binary::Subtract => infix("-", Binding::Sum, Binding::Product),
            Binary::Multiply => infix("*", Binding::Product, Binding::Sign),
            Binary::Divide if !is_whole => infix("/", Binding::Product, Binding::Sign),
            Binary::Divide if is_natural => infix("//", Binding::Product, Binding::Sign),
            Binary::Divide => (truncated(), Binding::Atom),
            Binary::Remainder if is_natural => infix("%", Binding::Product, Binding::Sign),
            Binary::Remainder => (
                format!(
                    "{} - {} * {}",
                    self.operand(left, Binding::Sum),
                    self.operand(right, Binding::Product),
                    truncated()
                ),
                Binding::Sum,
            ),
            // Python's `and` and `or` give one of their operands, so those must be bools.
            Binary::And => (
                format!("{} and {}", self.truth(left, Binding::And), self.truth(right, Binding::And)),
                Binding::And,
            ),
            Binary::Or => (
                format!("{} or {}", self.truth(left, Binding::Or), self.truth(right, Binding::Or)),
                Binding::Or,
            ),
            comparison => (
                format!(
                    "{} {comparison} {}",
                    self.operand(left, Binding::Sum),
                    self.operand(right, Binding::Sum)
                ),
                Binding::Comparison,
            ),
        }
    }

    fn truth(&self, expr: &Expr, least: Binding) -> String {
        match self.write(expr) {
            (_, binding) if binding <= Binding::Comparison => self.operand(expr, least),
            (text, _) => format!("bool({text})"),
        }
    }

    fn may_be_float(&self, expr: &Expr) -> bool {
        match expr {
            Expr::Unary(Unary::Plus | Unary::Minus, operand) => self.may_be_float(operand),
            Expr::Binary(
                Binary::Add | Binary::Subtract | Binary::Multiply | Binary::Divide | Binary::Remainder,
                left,
                right,
            ) => self.may_be_float(left) || self.may_be_float(right),
            Expr::Select(operands) => operands[1..].iter().any(|option| self.may_be_float(option)),
            leaf => self.values(leaf).iter().any(|value| matches!(value, Value::Float(_))),
        }
    }

    fn may_be_negative(&self, expr: &Expr) -> bool {
        let mut found = false;
        expr.walk(&mut |node| {
            found |= matches!(node, Expr::Unary(Unary::Minus, _) | Expr::Binary(Binary::Subtract, ..))
                || self.values(node).iter().any(|value| value.to_float().is_ok_and(|number| number < 0.0));
        });
        found
    }

    /// Those that a literal or a parameter can have.
    fn values<'a>(&'a self, expr: &'a Expr) -> &'a [Value] {
        match expr {
            Expr::Literal(value) => std::slice::from_ref(value),
            Expr::Parameter(name) => self
                .0
                .parameters
                .iter()
                .find(|parameter| parameter.name == *name)
                .map_or(&[], |parameter| &parameter.values),
            _ => &[],
        }
    }
}

/// The `a` and `b` of `a / b + (a % b != 0)`, which is how Kernel Launcher rounds a quotient up.
fn ceiling_division<'a>(left: &'a Expr, right: &Expr) -> Option<(&'a Expr, &'a Expr)> {
    let Expr::Binary(Binary::Divide, dividend, divisor) = left else { return None };
    let rest = Expr::Binary(Binary::Remainder, dividend.clone(), divisor.clone());
    (*right == Expr::Binary(Binary::NotEqual, rest.into(), Expr::from(0).into()))
        .then_some((dividend, divisor))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::device::Attributes;
    use crate::expr::Scope;
    use crate::expr::python::Names;

    fn arithmetic() -> impl Strategy<Value = Expr> {
        let leaf = prop_oneof![
            (-9i64..10).prop_map(Expr::from),
            (-4i8..5).prop_map(|halves| Value::Float(f64::from(halves) / 2.0).into())
        ];
        leaf.prop_recursive(3, 12, 2, |inner| {
            let binary = prop::sample::select(vec!["-", "/", "%", "<", "==", "&&", "||", "*", "+"]);
            let unary = prop::sample::select(vec!["-", "!", "round", "floor"]);
            // Kernel Launcher has rules of its own for two bools, so one side is made a number.
            let number = |expr: Expr| Expr::Binary(Binary::Multiply, expr.into(), Expr::from(1).into());
            prop_oneof![
                (binary, inner.clone(), inner.clone()).prop_map(move |(sign, a, b)| Expr::Binary(
                    sign.parse().unwrap(),
                    a.into(),
                    number(b).into()
                )),
                (unary, inner).prop_map(|(sign, operand)| Expr::Unary(sign.parse().unwrap(), operand.into())),
            ]
        })
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(1000) })]
        #[test]
        fn the_python_has_the_value_of_the_captured_expression(expr in arithmetic()) {
            let names = Names::default();
            let scope = Scope { parameters: &[], size: names.size, device: &Attributes::typical() };
            let mut is_finite = true;
            expr.walk(&mut |part| is_finite &= part.evaluate(scope, &[]).and_then(|value| value.to_float()).is_ok_and(f64::is_finite));
            if is_finite {
                let text = Writer(&Space::default()).text(&expr);
                let found = names.constant(&names.expression(&text).unwrap()).unwrap().to_float().unwrap();
                prop_assert!((found - expr.evaluate(scope, &[]).unwrap().to_float().unwrap()).abs() < 1e-9, "{}", text);
            }
        }
    }
}
