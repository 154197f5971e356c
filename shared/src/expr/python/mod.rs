//! Reads expressions in Python's syntax. They are parsed and translated, and never executed.

mod budget;
mod calls;
mod membership;
#[cfg(test)]
mod tests;
mod translate;
mod wide;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::LazyLock;

use regex::Regex;

pub(crate) use self::budget::Budget;
use self::translate::{Translator, measure};
use super::{Binary, Expr, Function, Scope, Unary};
use crate::device::Attributes;
use crate::problem::ProblemSize;
use crate::space::Parameter;
use crate::{Invalid, Value, invalid};

const MAX_BYTES: usize = 1 << 20;
/// The most operators in one expression. A chain of them is a tree as deep as the chain is long, and freeing that
/// tree recurses.
const MAX_OPERATORS: usize = 2000;

/// What a piece of Python stands for. Lists exist only while a file is read.
#[derive(Debug, Clone)]
pub(crate) enum Term {
    One(Expr),
    List(Vec<Term>),
    /// A parameter that also stands for its list of values, as in T1's `max(width)`.
    Parameter(Rc<Tunable>),
    /// An array that can be read as `name[i]`.
    Array(String),
    /// An integer that does not fit in 64 bits with a sign.
    Wide(i128),
}

#[derive(Debug)]
pub(crate) struct Tunable {
    name: String,
    pub values: Vec<Value>,
    has_text: bool,
    has_bool: bool,
}

impl Term {
    pub(crate) fn parameter(Parameter { name, values, .. }: &Parameter) -> Self {
        Self::Parameter(Rc::new(Tunable {
            name: name.clone(),
            values: values.clone(),
            has_text: values.iter().any(|value| matches!(value, Value::Text(_))),
            has_bool: values.iter().any(|value| matches!(value, Value::Bool(_))),
        }))
    }

    pub(crate) fn one(self) -> Result<Expr, Invalid> {
        match self {
            Self::One(expr) => Ok(expr),
            Self::Parameter(tunable) => Ok(Expr::Parameter(tunable.name.clone())),
            Self::Array(name) => invalid!("`{name}` is an array; write `{name}[i]`"),
            Self::List(_) => invalid!("one value is needed here, not a list"),
            Self::Wide(number) => {
                invalid!("cannot compute with {number}, which does not fit in 64 bits with a sign")
            }
        }
    }

    /// Like [`Term::one`], for what is stored in an argument. A wide integer becomes its digits.
    pub(crate) fn stored(self) -> Result<Expr, Invalid> {
        match self {
            Self::Wide(number) => Ok(number.to_string().as_str().into()),
            other => other.one(),
        }
    }

    /// Whether it is text, or a parameter of which some value is.
    fn may_be_text(&self) -> bool {
        match self {
            Self::One(expr) => {
                matches!(expr, Expr::Literal(Value::Text(_)) | Expr::Call(Function::Str | Function::Item, _))
            }
            Self::Parameter(tunable) => tunable.has_text,
            Self::List(_) | Self::Array(_) | Self::Wide(_) => false,
        }
    }

    fn list(self, budget: &Budget) -> Result<Vec<Self>, Invalid> {
        if self.may_be_text() {
            invalid!("a list is needed here, and not text");
        }
        match self {
            Self::List(items) => Ok(items),
            Self::Parameter(tunable) => {
                budget.spend(tunable.values.len())?;
                Ok(tunable.values.iter().map(|value| Self::One(value.clone().into())).collect())
            }
            Self::One(_) | Self::Array(_) | Self::Wide(_) => {
                invalid!("a list is needed here, such as [1, 2, 4] or range(1, 9)")
            }
        }
    }
}

/// The names that expressions may use.
#[derive(Default)]
pub(crate) struct Names {
    pub size: ProblemSize,
    pub terms: BTreeMap<String, Term>,
    pub budget: Budget,
}

impl Names {
    /// A copy to add names to. Copying is paid for from the budget, which the two share.
    pub(crate) fn duplicate(&self) -> Result<Self, Invalid> {
        self.budget.spend(self.terms.values().map(|term| measure(term).0).sum())?;
        Ok(Self { size: self.size, terms: self.terms.clone(), budget: self.budget.clone() })
    }

