//! The JSON of a capture.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value as Json;
use serde_json::error::Category;

use super::Source;
use crate::expr::{Expr, MAX_DEPTH};
use crate::problem::{Extensions, ProblemSize};
use crate::{Invalid, Value, invalid};

#[derive(Deserialize)]
#[serde(expecting = "a JSON object with `key`, `config_space`, `kernel` and `arguments`")]
pub(super) struct Capture {
    pub key: String,
    pub problem_size: ProblemSize,
    pub config_space: CapturedSpace,
    pub kernel: CapturedKernel,
    pub arguments: Vec<CapturedArgument>,
}

#[derive(Deserialize)]
pub(super) struct CapturedSpace {
    pub parameters: Vec<CapturedParameter>,
    #[serde(default)]
    pub restrictions: Vec<Json>,
}

#[derive(Deserialize)]
pub(super) struct CapturedParameter {
    pub name: String,
    pub values: Vec<Value>,
    pub priors: Option<Vec<f64>>,
    pub default: Value,
}

#[derive(Deserialize)]
pub(super) struct CapturedKernel {
    pub name: String,
    pub file: Option<String>,
    pub source: Option<String>,
    #[serde(default)]
    pub template_args: Vec<Json>,
    #[serde(default)]
    pub defines: BTreeMap<String, Json>,
    #[serde(default)]
    pub compile_flags: Vec<Json>,
    pub block_size: Vec<Json>,
    pub grid_size: Vec<Json>,
    pub shared_memory: Option<Json>,
    #[serde(default)]
    pub headers: Vec<Source>,
    /// Only tunefleet's own launcher writes this.
    #[serde(default, rename = "tunefleet")]
    pub extensions: Extensions,
}

#[derive(Deserialize)]
pub(super) struct CapturedArgument {
    #[serde(rename = "type")]
    pub type_name: String,
    pub kind: String,
    pub data: Option<Vec<u8>>,
    file: Option<String>,
    hash: Option<String>,
    reference_file: Option<String>,
    reference_hash: Option<String>,
}

impl CapturedArgument {
    /// The name and hash of the input file, then of the reference file if there is one.
    pub(super) fn files(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        let both = [(&self.file, &self.hash), (&self.reference_file, &self.reference_hash)];
        both.into_iter().map_while(|(file, hash)| Some((file.as_deref()?, hash.as_deref())))
    }
}

impl Capture {
    pub(super) fn parse(text: &str) -> Result<Self, Invalid> {
        serde_json::from_str(text).map_err(|error| {
            Invalid(match error.classify() {
                Category::Eof => format!("the capture is truncated ({error}); capture the kernel again"),
                Category::Data => format!("not a Kernel Launcher capture: {error}"),
                _ => format!("not valid JSON: {error}"),
            })
        })
    }
}

pub(super) fn expression(json: &Json) -> Result<Expr, Invalid> {
    nested_expression(json, 1)
}

fn nested_expression(json: &Json, depth: usize) -> Result<Expr, Invalid> {
    if depth > MAX_DEPTH {
        invalid!("the expression nests deeper than the limit of {MAX_DEPTH}");
    }
    let (Some(operator), Some(operands)) = (json["operator"].as_str(), json["operands"].as_array()) else {
        let literal = Value::deserialize(json).map(Expr::Literal);
        return literal
            .map_err(|_| Invalid("an expression is a literal or has `operator` and `operands`".into()));
    };
    let inner = |json: &Json| nested_expression(json, depth + 1);
    Ok(match (operator, operands.as_slice(), operator.parse(), operator.parse()) {
        ("parameter", [Json::String(name)], ..) => Expr::Parameter(name.clone()),
        ("problem_size", [Json::Number(axis)], ..) if axis.is_u64() => {
            Expr::ProblemSize(axis.as_u64().unwrap_or_default() as usize)
        }
        ("device_attribute", [Json::String(name)], ..) => {
            Expr::Device(name.parse().map_err(|_| Invalid(format!("unknown device attribute `{name}`")))?)
        }
        ("select", [_, _, ..], ..) => Expr::Select(operands.iter().map(inner).collect::<Result<_, _>>()?),
        (_, [operand], Ok(op), _) => Expr::Unary(op, inner(operand)?.into()),
        (_, [left, right], _, Ok(op)) => Expr::Binary(op, inner(left)?.into(), inner(right)?.into()),
        ("parameter" | "problem_size" | "device_attribute" | "select", ..)
        | (_, _, Ok(_), _)
        | (.., Ok(_)) => {
            invalid!("operator `{operator}` has the wrong operands")
        }
        _ => invalid!("unknown operator `{operator}`"),
    })
}
