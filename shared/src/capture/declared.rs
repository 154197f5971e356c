//! A kernel as an application declares it: its problem, and the capture of one of its launches.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use sha1::{Digest, Sha1};

use super::{SearchPaths, format, gather};
use crate::expr::Expr;
use crate::problem::{Launch, Problem, ProblemSize};
use crate::sources::{Locator, Origin};
use crate::space::Space;
use crate::wisdom::sanitize;
use crate::{FileError, Invalid, Value, invalid};

/// A file by its path, or text under a name.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Source {
    pub file: String,
    pub content: Option<String>,
}

impl Source {
    /// Its text. A file is looked for in the working folder and in `paths`.
    pub fn read(&self, paths: &SearchPaths) -> Result<String, Invalid> {
        self.content
            .clone()
            .map_or_else(|| Locator::new(Origin::Capture, Path::new(""), paths).read(&self.file), Ok)
    }
}

#[derive(Debug, Clone, Default)]
pub struct Declaration {
    pub key: String,
    pub space: Space,
    /// Without its sources and its arguments.
    pub launch: Launch,
    pub source: Source,
    pub headers: Vec<Source>,
}

/// One argument of a launch.
pub struct Recorded {
    pub type_name: String,
    pub is_array: bool,
    /// Of a scalar, or of an array before the launch.
    pub bytes: Vec<u8>,
    /// Of an array after the launch, if they differ.
    pub changed: Option<Vec<u8>>,
}

pub fn file_name(key: &str, size: ProblemSize) -> String {
    format!("{}_{size}.json", sanitize(key))
}

impl Declaration {
    /// Its problem, without arguments or a size. `sources` are those of a problem file that it came from.
    pub fn problem(
        &self,
        sources: Option<BTreeMap<String, String>>,
        paths: &SearchPaths,
    ) -> Result<Problem, Invalid> {
        let (mut launch, mut space) =
            (Launch { arguments: Vec::new(), ..self.launch.clone() }, self.space.clone());
        let is_finite =
            |value: &Value| value.to_float().is_ok_and(f64::is_finite) || matches!(value, Value::Text(_));
        if let Some(own) = space.parameters.iter().find(|own| {
            !own.values.iter().all(is_finite) || !own.priors.iter().all(|prior| prior.is_finite())
        }) {
            invalid!("parameter `{}`: its values and priors must be finite", own.name);
        }
        space.parameters.iter_mut().for_each(|own| own.drop_repeats());
        let sources = match sources {
            Some(_) if !self.headers.is_empty() => invalid!("a problem file names its own headers"),
            Some(sources) => sources,
            None => {
                // What a capture could not hold is refused now, and not when it is tuned.
                let compiled =
                    launch.template_arguments.iter().chain(launch.defines.values()).chain(&launch.flags);
                for expr in compiled.chain(launch.launch_expressions()).chain(&space.restrictions) {
                    format::expression(&expression(expr))?;
                }
                gather(
                    &mut launch,
                    &self.source,
                    &self.headers,
                    &space,
                    ProblemSize::default(),
                    Path::new(""),
                    paths,
                )?
            }
        };
        let problem =
            Problem { key: self.key.clone(), space, sources, launches: vec![launch], ..Problem::default() };
        problem.validate().map(|()| problem)
    }

    /// Writes a capture and its data files. The capture appears last, and whole.
    pub fn write(
        &self,
        size: ProblemSize,
        arguments: &[Recorded],
        folder: &Path,
    ) -> Result<PathBuf, FileError> {
        let path = folder.join(file_name(&self.key, size));
        let write = || {
            fs::create_dir_all(folder)?;
            let arguments =
                arguments.iter().map(|own| self.argument(own, folder)).collect::<io::Result<Json>>()?;
            let capture = json!({
                "key": self.key,
                "environment": {"tunefleet_version": env!("CARGO_PKG_VERSION")},
                "config_space": {"parameters": self.space.parameters, "restrictions": expressions(&self.space.restrictions)},
                "kernel": self.kernel(),
                "arguments": arguments,
                "problem_size": size,
            });
            crate::files::replace(&path, |mut file| writeln!(file, "{capture:#}"))
        };
        write().map_err(|error| FileError::new(&path, error)).map(|()| path)
    }

    fn kernel(&self) -> Json {
        let launch = &self.launch;
        let mut kernel = json!({
            "name": launch.kernel,
            "compile_flags": expressions(&launch.flags),
            "shared_memory": expression(&launch.shared_memory),
            "template_args": expressions(&launch.template_arguments),
            "headers": self.headers,
            "defines": launch.defines.iter().map(|(name, value)| (name, expression(value))).collect::<Json>(),
            "block_size": expressions(&launch.block),
            "grid_size": expressions(&launch.grid),
        });
        if !launch.is_plain_capture() {
            kernel["tunefleet"] = json!(launch.extensions);
        }
        match &self.source.content {
            Some(text) => kernel["source"] = json!(text),
            None => kernel["file"] = json!(self.source.file),
        }
        kernel
    }

    fn argument(
        &self,
        Recorded { type_name, is_array, bytes, changed }: &Recorded,
        folder: &Path,
    ) -> io::Result<Json> {
        if !is_array {
            return Ok(json!({"type": type_name, "kind": "scalar", "data": bytes}));
        }
        let mut argument = json!({"type": type_name, "kind": "array"});
        for (prefix, bytes) in
            [("", bytes)].into_iter().chain(changed.iter().map(|after| ("reference_", after)))
        {
            let hash = hex::encode(Sha1::digest(bytes));
            let name = format!("{:.200}_{hash:.16}.bin.gz", sanitize(&self.key));
            crate::files::replace(&folder.join(&name), |file: &File| {
                let mut packed = GzEncoder::new(file, Compression::fast());
                packed.write_all(bytes).and_then(|()| packed.try_finish())
            })?;
            (argument[format!("{prefix}hash")], argument[format!("{prefix}file")]) =
                (json!(hash), json!(name));
        }
        Ok(argument)
    }
}

fn expressions(list: &[Expr]) -> Json {
    list.iter().map(expression).collect()
}

fn expression(expr: &Expr) -> Json {
    let (operator, operands) = match expr {
        Expr::Literal(value) => return json!(value),
        Expr::Parameter(name) => ("parameter".into(), json!([name])),
        Expr::ProblemSize(axis) => ("problem_size".into(), json!([axis])),
        Expr::Device(attribute) => ("device_attribute".into(), json!([attribute])),
        Expr::Unary(op, operand) => (op.to_string(), json!([expression(operand)])),
        Expr::Binary(op, left, right) => (op.to_string(), json!([expression(left), expression(right)])),
        Expr::Select(operands) => ("select".into(), expressions(operands)),
        // A capture cannot hold Python's functions. An operator of this name makes any reader refuse it, with a
        // message that says so.
        Expr::Call(function, operands) => (format!("python {function}"), expressions(operands)),
    };
    json!({"operator": operator, "operands": operands})
}
