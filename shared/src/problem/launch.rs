//! One kernel launch, and what it becomes for one configuration.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Problem;
use crate::expr::{Expr, Scope};
use crate::space::Config;
use crate::{Invalid, Value, invalid};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Argument {
    Scalar {
        type_name: String,
        bytes: Vec<u8>,
    },
    /// `buffer` is a position in the problem's buffers.
    Array {
        type_name: String,
        buffer: usize,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    pub kernel: String,
    /// A name in the problem's sources, as are `pre_includes`.
    pub source: String,
    pub pre_includes: Vec<String>,
    pub template_arguments: Vec<Expr>,
    pub defines: BTreeMap<String, Expr>,
    pub flags: Vec<Expr>,
    pub block: [Expr; 3],
    pub grid: [Expr; 3],
    pub shared_memory: Expr,
    pub arguments: Vec<Argument>,
}

/// With the problem's sources, all that the compiler gets. Equal builds give equal binaries.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Build {
    pub source: String,
    pub pre_includes: Vec<String>,
    /// The kernel's name with its template arguments, cast to the types of its arguments.
    pub name_expression: String,
    pub flags: Vec<String>,
    /// `NAME=value`.
    pub defines: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Geometry {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// Dynamic, in bytes.
    pub shared_memory: u32,
}

impl Launch {
    pub fn build(&self, scope: Scope<'_>, config: &Config) -> Result<Build, Invalid> {
        let text = |expr: &Expr| Ok(expr.evaluate(scope, &config.0)?.to_source());
        let template_argument = |expr: &Expr| match expr.evaluate(scope, &config.0)? {
            Value::Text(text) => Ok(text.to_string()),
            Value::Int(value) => Ok(format!("(long){value}")),
            Value::Bool(value) => Ok(format!("(bool){value}")),
            Value::Float(value) => invalid!("the float {value} cannot be a template argument"),
        };
        let template: Vec<_> =
            self.template_arguments.iter().map(template_argument).collect::<Result<_, _>>()?;
        let template = if template.is_empty() { String::new() } else { format!("<{}>", template.join(",")) };
        let types = self.arguments.iter().map(|argument| match argument {
            Argument::Scalar { type_name, .. } | Argument::Array { type_name, .. } => type_name.as_str(),
        });
        let mut flags: Vec<String> = self.flags.iter().map(text).collect::<Result<_, Invalid>>()?;
        flags.retain(|flag| !flag.is_empty());
        let defines = self.defines.iter().map(|(name, expr)| Ok(format!("{name}={}", text(expr)?)));
        Ok(Build {
            source: self.source.clone(),
            pre_includes: self.pre_includes.clone(),
            name_expression: format!(
                "(void(*)({})){}{template}",
                types.collect::<Vec<_>>().join(","),
                self.kernel
            ),
            flags,
            defines: defines.collect::<Result<_, Invalid>>()?,
        })
    }

    pub fn geometry(&self, scope: Scope<'_>, config: &Config) -> Result<Geometry, Invalid> {
        let size = |what: &str, expr: &Expr| {
            let value =
                expr.evaluate(scope, &config.0).and_then(|v| v.to_int()).map_err(|e| e.within(what))?;
            u32::try_from(value).map_err(|_| Invalid(format!("{what}: {value} is out of range")))
        };
        let sizes =
            |what, [x, y, z]: &[Expr; 3]| Ok::<_, Invalid>([size(what, x)?, size(what, y)?, size(what, z)?]);
        Ok(Geometry {
            grid: sizes("grid size", &self.grid)?,
            block: sizes("block size", &self.block)?,
            shared_memory: size("shared memory", &self.shared_memory)?,
        })
    }

    pub(super) fn validate(&self, problem: &Problem, scope: Scope<'_>) -> Result<(), Invalid> {
        let compiled = self.template_arguments.iter().chain(self.defines.values()).chain(&self.flags);
        for expr in compiled.chain(&self.block).chain(&self.grid).chain([&self.shared_memory]) {
            expr.bind(scope).map_err(|error| error.within("kernel"))?;
        }
        let mut files = self.pre_includes.iter().chain([&self.source]);
        if let Some(name) = files.find(|name| !problem.sources.contains_key(*name)) {
            invalid!("the source `{name}` is not part of the problem");
        }
        let dangling =
            |a: &Argument| matches!(a, Argument::Array { buffer, .. } if *buffer >= problem.buffers.len());
        if self.arguments.iter().any(dangling) {
            invalid!("an argument names a buffer that the problem lacks");
        }
        Ok(())
    }
}

impl std::fmt::Display for Geometry {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { grid, block, shared_memory } = self;
        write!(f, "grid {grid:?}, block {block:?}, {shared_memory} bytes of dynamic shared memory")
    }
}
