//! The expressions in Kernel Launcher's pragmas, which are written as in C.

use std::collections::HashMap;

use crate::annotations::c_syntax::Token;
use crate::device::Attributes;
use crate::expr::{Binary, Expr, MAX_TEXT_DEPTH, Scope, Unary};
use crate::problem::ProblemSize;
use crate::{Invalid, Value, invalid, unknown};

/// A name that `set` defines is written out at each use, so a few lines could otherwise fill the memory.
const MAX_NODES: usize = 10_000;
/// The binary operators, with those first that bind least.
const PRECEDENCE: [&[&str]; 5] =
    [&["||"], &["&&"], &["==", "!=", "<", ">", "<=", ">="], &["+", "-"], &["*", "/", "%"]];
const FUNCTIONS: [&str; 5] = ["round", "ceil", "floor", "div_ceil", "float"];

type Names<'a> = HashMap<&'a str, Expr>;

pub(super) struct Parser<'a> {
    rest: &'a [Token<'a>],
    depth: usize,
}

impl<'a> Parser<'a> {
    pub(super) fn new(tokens: &'a [Token<'a>]) -> Self {
        Self { rest: tokens, depth: 0 }
    }

    pub(super) fn next(&mut self) -> Option<Token<'a>> {
        self.rest.split_off_first().copied()
    }

    /// Passes over the next token if it is this one.
    pub(super) fn skip(&mut self, text: &str) -> bool {
        self.rest.first().is_some_and(|token| token.text == text) && self.next().is_some()
    }

    pub(super) fn expect(&mut self, text: &str) -> Result<(), Invalid> {
        if self.skip(text) { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    pub(super) fn name(&mut self) -> Result<&'a str, Invalid> {
        let name =
            self.rest.first().filter(|token| token.is_name()).ok_or_else(|| self.expected("a name"))?.text;
        self.next();
        Ok(name)
    }

    fn expected(&self, what: &str) -> Invalid {
        let found =
            self.rest.first().map_or("the end of the line".into(), |token| format!("`{}`", token.text));
        Invalid(format!("{what} is needed in the place of {found}"))
    }

    /// Items between round brackets.
    pub(super) fn list<T>(
        &mut self,
        item: impl FnMut(&mut Self) -> Result<T, Invalid>,
    ) -> Result<Vec<T>, Invalid> {
        self.expect("(")?;
        if self.skip(")") { Ok(Vec::new()) } else { self.items(item) }
    }

    /// One or more items, and the round bracket after them.
    pub(super) fn items<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T, Invalid>,
    ) -> Result<Vec<T>, Invalid> {
        let mut items = vec![item(self)?];
        while self.skip(",") {
            items.push(item(self)?);
        }
        self.expect(")").map(|()| items)
    }

    pub(super) fn constant(&mut self, names: &Names<'_>) -> Result<Value, Invalid> {
        let scope =
            Scope { parameters: &[], size: ProblemSize::default(), device: &Attributes(Default::default()) };
        let value = self
            .expression(names)?
            .evaluate(scope, &[])
            .map_err(|error| error.within("a constant is needed here"))?;
        match value {
            Value::Float(number) if !number.is_finite() => {
                invalid!("a finite number is needed here, not {number}")
            }
            value => Ok(value),
        }
    }

    pub(super) fn expression(&mut self, names: &Names<'_>) -> Result<Expr, Invalid> {
        self.nested(|parser| {
            let condition = parser.operation(0, names)?;
            if !parser.skip("?") {
                return Ok(condition);
            }
            let if_true = parser.expression(names)?;
            parser.expect(":")?;
            Ok(Expr::Select(vec![
                Expr::Unary(Unary::Not, condition.into()),
                if_true,
                parser.expression(names)?,
            ]))
        })
    }

    fn nested(&mut self, read: impl FnOnce(&mut Self) -> Result<Expr, Invalid>) -> Result<Expr, Invalid> {
        self.depth += 1;
        let expr = if self.depth > MAX_TEXT_DEPTH { Err(too_large()) } else { read(self) };
        self.depth -= 1;
        within_limits(expr?)
    }

    /// Operands that are joined by the operators of this level of [`PRECEDENCE`], or of later ones.
    fn operation(&mut self, level: usize, names: &Names<'_>) -> Result<Expr, Invalid> {
        let Some(operators) = PRECEDENCE.get(level) else { return self.operand(names) };
        let mut left = self.operation(level + 1, names)?;
        while let Some(operator) =
            operators.iter().find(|operator| self.skip(operator)).and_then(|operator| operator.parse().ok())
        {
            left = within_limits(binary(operator, left, self.operation(level + 1, names)?))?;
        }
        Ok(left)
    }

    fn operand(&mut self, names: &Names<'_>) -> Result<Expr, Invalid> {
        let missing = self.expected("an expression");
        let Some(token) = self.next() else { return Err(missing) };
        let text = token.text;
        if let Some(operator) = text.parse().ok().filter(|_| !token.is_name()) {
            self.nested(|parser| Ok(Expr::Unary(operator, parser.operand(names)?.into())))
        } else if text == "(" {
            self.expression(names).and_then(|inner| self.expect(")").map(|()| inner))
        } else if token.is_name() && self.rest.first().is_some_and(|next| next.text == "(") {
            call(text, &self.list(|parser| parser.expression(names))?)
        } else if token.is_name() {
            variable(text, names)
        } else if text.len() > 1 && text.starts_with(['"', '\'']) {
            Ok(unescaped(&text[1..text.len() - 1]).as_str().into())
        } else {
            Some(Value::parse(text))
                .filter(|number| !matches!(number, Value::Text(_)))
                .map(Expr::from)
                .ok_or(missing)
        }
    }
}

