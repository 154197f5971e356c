//! Puts a problem's kernels, reference and checker together with their arguments and sources.

use std::collections::{BTreeMap, HashSet};

use super::node::Node;
use super::{File, arguments, kernel};
use crate::device::BackendKind;
use crate::expr::Expr;
use crate::expr::python::Names;
use crate::problem::{Argument, Input, Language, Launch, MAX_ARGUMENTS, Method, Problem, Reference};
use crate::sources::{Collector, possible_texts};
use crate::space::Space;
use crate::{Invalid, unknown};

const MAX_KERNELS: usize = 64;

pub(super) fn read(file: &File<'_>, root: &Node, names: &Names, input: &mut Input) -> Result<(), Invalid> {
    let (Input { problem, data, .. }, kernels) = (input, root.need("kernel")?);
    if !(1..=MAX_KERNELS).contains(&kernels.items().len()) || root.table("arguments")?.len() > MAX_ARGUMENTS {
        return Err(kernels.error(format_args!(
            "a problem has 1 to {MAX_KERNELS} kernels, and up to {MAX_ARGUMENTS} arguments"
        )));
    }
    let language = kernel::language(kernels.items()[0].only(&kernel::SETTINGS)?)?;
    let data_dirs = file.paths.data_dir.as_deref().into_iter().chain([file.folder()]).collect();
    let declarations = arguments::Reader { names, language, data_dirs, data }.read(root, problem)?;

    let tables = ["kernel", "reference", "checker"].into_iter().flat_map(|name| root.list(name));
    let flags = tables.flat_map(|table| table.list("flags")).map(|flag| flag.template(names));
    let flags = possible_texts(&flags.collect::<Result<Vec<_>, _>>()?, &problem.space);
    let flags: Vec<String> = flags.iter().filter_map(|flag| shlex::split(flag)).flatten().collect();
    let (space, collector) = (problem.space.clone(), Collector::new(file.folder(), file.paths, &flags));
    let mut reader = kernel::Reader { names, space: &space, declarations: &declarations, collector };

    for node in kernels.items() {
        problem.launches.push(reader.launch(node.only(&kernel::SETTINGS)?)?);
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
    problem.sources = reader.collector.finish()?;

    let words = words(&problem.sources);
    if let Some(declared) =
        declarations.iter().find(|declared| declared.symbol.is_some_and(|name| !words.contains(name)))
        && problem.launches.iter().all(|launch| launch.generator.is_empty())
    {
        return Err(declared.node.error("no source has a variable of this name; set `symbol`"));
    }
    let macros = macros(root, problem, &words)?;
    let launches =
        problem.launches.iter_mut().chain(problem.reference.iter_mut().flat_map(|own| &mut own.launches));
    for launch in launches.chain(&mut problem.checker) {
        for name in &macros {
            launch.defines.entry(name.clone()).or_insert_with(|| Expr::Parameter(name.clone()));
        }
    }
    Ok(())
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
            launches.push(reader.launch(table)?);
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
    let launch = reader.launch(node.only(&kernel::SETTINGS)?)?;
    if !matches!(launch.language, Language::C | Language::Cpp) {
        return Err(node.error("a checker is in C or C++"));
    }
    for argument in &launch.arguments {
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

fn words(sources: &BTreeMap<String, String>) -> HashSet<&str> {
    sources.values().flat_map(|text| text.split(|c: char| c != '_' && !c.is_alphanumeric())).collect()
}

/// The parameters that become macros: all but those that reach the code in another way. One that
/// only shapes the launch is left out too, so that its values share a binary.
fn macros(root: &Node, problem: &Problem, words: &HashSet<&str>) -> Result<Vec<String>, Invalid> {
    let Space { parameters, .. } = &problem.space;
    let read_by = |exprs: Vec<&Expr>| -> HashSet<usize> {
        exprs.iter().flat_map(|expr| expr.reads(parameters)).collect()
    };
    let compiled = problem.launches.iter().flat_map(|launch| {
        launch.template_arguments.iter().chain(&launch.flags).chain(&launch.compiler).chain(&launch.generator)
    });
    let passed = read_by(compiled.collect());
    let shaping = read_by(problem.launches.iter().flat_map(Launch::launch_expressions).collect());
    let pastes_names = problem.sources.values().any(|text| text.contains("##"));

    let mut macros = Vec::new();
    for (position, (name, node)) in root.table("parameters")?.iter().enumerate() {
        let is_unseen = shaping.contains(&position) && !pastes_names && !words.contains(name.as_str());
        if node.truth("macro")?.unwrap_or(!is_unseen && !passed.contains(&position)) {
            macros.push(name.clone());
        }
    }
    Ok(macros)
}
