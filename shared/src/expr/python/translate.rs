//! Turns Python's syntax tree into an [`Expr`], unrolling lists on the way.

use ruff_python_ast::{self as ast, BoolOp, CmpOp, Expr as Python, Number, Operator, UnaryOp};
use strum::IntoEnumIterator;

use super::{Names, Term, wide};
use crate::device::Attribute;
use crate::expr::{Binary, Expr, Function, MAX_TEXT_DEPTH, Unary, extent_above};
use crate::{Invalid, Value, invalid, unknown};

pub(super) struct Translator<'a> {
    pub names: &'a Names,
    /// The variables of the comprehensions around here.
    locals: Vec<(String, Term)>,
    depth: usize,
}

impl<'a> Translator<'a> {
    pub(super) fn new(names: &'a Names) -> Self {
        Self { names, locals: Vec::new(), depth: 0 }
    }

    pub(super) fn translate(&mut self, python: &Python) -> Result<Term, Invalid> {
        self.depth += 1;
        let term = if self.depth > MAX_TEXT_DEPTH { Err(too_deep()) } else { self.node(python) }?;
        self.depth -= 1;
        let (nodes, depth) = measure(&term);
        self.spend(nodes)?;
        if depth > MAX_TEXT_DEPTH { Err(too_deep()) } else { Ok(term) }
    }

    pub(super) fn spend(&self, steps: usize) -> Result<(), Invalid> {
        self.names.budget.spend(steps)
    }

    fn one(&mut self, python: &Python) -> Result<Expr, Invalid> {
        self.translate(python)?.one()
    }

    pub(super) fn each(&mut self, list: &[Python]) -> Result<Vec<Term>, Invalid> {
        list.iter().map(|item| self.translate(item)).collect()
    }

    fn node(&mut self, python: &Python) -> Result<Term, Invalid> {
        Ok(Term::One(match python {
            Python::Name(name) => return self.name(&name.id),
            Python::List(ast::ExprList { elts, .. })
            | Python::Tuple(ast::ExprTuple { elts, .. })
            | Python::Set(ast::ExprSet { elts, .. }) => return self.each(elts).map(Term::List),
            Python::ListComp(ast::ExprListComp { elt, generators, .. })
            | Python::Generator(ast::ExprGenerator { elt, generators, .. }) => {
                return self.unroll(elt, generators).map(Term::List);
            }
            Python::BinOp(operation) => return self.arithmetic(operation),
            Python::Call(call) => return self.call(call),
            Python::Subscript(subscript) => return self.subscript(subscript),
            Python::NumberLiteral(literal) => return number(&literal.value),
            Python::UnaryOp(ast::ExprUnaryOp { op: UnaryOp::USub, operand, .. }) => {
                return negated(self.translate(operand)?);
            }
            Python::Attribute(ast::ExprAttribute { value, attr, .. }) if is_name(value, "math") => {
                math_constant(attr).ok_or_else(|| unknown("constant", attr, ["inf", "nan", "pi", "e"]))?
            }
            Python::BooleanLiteral(literal) => Value::Bool(literal.value).into(),
            Python::StringLiteral(literal) => literal.value.to_str().into(),
            Python::Compare(comparison) => self.compare(comparison)?,
            Python::BoolOp(ast::ExprBoolOp { op, values, .. }) => {
                let function = if *op == BoolOp::And { Function::And } else { Function::Or };
                Expr::Call(function, values.iter().map(|value| self.one(value)).collect::<Result<_, _>>()?)
            }
            Python::UnaryOp(ast::ExprUnaryOp { op, operand, .. }) => match (op, self.one(operand)?) {
                (UnaryOp::Not, operand) => not(operand),
                (UnaryOp::UAdd, operand) => operand,
                (_, operand) => Expr::Call(Function::BitXor, vec![(-1).into(), operand]),
            },
            Python::If(ast::ExprIf { test, body, orelse, .. }) => {
                Expr::Select(vec![not(self.one(test)?), self.one(body)?, self.one(orelse)?])
            }
            Python::Attribute(ast::ExprAttribute { value, attr, .. }) if is_name(value, "device") => {
                let unknown = |_| unknown("device attribute", attr, Attribute::iter());
                Expr::Device(attr.to_uppercase().parse().map_err(unknown)?)
            }
            _ => invalid!(
                "an expression has only numbers, strings, names, operators, lists and calls of built-in functions"
            ),
        }))
    }