    pub(crate) fn term(&self, text: &str) -> Result<Term, Invalid> {
        static OPERATOR: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"[-+*/%@&|^<>(\[]|\.\s*[^\d\s]|\b(if|not|lambda)\b").expect("a valid pattern")
        });
        if text.len() > MAX_BYTES {
            invalid!("the expression is longer than the limit of {} MiB", MAX_BYTES >> 20);
        }
        if text.len() > MAX_OPERATORS && OPERATOR.find_iter(text).count() > MAX_OPERATORS {
            invalid!("the expression has more than the limit of {MAX_OPERATORS} operators");
        }
        self.budget.spend(text.len())?;
        // Brackets around the text let it span lines, and make `1, 2` a list.
        let parsed = ruff_python_parser::parse_expression(&format!("({text}\n)")).map_err(|error| {
            let hint = if text.contains("&&") || text.contains("||") { "; write `and` and `or`" } else { "" };
            Invalid(format!("`{text:.200}` is not a Python expression: {}{hint}", error.error))
        })?;
        Translator::new(self).translate(parsed.expr())
    }

    pub(crate) fn expression(&self, text: &str) -> Result<Expr, Invalid> {
        self.term(text)?.one()
    }

    /// A list of values that depend on no parameter.
    pub(crate) fn values(&self, text: &str) -> Result<Vec<Value>, Invalid> {
        self.term(text)?
            .list(&self.budget)?
            .into_iter()
            .map(|item| self.finite_constant(&item.one()?))
            .collect()
    }

    /// Text in which `{expression}` stands for its value, and `{{` and `}}` for braces.
    pub(crate) fn template(&self, text: &str) -> Result<Expr, Invalid> {
        self.fill_in(text, |_| false)
    }

    /// Like [`Names::template`], for a compiler's flag. In the definition of a macro a bool is 1 or 0, since
    /// to C's preprocessor `true` is as false as any other word. `follows_define` says that `-D` came before it.
    pub(crate) fn flag(&self, text: &str, follows_define: bool) -> Result<Expr, Invalid> {
        static OPEN_DEFINITION: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(^|\s)(-D|--define-macro)[ =]?\S*$").expect("a valid pattern"));
        self.fill_in(text, |before| follows_define || OPEN_DEFINITION.is_match(before))
    }

    /// `is_in_macro` gets the text before an expression.
    fn fill_in(&self, text: &str, is_in_macro: impl Fn(&str) -> bool) -> Result<Expr, Invalid> {
        static PIECE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\{\{|\}\}|\{([^{}]+)\}|[^{}]+|[{}]").expect("a valid pattern"));
        let piece = |found: regex::Captures<'_>| match (&found[0], found.get(1)) {
            (_, Some(inner)) => {
                let value = self.expression(inner.as_str())?;
                let is_truth = self.may_be_bool(&value) && is_in_macro(&text[..inner.start() - 1]);
                Ok(if is_truth {
                    spell_bools(value, ["1", "0"])
                } else {
                    Expr::Call(Function::Str, vec![value])
                })
            }
            ("{" | "}", _) => invalid!("`{text:.200}` has a single brace; write it twice"),
            (braces @ ("{{" | "}}"), _) => Ok(braces[..1].into()),
            (plain, _) => Ok(plain.into()),
        };
        let mut pieces: Vec<Expr> = PIECE.captures_iter(text).map(piece).collect::<Result<_, _>>()?;
        Ok(if pieces.len() > 1 {
            Expr::Call(Function::Add, pieces)
        } else {
            pieces.pop().unwrap_or("".into())
        })
    }

    fn may_be_bool(&self, expr: &Expr) -> bool {
        match expr {
            Expr::Literal(value) => matches!(value, Value::Bool(_)),
            Expr::Parameter(name) => matches!(
                self.terms.get(name),
                Some(Term::Parameter(tunable)) if tunable.has_bool
            ),
            Expr::Binary(..) | Expr::Unary(Unary::Not, _) | Expr::Call(Function::In, _) => true,
            Expr::Select(operands) => operands[1..].iter().any(|option| self.may_be_bool(option)),
            Expr::Call(Function::And | Function::Or | Function::Min | Function::Max, operands) => {
                operands.iter().any(|operand| self.may_be_bool(operand))
            }
            _ => false,
        }
    }

    /// Like [`Names::constant`], for a value that is stored as it is.
    pub(crate) fn finite_constant(&self, expr: &Expr) -> Result<Value, Invalid> {
        match self.constant(expr)? {
            Value::Float(number) if !number.is_finite() => {
                invalid!("a finite number is needed here, not {number}")
            }
            value => Ok(value),
        }
    }

    /// The value of an expression that reads no parameter and nothing of the device.
    pub(crate) fn constant(&self, expr: &Expr) -> Result<Value, Invalid> {
        let mut open = None;
        expr.walk(&mut |node| match node {
            Expr::Parameter(name) => open = Some(name.clone()),
            Expr::Device(attribute) => open = Some(format!("device.{attribute}")),
            _ => {}
        });
        if let Some(name) = open {
            invalid!("this must be known before tuning, so it cannot depend on `{name}`");
        }
        expr.evaluate(Scope { parameters: &[], size: self.size, device: &Attributes(BTreeMap::new()) }, &[])
    }
}

/// A value as text, with these words for true and for false.
fn spell_bools(value: Expr, [yes, no]: [&str; 2]) -> Expr {
    let text = Expr::Call(Function::Str, vec![value]);
    let differs_from =
        |word: &str| Expr::Binary(Binary::NotEqual, text.clone().into(), Expr::from(word).into());
    let unless_true = Expr::Select(vec![differs_from("false"), no.into(), text.clone()]);
    Expr::Select(vec![differs_from("true"), yes.into(), unless_true])
}
