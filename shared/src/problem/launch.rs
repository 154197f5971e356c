//! One kernel launch, and what it becomes for one configuration.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Argument, Language, Passing, Problem};
use crate::device::BackendKind;
use crate::expr::{Expr, Scope};
use crate::space::Config;
use crate::{Invalid, Value, invalid, is_default};

/// Kernel Tuner defines this macro, and sources test it to leave out the fall-backs of their own builds.
pub(crate) const TUNER_MACRO: &str = "kernel_tuner";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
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
    #[serde(default, skip_serializing_if = "is_default")]
    pub language: Language,
    /// What to copy to `__constant__` and `__device__` variables, or to a shader's specialization constants, by
    /// their names.
    #[serde(default, skip_serializing_if = "is_default")]
    pub symbols: BTreeMap<String, Argument>,
    /// The program that compiles it, if not the language's usual one. For a CUDA kernel it is an nvcc.
    #[serde(default, skip_serializing_if = "is_default")]
    pub compiler: Option<Expr>,
    /// A command whose output takes the place of `source`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub generator: Vec<Expr>,
    /// The host function returns a result: its own time in milliseconds, or a checker's verdict.
    #[serde(default, skip_serializing_if = "is_default")]
    pub returns: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub extensions: Extensions,
    /// Present if its CUDA source is also HIP. These take the place of `flags` on AMD's GPUs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hip_flags: Option<Vec<Expr>>,
    /// For Triton, a text for each of the kernel's parameters: a type such as `*fp16:16`, or a constant in Python.
    #[serde(default, skip_serializing_if = "is_default")]
    pub signature: Vec<Expr>,
}

/// What a CUDA launch can have, and Kernel Launcher cannot give it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Extensions {
    /// The blocks of a cluster.
    pub cluster: Option<[Expr; 3]>,
    /// The percentage of a multiprocessor's L1 cache that should serve as shared memory.
    pub carveout: Option<Expr>,
    /// Whether all blocks are resident at once. By default they are if the kernel has a barrier across its grid.
    pub cooperative: Option<bool>,
    /// Marks a capture of an application that is not bound by Kernel Launcher's limits.
    pub lifts_limits: bool,
}

/// With the problem's sources, all that the compiler gets. Equal builds give equal binaries.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Build {
    pub source: String,
    pub pre_includes: Vec<String>,
    /// The kernel's name with its template arguments. A capture's is cast to the types of its arguments.
    pub name_expression: String,
    pub flags: Vec<String>,
    /// `NAME=value`.
    pub defines: Vec<String>,
    pub language: Language,
    pub compiler: Option<String>,
    pub generator: Vec<String>,
    /// For host code and shaders: how each argument is passed.
    pub passing: Vec<Passing>,
    pub returns: bool,
    /// See [`Launch::signature`].
    pub signature: Vec<String>,
    /// See [`Extensions::lifts_limits`].
    pub lifts_limits: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Geometry {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// The dynamic shared memory, in bytes.
    pub shared_memory: u32,
    /// These three are as in [`Extensions`].
    #[serde(default, skip_serializing_if = "is_default")]
    pub cluster: Option<[u32; 3]>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub carveout: Option<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cooperative: Option<bool>,
}

impl Launch {
    /// Whether Kernel Launcher will launch it, so that its limits hold.
    pub fn is_plain_capture(&self) -> bool {
        self.language == Language::Captured && self.extensions == Extensions::default()
    }

    /// Whether it is a kernel that nvcc compiles, and not NVRTC.
    pub fn uses_nvcc(&self) -> bool {
        self.language == Language::Cuda && self.compiler.is_some()
    }