    fn name(&self, name: &str) -> Result<Term, Invalid> {
        let local = self.locals.iter().rfind(|(local, _)| local == name).map(|(_, term)| term);
        match (local.or_else(|| self.names.terms.get(name)), Value::parse(name)) {
            (Some(term), _) => Ok(term.clone()),
            (None, truth @ Value::Bool(_)) => Ok(Term::One(truth.into())),
            _ => {
                let constant = math_constant(name).filter(|_| matches!(name, "inf" | "nan"));
                constant.map(Term::One).ok_or_else(|| unknown("name", name, self.names.terms.keys()))
            }
        }
    }

    /// A chain of one operator becomes one call, so that a long sum does not nest.
    fn arithmetic(&mut self, mut operation: &ast::ExprBinOp) -> Result<Term, Invalid> {
        let (op, mut rights) = (operation.op, vec![&*operation.right]);
        while let Some(left) = operation.left.as_bin_op_expr().filter(|left| left.op == op) {
            rights.push(&left.right);
            operation = left;
        }
        let operands = [&*operation.left].into_iter().chain(rights.into_iter().rev());
        let operands: Vec<Term> =
            operands.map(|operand| self.translate(operand)).collect::<Result<_, _>>()?;
        let function = match op {
            Operator::Add if matches!(operands[0], Term::List(_)) => {
                let lists = operands
                    .into_iter()
                    .map(|operand| operand.list(&self.names.budget))
                    .collect::<Result<Vec<_>, _>>()?;
                return Ok(Term::List(lists.into_iter().flatten().collect()));
            }
            Operator::Add => Function::Add,
            Operator::Sub => Function::Subtract,
            Operator::Mult => Function::Multiply,
            Operator::Div => Function::Divide,
            Operator::FloorDiv => Function::FloorDivide,
            Operator::Mod => Function::Modulo,
            Operator::Pow => Function::Power,
            Operator::LShift => Function::ShiftLeft,
            Operator::RShift => Function::ShiftRight,
            Operator::BitAnd => Function::BitAnd,
            Operator::BitOr => Function::BitOr,
            Operator::BitXor => Function::BitXor,
            Operator::MatMult => invalid!("there is no operator `@`"),
        };
        if let Some(term) = wide::fold(function, &operands) {
            return Ok(term);
        }
        Ok(Term::One(Expr::Call(function, operands.into_iter().map(Term::one).collect::<Result<_, _>>()?)))
    }

    fn compare(&mut self, comparison: &ast::ExprCompare) -> Result<Expr, Invalid> {
        let (mut left, mut tests) = (self.translate(&comparison.left)?, Vec::new());
        for (position, (op, right)) in comparison.ops.iter().zip(&comparison.comparators).enumerate() {
            let as_asked = |is_member: Expr| if *op == CmpOp::In { is_member } else { not(is_member) };
            if matches!(op, CmpOp::In | CmpOp::NotIn)
                && position + 1 == comparison.ops.len()
                && let Some(is_member) = self.in_range(&left, right)?
            {
                tests.push(as_asked(is_member));
                break;
            }
            let right = self.translate(right)?;
            let has_text = left.may_be_text() || right.may_be_text();
            let subject = std::mem::replace(&mut left, right.clone()).one()?;
            let test = |op, other: Term| {
                self.spend(subject.extent().0)?;
                let other = other.one()?;
                // Kernel Launcher's operators put every number before every text, and Python refuses to.
                if has_text && !matches!(op, Binary::Equal | Binary::NotEqual) {
                    let order = Expr::Call(Function::Order, vec![subject.clone(), other]);
                    return Ok(Expr::Binary(op, order.into(), Expr::from(0).into()));
                }
                Ok::<_, Invalid>(Expr::Binary(op, subject.clone().into(), other.into()))
            };
            tests.push(match op {
                CmpOp::Eq | CmpOp::Is => test(Binary::Equal, right)?,
                CmpOp::NotEq | CmpOp::IsNot => test(Binary::NotEqual, right)?,
                CmpOp::Lt => test(Binary::Less, right)?,
                CmpOp::LtE => test(Binary::LessOrEqual, right)?,
                CmpOp::Gt => test(Binary::Greater, right)?,
                CmpOp::GtE => test(Binary::GreaterOrEqual, right)?,
                CmpOp::In | CmpOp::NotIn => as_asked(match right {
                    Term::List(options) => self.in_list(&subject, options)?,
                    text => Expr::Call(Function::In, vec![subject, text.one()?]),
                }),
            });
        }
        Ok(if tests.len() == 1 { tests.remove(0) } else { Expr::Call(Function::And, tests) })
    }

