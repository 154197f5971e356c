//! Which macros a problem's code gets: those of its parameters, and Kernel Tuner's for the grid and the block.

use std::collections::{BTreeMap, HashSet};

use regex::Regex;

use super::node::Node;
use super::shaders::declared_constants;
use crate::Invalid;
use crate::expr::Expr;
use crate::problem::{Language, Launch, Problem};
use crate::sources::{flag_values, possible_words, redefines, tested_names, without_header_folder};

const AXES: [&str; 3] = ["x", "y", "z"];
/// Kernel Tuner's block for code that has no parameter for it.
const DEFAULT_HOST_BLOCK: [i64; 3] = [256, 1, 1];

pub(super) fn words(sources: &BTreeMap<String, String>) -> HashSet<&str> {
    sources.values().flat_map(|text| text.split(|c: char| c != '_' && !c.is_alphanumeric())).collect()
}

/// Adds the macros to every launch. Returns a warning for each parameter that something else overrides.
pub(super) fn define(root: &Node, problem: &mut Problem) -> Result<Vec<String>, Invalid> {
    require_use_of_parameters(root, problem)?;
    let macros = parameter_macros(root, problem)?;
    let warnings = if problem.language().has_macros() { overridden(&macros, problem) } else { Vec::new() };
    let shape_macros = shape_macros(problem);
    let names = problem.space.names();
    let declared = declared_constants(problem);
    for (launch, constants) in
        problem.all_launches_mut().zip(declared).filter(|(launch, _)| launch.language.has_macros())
    {
        // A macro would replace the name of a shader's constant in its own declaration.
        for name in macros.iter().filter(|&name| constants.iter().all(|[_, constant]| constant != name)) {
            launch.defines.entry(name.clone()).or_insert_with(|| Expr::Parameter(name.clone()));
        }
        for (name, value) in
            shapes(launch, &names).into_iter().filter(|(name, _)| shape_macros.contains(name))
        {
            launch.defines.entry(name).or_insert(value);
        }
    }
    Ok(warnings)
}

/// In a language without macros, a parameter that no setting reads would change nothing. One that has a single value may
/// be there for the wisdom's sake, and one that a restriction reads may be tied to another.
fn require_use_of_parameters(root: &Node, problem: &Problem) -> Result<(), Invalid> {
    let (name, remedy) = match problem.language() {
        Language::Triton => ("Triton", "put it in the `signature` or the `options`"),
        Language::Spirv => ("SPIR-V", "give it to a constant in `specialization`"),
        _ => return Ok(()),
    };
    let parameters = &problem.space.parameters;
    let expressions =
        problem.launches.iter().flat_map(Launch::expressions).chain(&problem.space.restrictions);
    let used: Vec<usize> = expressions.flat_map(|expr| expr.reads(parameters)).collect();
    for (position, (parameter, node)) in root.table("parameters")?.iter().enumerate() {
        if !used.contains(&position) && parameters[position].values.len() > 1 {
            return Err(node.error(format_args!(
                "{name} has no macros, so `{parameter}` would change nothing; {remedy}"
            )));
        }
    }
    Ok(())
}

/// The parameters that become macros. One that reaches the code in another way does only if the preprocessor
/// tests it, since its name may be that of a template's parameter. One that only shapes a GPU's launch does not,
/// so that its values share a binary.
fn parameter_macros(root: &Node, problem: &Problem) -> Result<Vec<String>, Invalid> {
    let read_by = |exprs: Vec<&Expr>| -> HashSet<usize> {
        exprs.iter().flat_map(|expr| expr.reads(&problem.space.parameters)).collect()
    };
    let compiled = problem.launches.iter().flat_map(|launch| {
        launch.template_arguments.iter().chain(&launch.flags).chain(&launch.compiler).chain(&launch.generator)
    });
    let passed = read_by(compiled.collect());
    let shaping = read_by(problem.launches.iter().flat_map(Launch::launch_expressions).collect());
    let words = words(&problem.sources);
    let tested = tested_names(problem.sources.values());
    let defined_by_flags = defined_by_flags(problem);
    // Generated code, a system header or pasted tokens could use a name that no source shows.
    let may_hide_names = problem.sources.values().any(|text| text.contains("##"))
        || problem
            .all_launches()
            .any(|launch| launch.language.is_host_code() || !launch.generator.is_empty());
    let mut macros = Vec::new();
    for (position, (name, node)) in root.table("parameters")?.iter().enumerate() {
        let is_needed = if passed.contains(&position) {
            tested.contains(name) && !defined_by_flags.contains(name)
        } else {
            !shaping.contains(&position) || may_hide_names || words.contains(name.as_str())
        };
        if node.truth("macro")?.unwrap_or(is_needed) {
            macros.push(name.clone());
        }
    }
    Ok(macros)
}