fn variable(name: &str, names: &Names<'_>) -> Result<Expr, Invalid> {
    let truth = || name.parse().ok().map(|truth| Value::Bool(truth).into());
    let attribute = || name.strip_prefix("DEVICE_")?.parse().ok().map(Expr::Device);
    names.get(name).cloned().or_else(truth).or_else(attribute).ok_or_else(|| {
        let mut known: Vec<_> = names.keys().collect();
        known.sort();
        unknown("name", name, known)
    })
}

fn call(name: &str, operands: &[Expr]) -> Result<Expr, Invalid> {
    match (name, operands, name.parse()) {
        (_, [operand], Ok(rounding)) => Ok(Expr::Unary(rounding, operand.clone().into())),
        ("float", [operand], _) => Ok(binary(Binary::Multiply, operand.clone(), Value::Float(1.0).into())),
        ("div_ceil", [dividend, divisor], _) => Ok(div_ceil(dividend.clone(), divisor.clone())),
        _ if FUNCTIONS.contains(&name) => invalid!("`{name}` cannot take {} arguments", operands.len()),
        _ => Err(unknown("function", name, FUNCTIONS)),
    }
}

/// In the operators that a capture can hold.
pub(super) fn div_ceil(dividend: Expr, divisor: Expr) -> Expr {
    let has_rest =
        binary(Binary::NotEqual, binary(Binary::Remainder, dividend.clone(), divisor.clone()), 0.into());
    binary(Binary::Add, binary(Binary::Divide, dividend, divisor), has_rest)
}

fn binary(operator: Binary, left: Expr, right: Expr) -> Expr {
    Expr::Binary(operator, left.into(), right.into())
}

fn unescaped(text: &str) -> String {
    let mut characters = text.chars();
    let next = || match characters.next()? {
        '\\' => characters.next().map(|escaped| match escaped {
            'n' => '\n',
            't' => '\t',
            'r' => '\r',
            other => other,
        }),
        plain => Some(plain),
    };
    std::iter::from_fn(next).collect()
}

fn within_limits(expr: Expr) -> Result<Expr, Invalid> {
    let (nodes, depth) = expr.extent();
    if nodes > MAX_NODES || depth > MAX_TEXT_DEPTH { Err(too_large()) } else { Ok(expr) }
}

fn too_large() -> Invalid {
    Invalid(format!("an expression may have {MAX_NODES} parts, nested {MAX_TEXT_DEPTH} deep"))
}
