//! The JSON that Python writes, and its spelling of values.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::Deserialize;
use serde_json::Value as Json;

use crate::Value;

/// Python writes `NaN` and `Infinity`, which JSON lacks. These numbers stand for them, and no time can be either.
const NAN: f64 = 1.1e308;
const INFINITY: f64 = 1.2e308;

pub(super) fn to_plain_json(text: &str) -> Cow<'_, str> {
    static STRING_OR_CONSTANT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*"|NaN|Infinity"#).expect("a valid pattern"));
    if !text.contains("NaN") && !text.contains("Infinity") {
        return text.into();
    }
    STRING_OR_CONSTANT.replace_all(text, |found: &Captures<'_>| match &found[0] {
        "NaN" => format!("{NAN:e}"),
        "Infinity" => format!("{INFINITY:e}"),
        string => string.to_owned(),
    })
}

/// A parameter's value. `None`, lists and numbers that are not finite become the text that its kernel got.
pub(super) fn parameter_value(json: &Json) -> Value {
    match Value::deserialize(json) {
        Ok(Value::Float(NAN)) => "nan".into(),
        Ok(Value::Float(number)) if number.abs() == INFINITY => {
            if number > 0.0 { "inf" } else { "-inf" }.into()
        }
        Ok(value) => value,
        Err(_) => spell_json(json).as_str().into(),
    }
}

fn spell_json(json: &Json) -> String {
    match json {
        Json::Null => "None".into(),
        Json::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(spell_json)).join(", ")),
        Json::String(text) => format!("'{text}'"),
        other => Value::deserialize(other).map_or_else(|_| other.to_string(), |value| spell(&value)),
    }
}

/// What Python's `str` gives.
pub fn spell(value: &Value) -> String {
    let text = value.to_string();
    match (value, text.split_once('e')) {
        (Value::Bool(true), _) => "True".into(),
        (Value::Bool(false), _) => "False".into(),
        // Rust changes to an exponent where Python does, but writes it without a plus and without padding.
        (Value::Float(_), Some((digits, exponent))) => {
            format!("{digits}e{:+03}", exponent.parse::<i32>().unwrap_or(0))
        }
        _ => text,
    }
}