    fn subscript(&mut self, subscript: &ast::ExprSubscript) -> Result<Term, Invalid> {
        let mut items = match self.translate(&subscript.value)? {
            Term::Array(name) if is_name(&subscript.slice, "i") => {
                return Ok(Term::One(Expr::Parameter(name)));
            }
            Term::Array(name) => {
                invalid!("`{name}` can be read only as `{name}[i]`; use a [reference] for more")
            }
            text if text.may_be_text() => {
                return Ok(Term::One(Expr::Call(
                    Function::Item,
                    vec![text.one()?, self.one(&subscript.slice)?],
                )));
            }
            other => other.list(&self.names.budget)?,
        };
        let index = self.one(&subscript.slice)?;
        let Ok(known) = self.names.constant(&index) else {
            let operands = [Ok(index)].into_iter().chain(items.into_iter().map(Term::one));
            return Ok(Term::One(Expr::Select(operands.collect::<Result<_, _>>()?)));
        };
        let (index, length) = (known.to_int()?, items.len() as i64);
        if !(-length..length).contains(&index) {
            invalid!("a list of {length} has no item {index}");
        }
        Ok(items.swap_remove(index.rem_euclid(length) as usize))
    }

    fn unroll(&mut self, item: &Python, loops: &[ast::Comprehension]) -> Result<Vec<Term>, Invalid> {
        let Some((outer, inner)) = loops.split_first() else { return Ok(vec![self.translate(item)?]) };
        let Some(variable) = outer.target.as_name_expr().filter(|_| self.locals.len() < MAX_TEXT_DEPTH)
        else {
            invalid!("a `for` takes one name, and at most {MAX_TEXT_DEPTH} of them nest");
        };
        let mut items = Vec::new();
        for value in self.translate(&outer.iter)?.list(&self.names.budget)? {
            self.locals.push((variable.id.to_string(), value));
            let mut wanted = true;
            for condition in &outer.ifs {
                wanted = wanted && self.names.constant(&self.one(condition)?)?.is_true();
            }
            if wanted {
                items.extend(self.unroll(item, inner)?);
            }
            self.locals.pop();
        }
        Ok(items)
    }
}

pub(super) fn not(operand: Expr) -> Expr {
    Expr::Unary(Unary::Not, operand.into())
}

pub(super) fn is_name(python: &Python, name: &str) -> bool {
    python.as_name_expr().is_some_and(|found| found.id == name)
}

fn number(number: &Number) -> Result<Term, Invalid> {
    let term = match number {
        Number::Int(whole) => whole.as_u64().map(|whole| wide::term(whole.into())),
        Number::Float(real) => real.is_finite().then_some(Term::One(Value::Float(*real).into())),
        Number::Complex { .. } => None,
    };
    term.ok_or_else(|| Invalid("a number must be real, and fit in 64 bits".into()))
}

fn negated(operand: Term) -> Result<Term, Invalid> {
    Ok(match operand {
        Term::Wide(number) => wide::term(number.saturating_neg()),
        // Subtracting it from 0 would lose the sign.
        Term::One(Expr::Literal(Value::Float(zero))) if zero == 0.0 => Term::One(Value::Float(-zero).into()),
        other => Term::One(Expr::Call(Function::Subtract, vec![0.into(), other.one()?])),
    })
}

/// JSON has no infinity and no NaN, so those are stored as conversions from text.
fn math_constant(name: &str) -> Option<Expr> {
    match name {
        "inf" | "nan" => Some(Expr::Call(Function::Float, vec![name.into()])),
        "pi" => Some(Value::Float(std::f64::consts::PI).into()),
        "e" => Some(Value::Float(std::f64::consts::E).into()),
        _ => None,
    }
}

fn too_deep() -> Invalid {
    Invalid(format!("the expression nests deeper than the limit of {MAX_TEXT_DEPTH}"))
}

/// How many nodes it has, and how deep they nest.
pub(super) fn measure(term: &Term) -> (usize, usize) {
    match term {
        Term::One(expr) => expr.extent(),
        Term::List(items) => extent_above(items.iter().map(measure)),
        Term::Parameter(..) | Term::Array(_) | Term::Wide(_) => (1, 1),
    }
}
