//! The functions that expressions can call.

use ruff_python_ast::{self as ast, Expr as Python};

use super::translate::{Translator, is_name, not};
use super::{Term, spell_bools};
use crate::expr::{Expr, Function, Unary};
use crate::{Invalid, Value, invalid, unknown};

const OF_ONE: [(&str, Function); 11] = [
    ("abs", Function::Abs),
    ("int", Function::Int),
    ("float", Function::Float),
    ("str", Function::Str),
    ("round", Function::Round),
    ("sqrt", Function::Sqrt),
    ("log", Function::Log),
    ("log2", Function::Log2),
    ("exp", Function::Exp),
    ("sin", Function::Sin),
    ("cos", Function::Cos),
];
const OTHERS: [&str; 14] = [
    "min",
    "max",
    "sum",
    "any",
    "all",
    "len",
    "list",
    "bool",
    "ceil",
    "floor",
    "pow",
    "ceil_div",
    "range",
    "powers_of_two",
];

impl Translator<'_> {
    pub(super) fn call(&mut self, call: &ast::ExprCall) -> Result<Term, Invalid> {
        let name = match &*call.func {
            _ if !call.arguments.keywords.is_empty() => invalid!("functions take no keyword arguments"),
            Python::Name(name) => name.id.as_str(),
            Python::Attribute(member) if is_name(&member.value, "math") => member.attr.as_str(),
            _ => invalid!("only built-in functions and those of `math` can be called"),
        };
        let known = || OF_ONE.iter().map(|(name, _)| *name).chain(OTHERS);
        if known().all(|own| own != name) {
            return Err(unknown("function", name, known()));
        }
        let mut terms = self.each(&call.arguments.args)?;
        if name == "len" && matches!(&terms[..], [only] if only.may_be_text()) {
            return Ok(Term::One(Expr::Call(Function::Len, vec![terms.remove(0).one()?])));
        }
        if terms.len() == 1 && OTHERS[..7].contains(&name) {
            terms = terms.remove(0).list(&self.names.budget)?;
            match name {
                "list" => return Ok(Term::List(terms)),
                "len" => return Ok(Term::One((terms.len() as i64).into())),
                _ => {}
            }
        }
        let operands: Vec<Expr> = terms.into_iter().map(Term::one).collect::<Result<_, _>>()?;
        let after = |start: Value, function| Expr::Call(function, [&[start.into()], &operands[..]].concat());
        Ok(Term::One(match (name, operands.as_slice(), OF_ONE.iter().find(|(own, _)| *own == name)) {
            ("str", [operand], _) if self.names.may_be_bool(operand) => {
                spell_bools(operand.clone(), ["True", "False"])
            }
            (_, [_], Some((_, function))) => Expr::Call(*function, operands),
            ("min", [_, ..], _) => Expr::Call(Function::Min, operands),
            ("max", [_, ..], _) => Expr::Call(Function::Max, operands),
            ("pow", [_, _], _) => Expr::Call(Function::Power, operands),
            ("sum", ..) => after(Value::Int(0), Function::Add),
            ("any", ..) => not(not(after(Value::Bool(false), Function::Or))),
            ("all", ..) => not(not(after(Value::Bool(true), Function::And))),
            ("bool", [operand], _) => not(not(operand.clone())),
            ("ceil", [operand], _) => Expr::Unary(Unary::Ceil, operand.clone().into()),
            ("floor", [operand], _) => Expr::Unary(Unary::Floor, operand.clone().into()),
            ("ceil_div", [a, b], _) => a.clone().ceil_div(b.clone()),
            ("range" | "powers_of_two", ..) => return self.numbers(name, &operands),
            _ => invalid!("`{name}` cannot take {} arguments", operands.len()),
        }))
    }

    fn numbers(&mut self, name: &str, operands: &[Expr]) -> Result<Term, Invalid> {
        let bounds = operands.iter().map(|operand| self.names.constant(operand)?.to_int());
        let item = |number: i64| Term::One(number.into());
        let (start, stop, step) = match (name, bounds.collect::<Result<Vec<_>, _>>()?.as_slice()) {
            ("range", &[stop]) => (0, stop, 1),
            ("range", &[start, stop]) => (start, stop, 1),
            ("range", &[start, stop, step]) if step != 0 => (start, stop, step),
            ("range", _) => invalid!("write range(stop), range(start, stop) or range(start, stop, step)"),
            (_, &[low, high]) => {
                let powers =
                    (0..63).map(|exponent| 1 << exponent).filter(|power| (low..=high).contains(power));
                return Ok(Term::List(powers.map(item).collect()));
            }
            _ => invalid!("write powers_of_two(lowest, highest)"),
        };
        let [start, stop, step] = [start, stop, step].map(i128::from);
        let count = ((stop - start + step - step.signum()) / step).max(0);
        self.spend(count.try_into().unwrap_or(usize::MAX))?;
        Ok(Term::List((0..count).map(|position| item((start + position * step) as i64)).collect()))
    }
}
