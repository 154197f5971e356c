//! Reads problems that people write: TOML problem files, and T1 files by way of them.

mod arguments;
mod arrays;
mod code;
mod convert;
mod expectations;
mod kernel;
mod macros;
mod node;
mod pragmas;
mod sections;
mod shaders;
mod sizes;
mod space;
mod t1;
mod t1_shape;
#[cfg(test)]
mod tests;
mod textures;
mod triton;
mod types;
mod values;

use std::collections::BTreeMap;
use std::path::Path;

use self::code::Annotations;
pub use self::convert::{Converted, convert};
use self::node::Node;
use crate::annotations::kernel_launcher::AnnotatedKernel;
use crate::capture::SearchPaths;
use crate::expr::Expr;
use crate::expr::python::{Budget, Names, Term};
use crate::metric::{MEASURED, Metric};
use crate::problem::{Input, Problem};
use crate::sources::{Locator, Origin};
use crate::text::{self, MIB};
use crate::{FileError, Invalid, invalid};

/// The JSON Schema of a problem file, for editors.
pub const SCHEMA: &str = include_str!("problem.schema.json");

const MAX_FILE_BYTES: u64 = 4 * MIB;

/// Each size of a file is a problem with its own copy of the sources.
const MAX_TOTAL_BYTES: u64 = 1024 * MIB;
const SETTINGS: [&str; 13] = [
    "key",
    "size",
    "max_sizes",
    "restrictions",
    "constants",
    "parameters",
    "arguments",
    "kernel",
    "reference",
    "checker",
    "counters",
    "metrics",
    "accuracy",
];

/// What a file holds.
pub struct Declared {
    /// One for each problem size.
    pub inputs: Vec<Input>,
    pub warnings: Vec<String>,
}

/// Whether it is a problem file or a T1 file, and so no capture.
pub fn is_one(path: &Path) -> bool {
    is_toml(path) || text::read_file(path, MAX_FILE_BYTES).is_ok_and(|text| t1::is_one(&text))
}

fn is_toml(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
}

/// Without `needs_code`, a T1 file whose kernel cannot be read gives its space and a warning.
pub fn read(path: &Path, paths: &SearchPaths, needs_code: bool) -> Result<Declared, FileError> {
    let read = || {
        let text = text::read_file(path, MAX_FILE_BYTES)?;
        if is_toml(path) {
            File { path, paths, origin: Origin::ProblemFile }.declared(&Node::from_toml(&text)?)
        } else {
            t1::read(&File { path, paths, origin: Origin::T1 }, &text, needs_code)
        }
    };
    read().map_err(|cause: Invalid| FileError::new(path, cause))
}

/// Reads settings that a program has put together, as if they were a problem file in `folder`.
pub fn read_settings(
    settings: &serde_json::Value,
    folder: &Path,
    paths: &SearchPaths,
) -> Result<Declared, Invalid> {
    let file = File { path: &folder.join("problem"), paths, origin: Origin::ProblemFile };
    file.declared(&Node::from_json(settings, "")?)
}

/// The file that is being read.
struct File<'a> {
    path: &'a Path,
    paths: &'a SearchPaths,
    origin: Origin,
}

