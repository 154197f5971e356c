//! A file's settings as a tree in which every node knows where it was written.

use std::rc::Rc;

use serde::Deserialize;
use serde_json::Value as Json;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::expr::Expr;
use crate::expr::python::{Names, Term};
use crate::text::require_utf8;
use crate::{Invalid, Value, unknown};

#[derive(Clone)]
pub(super) struct Node {
    /// Such as `line 12`.
    pub place: Rc<str>,
    pub kind: Kind,
}

#[derive(Clone)]
pub(super) enum Kind {
    Value(Value),
    List(Vec<Node>),
    /// In the order of the file.
    Table(Vec<(String, Node)>),
}

impl Node {
    pub(super) fn from_toml(text: &str) -> Result<Self, Invalid> {
        let breaks: Vec<usize> = text.match_indices('\n').map(|(at, _)| at).collect();
        let place = |at: usize| format!("line {}", breaks.partition_point(|&end| end < at) + 1);
        let table = DeTable::parse(text).map_err(|error| {
            Invalid(error.message().to_owned()).within(place(error.span().map_or(0, |span| span.start)))
        })?;
        let root = Self::convert(&Spanned::new(0..0, DeValue::Table(table.into_inner())), &place)?;
        Ok(Self { place: "at the top".into(), ..root })
    }

    fn convert(toml: &Spanned<DeValue<'_>>, place: &impl Fn(usize) -> String) -> Result<Self, Invalid> {
        let here = place(toml.span().start);
        let value = |value: Option<Value>| {
            value
                .map(Kind::Value)
                .ok_or_else(|| Invalid("this is no finite number of 64 bits".into()).within(&here))
        };
        let kind = match toml.get_ref() {
            DeValue::String(text) => {
                Kind::Value(require_utf8(text).map_err(|error| error.within(&here))?.into())
            }
            DeValue::Boolean(truth) => Kind::Value(Value::Bool(*truth)),
            // What a `Value` cannot hold becomes the text of an expression.
            DeValue::Integer(whole) => {
                let wide = || {
                    u64::from_str_radix(whole.as_str(), whole.radix())
                        .map(|wide| wide.to_string().as_str().into())
                };
                value(
                    i64::from_str_radix(whole.as_str(), whole.radix())
                        .map(Value::Int)
                        .or_else(|_| wide())
                        .ok(),
                )?
            }
            DeValue::Float(real) if real.as_str().ends_with(['f', 'n']) => Kind::Value(real.as_str().into()),
            DeValue::Float(real) => {
                value(real.as_str().parse().ok().filter(|n: &f64| n.is_finite()).map(Value::Float))?
            }
            DeValue::Datetime(_) => value(None)?,
            DeValue::Array(items) => {
                Kind::List(items.iter().map(|item| Self::convert(item, place)).collect::<Result<_, _>>()?)
            }
            DeValue::Table(table) => {
                let mut entries: Vec<_> = table.iter().collect();
                entries.sort_by_key(|(key, _)| key.span().start);
                let entries = entries
                    .into_iter()
                    .map(|(key, item)| Ok((key.get_ref().to_string(), Self::convert(item, place)?)));
                Kind::Table(entries.collect::<Result<_, Invalid>>()?)
            }
        };
        Ok(Self { place: here.into(), kind })
    }

    /// The place of a setting is its path, such as `arguments.x.type`. That of the root is empty.
    pub(super) fn from_json(json: &Json, path: &str) -> Result<Self, Invalid> {
        let place: Rc<str> = if path.is_empty() { "at the top".into() } else { path.into() };
        let entry = |(name, item): (&String, &Json)| {
            let inner = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
            Ok((name.clone(), Self::from_json(item, &inner)?))
        };
        let kind = match json {
            Json::Object(table) => Kind::Table(table.iter().map(entry).collect::<Result<_, Invalid>>()?),
            Json::Array(items) => {
                Kind::List(items.iter().map(|item| Self::from_json(item, path)).collect::<Result<_, _>>()?)
            }
            value => Kind::Value(
                Value::deserialize(value).map_err(|error| Invalid(error.to_string()).within(&place))?,
            ),
        };
        Ok(Self { place, kind })
    }

    pub(super) fn error(&self, reason: impl ToString) -> Invalid {
        Invalid(reason.to_string()).within(&self.place)
    }

    /// Says that a failure is this node's.
    pub(super) fn blame<T>(&self, result: Result<T, Invalid>) -> Result<T, Invalid> {
        result.map_err(|error| self.error(error))
    }

    pub(super) fn value(&self) -> Result<&Value, Invalid> {
        match &self.kind {
            Kind::Value(value) => Ok(value),
            _ => Err(self.error("one value is needed here, not a list or a table")),
        }
    }

    pub(super) fn text(&self) -> Result<&str, Invalid> {
        match self.value()? {
            Value::Text(text) => Ok(text),
            other => Err(self.error(format_args!("text in quotes is needed here, not {other}"))),
        }
    }

    /// Text that is not empty.
    pub(super) fn name(&self) -> Result<String, Invalid> {
        Some(self.text()?)
            .filter(|text| !text.trim().is_empty())
            .map(str::to_owned)
            .ok_or_else(|| self.error("a name cannot be empty"))
    }