fn defined_by_flags(problem: &Problem) -> HashSet<String> {
    let flags: Vec<Expr> = problem.launches.iter().flat_map(|launch| launch.flags.clone()).collect();
    let words = possible_words(&flags, &problem.space, problem.size);
    let name = |definition: &str| definition.split('=').next().unwrap_or(definition).to_owned();
    flag_values(&words, &["-D", "--define-macro"]).map(name).collect()
}

/// The reference and the checker may fix a parameter on purpose, so only the kernels' `defines` count.
fn overridden(macros: &[String], problem: &Problem) -> Vec<String> {
    let mut warnings = Vec::new();
    for (file, text) in &problem.sources {
        let file = without_header_folder(file);
        warnings.extend(redefines(text, macros).into_iter().map(|name| {
            format!("{file} redefines the parameter `{name}`; put a fall-back between `#ifndef {name}` and `#endif`")
        }));
    }
    for (position, parameter) in problem.space.parameters.iter().enumerate() {
        let is_its_only_value =
            |value: &Expr| matches!(&parameter.values[..], [only] if *value == only.clone().into());
        let ignores_it = |value: &Expr| {
            !value.reads(&problem.space.parameters).contains(&position) && !is_its_only_value(value)
        };
        if problem.launches.iter().any(|launch| launch.defines.get(&parameter.name).is_some_and(ignores_it)) {
            warnings.push(format!("`defines` redefines the parameter `{}`", parameter.name));
        }
    }
    warnings
}

/// Those of Kernel Tuner's macros for the grid and the block that the sources use and do not provide for
/// themselves. Defining the others would only keep configurations from sharing a binary.
fn shape_macros(problem: &Problem) -> Vec<String> {
    let words = words(&problem.sources);
    let is_generated = problem.launches.iter().any(|launch| !launch.generator.is_empty());
    let defined_by_flags = defined_by_flags(problem);
    let is_provided = |name: &String| {
        let declaration = format!(r"(\b(int|unsigned|long|short|auto|uint|\w+_t)\s+|::\s+){name}\b");
        let declaration = Regex::new(&declaration).expect("a valid pattern");
        let provides = |text: &String| {
            declaration.is_match(text) || !redefines(text, std::slice::from_ref(name)).is_empty()
        };
        problem.space.names().contains(name)
            || defined_by_flags.contains(name)
            || problem.sources.values().any(provides)
    };
    let all = ["grid", "block"].into_iter().flat_map(|shape| AXES.map(|axis| format!("{shape}_size_{axis}")));
    let all = all.chain(AXES.map(local_size_macro).into_iter().filter(|_| problem.language().is_shader()));
    all.filter(|name| (is_generated || words.contains(name.as_str())) && !is_provided(name)).collect()
}

/// The name under which KTT gives a shader a side of its work group.
fn local_size_macro(axis: &str) -> String {
    format!("LOCAL_SIZE_{}", axis.to_uppercase())
}

/// The sides of a launch's grid and block, by the names of their macros.
fn shapes(launch: &Launch, parameters: &[String]) -> Vec<(String, Expr)> {
    let mut shapes = Vec::new();
    for (position, axis) in AXES.into_iter().enumerate() {
        let block_name = format!("block_size_{axis}");
        let (grid, block) = if launch.language.is_host_code() {
            let block = match parameters.contains(&block_name) {
                true => Expr::Parameter(block_name.clone()),
                false => DEFAULT_HOST_BLOCK[position].into(),
            };
            (Expr::ProblemSize(position).ceil_div(block.clone()), block)
        } else {
            (launch.grid[position].clone(), launch.block[position].clone())
        };
        shapes.extend(launch.language.is_shader().then(|| (local_size_macro(axis), block.clone())));
        shapes.extend([(format!("grid_size_{axis}"), grid), (block_name, block)]);
    }
    shapes
}