impl File<'_> {
    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    fn declared(&self, root: &Node) -> Result<Declared, Invalid> {
        root.only(&SETTINGS)?.need("kernel")?;
        let sizes = sizes::read(root)?;
        let mut declared = Declared { inputs: Vec::new(), warnings: Vec::new() };
        let budget = Budget::for_sizes(sizes.len());
        let mut total_bytes = 0;
        let nodes_per_size = root.count_nodes() - root.need("size")?.count_nodes();
        for size in &sizes {
            budget.spend(nodes_per_size)?;
            let names = read_constants(root, size, &budget)?;
            let (root, wrappers) = sections::expand(self, root, &names)?;
            let annotations = Annotations { kernel: pragmas::read(self, &root, &names)?, wrappers };
            let (mut input, names) = self.space_only(&root, names, annotations.kernel.as_ref())?;
            for warning in code::read(self, &root, &names, &annotations, &mut input)? {
                if !declared.warnings.contains(&warning) {
                    declared.warnings.push(warning);
                }
            }
            input.problem.validate()?;
            total_bytes += input.problem.check_size()?;
            if total_bytes > MAX_TOTAL_BYTES {
                invalid!(
                    "its sizes, each with its sources, are together larger than the limit of {} MiB; spread them over several files",
                    MAX_TOTAL_BYTES / MIB
                );
            }
            declared.inputs.push(input);
        }
        Ok(declared)
    }

    /// The text of a source, by its path as the file writes it.
    fn read_source(&self, written: &Node) -> Result<String, Invalid> {
        written.blame(Locator::new(self.origin, self.folder(), self.paths).read(written.text()?))
    }

    fn space_only(
        &self,
        root: &Node,
        mut names: Names,
        annotated: Option<&AnnotatedKernel>,
    ) -> Result<(Input, Names), Invalid> {
        let space = space::read(root, &mut names, annotated.map(|kernel| &kernel.space))?;
        let key = match (root.get("key"), annotated) {
            (Some(key), _) => key.name()?,
            (None, Some(kernel)) => kernel.key.clone(),
            (None, None) => self.path.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
        };
        let metrics = read_metrics(root, names.duplicate()?)?;
        let problem = Problem { key, size: names.size, space, metrics, ..Problem::default() };
        problem.validate()?;
        Ok((Input { path: self.path.to_owned(), problem, data: BTreeMap::new() }, names))
    }
}

fn declare(names: &mut Names, name: &str, term: Term, node: &Node) -> Result<(), Invalid> {
    match names.terms.insert(name.to_owned(), term) {
        Some(_) => Err(node.error(format_args!("the name `{name}` is taken already"))),
        None => Ok(()),
    }
}

/// The names of the size and of the constants.
fn read_constants(root: &Node, size: &Node, budget: &Budget) -> Result<Names, Invalid> {
    let mut names = read_size(size, budget)?;
    for (name, node) in root.table("constants")? {
        let term = node.term(&names)?;
        declare(&mut names, name, term, node)?;
    }
    Ok(names)
}

/// A number, a list of up to three, or a table that names them.
fn read_size(node: &Node, budget: &Budget) -> Result<Names, Invalid> {
    let mut names = Names { budget: budget.clone(), ..Names::default() };
    let named = if node.is_table() { node.entries()? } else { &[] };
    let axes: Vec<_> = if node.is_table() {
        named.iter().map(|(_, axis)| axis).collect()
    } else {
        node.items().iter().collect()
    };
    if !(1..=3).contains(&axes.len()) {
        return Err(
            node.error("a size has one to three numbers; write several sizes as [{ n = 10 }, { n = 20 }]")
        );
    }
    for (position, axis) in axes.into_iter().enumerate() {
        let extent = Some(axis.count(&names)?).filter(|&extent| extent > 0);
        names.size.0[position] = extent.ok_or_else(|| axis.error("a size is at least 1"))?;
    }
    let axis = |position| Term::One(Expr::ProblemSize(position));
    names.terms.insert("problem_size".into(), Term::List((0..3).map(axis).collect()));
    for (position, (name, node)) in named.iter().enumerate() {
        declare(&mut names, name, axis(position), node)?;
    }
    Ok(names)
}

/// Each counter is a metric too. A metric can use those before it.
fn read_metrics(root: &Node, mut names: Names) -> Result<Vec<Metric>, Invalid> {
    names.terms.extend(MEASURED.map(|name| (name.to_owned(), Term::One(Expr::Parameter(name.into())))));
    let mut metrics = Vec::new();
    for (name, node) in root.table("counters")? {
        let metric = node.blame(Metric::of_counter(name, node.text()?))?;
        declare(&mut names, name, Term::One(metric.formula.clone()), node)?;
        metrics.push(metric);
    }
    for (name, node) in root.table("metrics")? {
        let formula = node.expression(&names)?;
        declare(&mut names, name, Term::One(formula.clone()), node)?;
        metrics.push(Metric { name: name.clone(), formula });
    }
    Ok(metrics)
}