    /// The items of a list, or else the node itself.
    pub(super) fn items(&self) -> &[Self] {
        match &self.kind {
            Kind::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    /// How many nodes it has, with itself.
    pub(super) fn count_nodes(&self) -> usize {
        1 + match &self.kind {
            Kind::Value(_) => 0,
            Kind::List(items) => items.iter().map(Self::count_nodes).sum(),
            Kind::Table(entries) => entries.iter().map(|(_, node)| node.count_nodes()).sum(),
        }
    }

    pub(super) fn is_table(&self) -> bool {
        matches!(self.kind, Kind::Table(_))
    }

    pub(super) fn entries(&self) -> Result<&[(String, Self)], Invalid> {
        match &self.kind {
            Kind::Table(entries) => Ok(entries),
            _ => Err(self.error("a table is needed here, as in { name = value }")),
        }
    }

    /// Fails unless it is a table of only these settings.
    pub(super) fn only(&self, known: &[&str]) -> Result<&Self, Invalid> {
        match self.entries()?.iter().find(|(name, _)| !known.contains(&name.as_str())) {
            Some((name, node)) => Err(node.error(unknown("setting", name, known))),
            None => Ok(self),
        }
    }

    pub(super) fn get(&self, name: &str) -> Option<&Self> {
        let Kind::Table(entries) = &self.kind else { return None };
        entries.iter().find(|(own, _)| own == name).map(|(_, node)| node)
    }

    /// A node that counts as written where this one was.
    pub(super) fn beside(&self, kind: Kind) -> Self {
        Self { place: self.place.clone(), kind }
    }

    /// Gives a table's setting this value, or takes it out.
    pub(super) fn set(&mut self, name: &str, value: Option<Self>) {
        let Kind::Table(entries) = &mut self.kind else { return };
        match (entries.iter().position(|(own, _)| own == name), value) {
            (Some(at), Some(value)) => entries[at].1 = value,
            (Some(at), None) => drop(entries.remove(at)),
            (None, value) => entries.extend(value.map(|value| (name.to_owned(), value))),
        }
    }

    pub(super) fn need(&self, name: &str) -> Result<&Self, Invalid> {
        self.get(name).ok_or_else(|| self.error(format_args!("`{name}` is missing")))
    }

    /// The items of a setting that may be left out.
    pub(super) fn list(&self, name: &str) -> &[Self] {
        self.get(name).map_or(&[], Self::items)
    }

    /// The entries of a table that may be left out.
    pub(super) fn table(&self, name: &str) -> Result<&[(String, Self)], Invalid> {
        self.get(name).map_or(Ok(&[]), Self::entries)
    }

    pub(super) fn truth(&self, name: &str) -> Result<Option<bool>, Invalid> {
        let read = |node: &Self| match node.value()? {
            Value::Bool(truth) => Ok(*truth),
            _ => Err(node.error(format_args!("`{name}` is true or false, without quotes"))),
        };
        self.get(name).map(read).transpose()
    }

    /// One of these words, in any letter case.
    pub(super) fn word(&self, name: &str, words: &[&'static str]) -> Result<Option<&'static str>, Invalid> {
        let read = |node: &Self| {
            let text = node.text()?;
            let found = words.iter().copied().find(|word| word.eq_ignore_ascii_case(text));
            found.ok_or_else(|| node.error(unknown(name, text, words)))
        };
        self.get(name).map(read).transpose()
    }

    /// Text is Python, and any other value stands for itself.
    pub(super) fn term(&self, names: &Names) -> Result<Term, Invalid> {
        match &self.kind {
            Kind::Value(Value::Text(text)) => self.blame(names.term(text)),
            Kind::List(items) => {
                items.iter().map(|item| item.term(names)).collect::<Result<_, _>>().map(Term::List)
            }
            _ => Ok(Term::One(self.value()?.clone().into())),
        }
    }

    pub(super) fn expression(&self, names: &Names) -> Result<Expr, Invalid> {
        self.blame(self.term(names)?.one())
    }

    /// Like [`Node::expression`], for what is stored in an argument, which may be any `uint64`.
    pub(super) fn stored(&self, names: &Names) -> Result<Expr, Invalid> {
        self.blame(self.term(names)?.stored())
    }

    /// The expressions of a list, or the one of a single value.
    pub(super) fn expressions(&self, names: &Names) -> Result<Vec<Expr>, Invalid> {
        self.items().iter().map(|item| item.expression(names)).collect()
    }

    /// Text stands for itself, but for each `{expression}` in it.
    pub(super) fn template(&self, names: &Names) -> Result<Expr, Invalid> {
        self.blame(names.template(self.text()?))
    }

    pub(super) fn constant(&self, names: &Names) -> Result<Value, Invalid> {
        self.blame(names.finite_constant(&self.expression(names)?))
    }

    pub(super) fn number(&self, names: &Names) -> Result<f64, Invalid> {
        self.blame(self.constant(names)?.to_float())
    }

    pub(super) fn count(&self, names: &Names) -> Result<u64, Invalid> {
        let number = self.blame(self.constant(names)?.to_int())?;
        number.try_into().map_err(|_| self.error(format_args!("{number} is below 0")))
    }
}
