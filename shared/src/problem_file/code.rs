//! Puts a problem's kernels, reference and checker together with their arguments and sources.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::node::Node;
use super::{File, arguments, expectations, kernel, macros, shaders};
use crate::annotations::c_syntax;
use crate::annotations::kernel_launcher::AnnotatedKernel;
use crate::device::BackendKind;

use crate::expr::python::Names;
use crate::problem::{Argument, Input, Language, Launch, MAX_ARGUMENTS, Method, Problem, Reference};
use crate::sources::{Collector, IncludeLists, Locator, possible_texts};

use crate::space::Space;
use crate::{Invalid, unknown};

const MAX_KERNELS: usize = 64;

/// What the annotations in a problem's sources add to its file.
#[derive(Default)]
pub(super) struct Annotations {
    pub kernel: Option<AnnotatedKernel>,
    /// What is compiled in the place of the sources that have sections, by their paths as the file writes them.
    pub wrappers: BTreeMap<String, String>,
}

/// Returns warnings.
pub(super) fn read(
    file: &File<'_>,
    root: &Node,
    names: &Names,
    annotations: &Annotations,
    input: &mut Input,
) -> Result<Vec<String>, Invalid> {
    let (Input { problem, data, .. }, kernels) = (input, root.need("kernel")?);
    if !(1..=MAX_KERNELS).contains(&kernels.items().len()) || root.table("arguments")?.len() > MAX_ARGUMENTS {
        return Err(kernels.error(format_args!(
            "a problem has 1 to {MAX_KERNELS} kernels, and up to {MAX_ARGUMENTS} arguments"
        )));
    }
    let language = kernel::language(kernels.items()[0].only(&kernel::SETTINGS)?)?;
    let data_dirs = file.paths.data_dir.as_deref().into_iter().chain([file.folder()]).collect();
    let space = with_values_of_reference(root, problem.space.clone());
    let declarations =
        arguments::Reader { names, space: &space, language, data_dirs, data, arrays: Vec::new() }
            .read(root, problem)?;
    problem.accuracy = expectations::accuracy(root, names, problem)?;

    let tables = ["kernel", "reference", "checker"].into_iter().flat_map(|name| root.list(name));
    let flags: Vec<_> = tables.map(|table| kernel::flags(table, names)).collect::<Result<_, _>>()?;
    let lists = IncludeLists::of(&flags, &problem.space, problem.size, true)?;
    let locator = Locator::new(file.origin, file.folder(), file.paths);
    let mut warnings = missing_folders(&lists, &locator);
    let space = problem.space.clone();
    let mut collector = Collector::new(locator, &lists);
    for (written, text) in &annotations.wrappers {
        collector.replace_file(written, text)?;
    }
    let mut reader = kernel::Reader { names, space: &space, declarations: &declarations, collector };

    for node in kernels.items() {
        problem.launches.push(reader.launch(node.only(&kernel::SETTINGS)?, annotations.kernel.as_ref())?);
    }
    if let Some(node) = root.get("reference") {
        problem.reference = Some(read_reference(node, &mut reader, problem)?);
    }
    if let Some(node) = root.get("checker") {
        problem.checker = Some(read_checker(node, &mut reader, problem)?);
    }
    let measured =
        problem.launches.iter().chain(problem.reference.iter().flat_map(|reference| &reference.launches));
    if measured
        .flat_map(|launch| &launch.arguments)
        .any(|argument| matches!(argument, Argument::Expected { .. }))
    {
        return Err(kernels.error("only a [checker] can take `expected(…)`"));
    }
    let defines = problem.all_launches().flat_map(|launch| launch.defines.values());
    reader.collector.add_headers_named_in(&possible_texts(defines, &space));
    let collected = reader.collector.finish()?;
    problem.sources = collected.sources;

    let words = macros::words(&problem.sources);
    let is_unknown = |symbol: &str| !words.contains(symbol.rsplit("::").next().unwrap_or(symbol));
    if let Some(declared) = declarations.iter().find(|declared| declared.symbol.is_some_and(is_unknown))
        && problem.launches.iter().all(|launch| launch.generator.is_empty())
    {
        return Err(declared.node.error("no source has a variable of this name; set `symbol`"));
    }
    kernels.blame(name_struct_types(problem))?;
    shaders::specialize_by_name(problem);
    warnings.extend(macros::define(root, problem)?);
    if collected.has_choices {
        problem.all_launches_mut().for_each(|launch| lists.define_in(launch));
    }
    Ok(warnings)
}