    /// The launch as a back end compiles it. Only a kernel that is both CUDA and HIP depends on that.
    pub fn on(&self, backend: BackendKind) -> Cow<'_, Self> {
        match &self.hip_flags {
            Some(flags) if backend == BackendKind::Hip => Cow::Owned(Self {
                language: Language::Hip,
                flags: flags.clone(),
                hip_flags: None,
                ..self.clone()
            }),
            _ => Cow::Borrowed(self),
        }
    }

    pub fn build(&self, scope: Scope<'_>, config: &Config) -> Result<Build, Invalid> {
        let captured = self.language == Language::Captured;
        let text = |expr: &Expr| {
            Ok::<_, Invalid>(match expr.evaluate(scope, &config.0)? {
                value if captured => value.to_source(),
                // A bool becomes 1 or 0, since `#if true` is false to C's preprocessor.
                Value::Bool(value) => u8::from(value).to_string(),
                value => value.to_string(),
            })
        };
        let template_argument = |expr: &Expr| match expr.evaluate(scope, &config.0)? {
            Value::Text(text) => Ok(text.to_string()),
            Value::Int(value) => Ok(format!("(long){value}")),
            Value::Bool(value) => Ok(format!("(bool){value}")),
            Value::Float(value) => invalid!("the float {value} cannot be a template argument"),
        };
        let template: Vec<_> =
            self.template_arguments.iter().map(template_argument).collect::<Result<_, _>>()?;
        let template = if template.is_empty() { String::new() } else { format!("<{}>", template.join(",")) };
        let mut name_expression = format!("{}{template}", self.kernel);
        let mut flags: Vec<String> = self.flags.iter().map(text).collect::<Result<_, _>>()?;
        if captured {
            let types = self.arguments.iter().filter_map(|argument| match argument {
                Argument::Scalar { type_name, .. } | Argument::Array { type_name, .. } => {
                    Some(type_name.as_str())
                }
                _ => None,
            });
            name_expression = format!("(void(*)({})){name_expression}", types.collect::<Vec<_>>().join(","));
        } else {
            let words = |flag: &String| {
                shlex::split(flag).ok_or_else(|| Invalid(format!("the flag `{flag}` has an open quote")))
            };
            flags = flags.iter().map(words).collect::<Result<Vec<_>, _>>()?.concat();
        }
        flags.retain(|flag| !flag.is_empty());
        let defines = self.defines.iter().map(|(name, expr)| Ok(format!("{name}={}", text(expr)?)));
        let mut defines: Vec<String> = defines.collect::<Result<_, Invalid>>()?;
        if !captured && self.language.has_macros() && !self.defines.contains_key(TUNER_MACRO) {
            defines.push(format!("{TUNER_MACRO}=1"));
        }
        let shapes_call = self.language.is_host_code() || self.language.is_shader();
        let described = self.arguments.iter().filter(|_| shapes_call);
        Ok(Build {
            source: self.source.clone(),
            pre_includes: self.pre_includes.clone(),
            name_expression,
            flags,
            defines,
            language: self.language,
            compiler: self.compiler.as_ref().map(text).transpose()?,
            generator: self.generator.iter().map(text).collect::<Result<_, _>>()?,
            passing: described.map(|argument| argument.passing(scope, config)).collect::<Result<_, _>>()?,
            returns: self.returns,
            signature: self.signature.iter().map(text).collect::<Result<_, _>>()?,
            lifts_limits: captured && !self.is_plain_capture(),
        })
    }

    pub(crate) fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let compiled = self.template_arguments.iter().chain(self.defines.values()).chain(&self.flags);
        let compiled = compiled.chain(self.hip_flags.iter().flatten()).chain(&self.signature);
        compiled.chain(&self.compiler).chain(&self.generator).chain(self.launch_expressions())
    }

    /// The expressions that shape the launch and not the code.
    pub(crate) fn launch_expressions(&self) -> impl Iterator<Item = &Expr> {
        let arguments = self.arguments.iter().chain(self.symbols.values()).flat_map(Argument::expressions);
        let extensions = self.extensions.cluster.iter().flatten().chain(&self.extensions.carveout);
        self.block.iter().chain(&self.grid).chain([&self.shared_memory]).chain(extensions).chain(arguments)
    }

    pub fn geometry(&self, scope: Scope<'_>, config: &Config) -> Result<Geometry, Invalid> {
        Ok(Geometry {
            grid: sides("grid size", &self.grid, scope, config)?,
            block: sides("block size", &self.block, scope, config)?,
            shared_memory: count("shared memory", &self.shared_memory, scope, config)?,
            ..self.extensions.geometry(scope, config)?
        })
    }

    pub(super) fn validate(&self, problem: &Problem, scope: Scope<'_>) -> Result<(), Invalid> {
        for expr in self.expressions() {
            expr.bind(scope).map_err(|error| error.within("kernel"))?;
        }
        let mut files = self.pre_includes.iter().chain(self.generator.is_empty().then_some(&self.source));
        if let Some(name) = files.find(|name| !problem.sources.contains_key(*name)) {
            invalid!("the source `{name}` is not part of the problem");
        }
        let mut buffers = self
            .arguments
            .iter()
            .chain(self.symbols.values())
            .flat_map(Argument::parts)
            .filter_map(Argument::buffer);
        if buffers.any(|buffer| buffer >= problem.buffers.len()) {
            invalid!("an argument names a buffer that the problem lacks");
        }
        Ok(())
    }
}

impl Extensions {
    /// A geometry in which only what these decide is filled in.
    pub fn geometry(&self, scope: Scope<'_>, config: &Config) -> Result<Geometry, Invalid> {
        let cluster =
            self.cluster.as_ref().map(|cluster| sides("cluster size", cluster, scope, config)).transpose()?;
        let carveout =
            self.carveout.as_ref().map(|percent| count("carveout", percent, scope, config)).transpose()?;
        if let Some(percent) = carveout.filter(|&percent| percent > 100) {
            invalid!("carveout: {percent} is no percentage");
        }
        // A cluster of one block is none, so that devices without clusters can run it.
        let cluster = cluster.filter(|&cluster| cluster != [1; 3]);
        Ok(Geometry { cluster, carveout, cooperative: self.cooperative, ..Geometry::default() })
    }
}

fn count(what: &str, expr: &Expr, scope: Scope<'_>, config: &Config) -> Result<u32, Invalid> {
    let value = expr
        .evaluate(scope, &config.0)
        .and_then(|value| value.to_int())
        .map_err(|error| error.within(what))?;
    u32::try_from(value).map_err(|_| Invalid(format!("{what}: {value} is out of range")))
}

fn sides(what: &str, axes: &[Expr; 3], scope: Scope<'_>, config: &Config) -> Result<[u32; 3], Invalid> {
    let [x, y, z] = axes.each_ref().map(|side| count(what, side, scope, config));
    Ok([x?, y?, z?])
}

impl Geometry {
    pub fn plain(grid: [u32; 3], block: [u32; 3]) -> Self {
        Self { grid, block, ..Self::default() }
    }
}

impl std::fmt::Display for Geometry {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { grid, block, shared_memory, cluster, carveout, cooperative } = self;
        write!(f, "grid {grid:?}, block {block:?}, {shared_memory} bytes of dynamic shared memory")?;
        cluster.iter().try_for_each(|cluster| write!(f, ", cluster {cluster:?}"))?;
        carveout.iter().try_for_each(|percent| write!(f, ", a carve-out of {percent}%"))?;
        f.write_str(if *cooperative == Some(true) { ", cooperative" } else { "" })
    }
}

impl Build {
    /// Its macros, each as a `#define` line.
    pub fn macro_lines(&self) -> impl Iterator<Item = String> {
        self.defines.iter().map(|define| format!("#define {}\n", define.replacen('=', " ", 1)))
    }
}