/// A type can depend on a value that only the reference's configuration has, such as `double`.
fn with_values_of_reference(root: &Node, mut space: Space) -> Space {
    for (name, node) in
        root.list("reference").iter().flat_map(|table| table.table("config").unwrap_or_default())
    {
        if let Some(parameter) = space.parameters.iter_mut().find(|parameter| parameter.name == *name)
            && let Ok(value) = node.value()
        {
            parameter.admit(value);
        }
    }
    space
}

/// A call in C or C++ needs the type of each struct. Where the file gives none, the function's declaration does.
fn name_struct_types(problem: &mut Problem) -> Result<(), Invalid> {
    fn name_type(
        argument: &mut Argument,
        declared: &dyn Fn() -> Result<String, Invalid>,
    ) -> Result<(), Invalid> {
        match argument {
            Argument::Struct { type_name: missing @ None, .. } => *missing = Some(declared()?),
            Argument::Choice { options, .. } => {
                options.iter_mut().try_for_each(|option| name_type(option, declared))?
            }
            _ => {}
        }
        Ok(())
    }
    let sources = std::mem::take(&mut problem.sources);
    for launch in problem
        .all_launches_mut()
        .filter(|launch| launch.language.is_host_code() && launch.language != Language::Fortran)
    {
        let function = &launch.kernel;
        for (position, argument) in launch.arguments.iter_mut().enumerate() {
            let declared = || {
                let found =
                    sources.values().find_map(|text| c_syntax::parameter_type(text, function, position));
                found.ok_or_else(|| Invalid(format!("no source shows the type of argument {position} of `{function}`; give the struct `fields` and a `type`")))
            };
            name_type(argument, &declared)?;
        }
    }
    problem.sources = sources;
    Ok(())
}

/// A folder with an absolute path may be one that only the workers have.
fn missing_folders(lists: &IncludeLists, locator: &Locator) -> Vec<String> {
    let written: BTreeSet<&String> = lists.all.iter().flatten().collect();
    let missing =
        written.into_iter().filter(|dir| Path::new(dir).is_relative() && locator.folder(dir).is_none());
    missing.map(|dir| format!("the include folder `{dir}` is not beside this file")).collect()
}

fn read_reference(
    node: &Node,
    reader: &mut kernel::Reader<'_>,
    problem: &Problem,
) -> Result<Reference, Invalid> {
    let (mut config, mut launches) = (problem.space.default_config(), Vec::new());
    for table in node.items() {
        for (name, value) in table.only(&[&kernel::SETTINGS[..], &["config"]].concat())?.table("config")? {
            let slot = problem.space.parameters.iter().position(|parameter| parameter.name == *name);
            config.0[slot.ok_or_else(|| value.error(unknown("parameter", name, problem.space.names())))?] =
                value.value()?.clone();
        }
        if table.entries()?.iter().any(|(name, _)| name != "config") {
            launches.push(reader.launch(table, None)?);
        }
    }
    if launches.is_empty() {
        launches.clone_from(&problem.launches);
    }
    let language = launches[0].language;
    if problem.awaited().is_empty() {
        Err(node.error("mark the arrays that the reference computes with `output = true`"))
    } else if launches.iter().any(|launch| launch.language != language)
        || ![problem.language().backend(), BackendKind::Host].contains(&language.backend())
    {
        Err(node.error("a reference is in one language: the kernel's own, C, C++ or Fortran"))
    } else {
        Ok(Reference { launches, config })
    }
}

/// The checker alone judges the arrays whose reference it takes.
fn read_checker(
    node: &Node,
    reader: &mut kernel::Reader<'_>,
    problem: &mut Problem,
) -> Result<Launch, Invalid> {
    let launch = reader.launch(node.only(&kernel::SETTINGS)?, None)?;
    if !matches!(launch.language, Language::C | Language::Cpp) {
        return Err(node.error("a checker is in C or C++"));
    }
    for argument in &launch.arguments {
        let is_whole_array = matches!(argument, Argument::Array { .. } | Argument::Expected { .. });
        if !is_whole_array && argument.parts().iter().any(|part| part.buffer().is_some()) {
            return Err(node.error("a checker takes arrays only whole; list its `arguments`"));
        }
        if let Argument::Expected { buffer } = argument {
            let buffer = &mut problem.buffers[*buffer];
            if buffer.reference().is_none() {
                return Err(node.error(format_args!("`{}` has no reference", buffer.name)));
            }
            buffer.method = Method::Checker;
        }
    }
    Ok(Launch { returns: true, ..launch })
}
