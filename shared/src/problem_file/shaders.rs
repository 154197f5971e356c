//! The specialization constants of Vulkan shaders: values that the driver puts into compiled code.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

use super::node::Node;
use crate::Invalid;
use crate::expr::Expr;
use crate::expr::python::Names;
use crate::problem::{Argument, Element, Language, Problem};

/// The only entry point that GLSL can have.
pub(super) const USUAL_ENTRY_POINT: &str = "main";

/// A constant's type is known only once its shader is compiled. Until then its value is a double, which holds
/// every 32-bit number exactly.
fn constant(value: Expr) -> Argument {
    Argument::Computed { element: Element::F64, components: vec![value] }
}

/// A kernel's `specialization` table. Its keys are the constants' names or their numbers.
pub(super) fn specialization(node: &Node, names: &Names) -> Result<BTreeMap<String, Argument>, Invalid> {
    let read = |(key, value): &(String, Node)| Ok((key.clone(), constant(value.expression(names)?)));
    node.table("specialization")?.iter().map(read).collect()
}

/// The number and the name of each specialization constant that a GLSL source declares.
pub(super) fn declared_constants(text: &str) -> impl Iterator<Item = [&str; 2]> {
    static DECLARATION: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?m)^[ \t]*layout\s*\(\s*constant_id\s*=\s*(\w+)\s*\)\s*const\s+(?:\w+\s+)+(\w+)\s*=";
        Regex::new(pattern).expect("a valid pattern")
    });
    DECLARATION.captures_iter(text).map(|declaration| declaration.extract().1)
}

/// Gives each parameter to the constant that has its name, unless the `specialization` table sets that constant.
pub(super) fn specialize_by_name(problem: &mut Problem) {
    let parameters = problem.space.names();
    let sources = std::mem::take(&mut problem.sources);
    let is_header = |name: &&String| problem.all_launches().all(|launch| launch.source != **name);
    let headers: Vec<&String> = sources.keys().filter(is_header).collect();
    for launch in problem.all_launches_mut().filter(|launch| launch.language == Language::Vulkan) {
        let texts = headers.iter().copied().chain([&launch.source]).filter_map(|name| sources.get(name));
        for [number, name] in texts.flat_map(|text| declared_constants(text)) {
            if parameters.iter().any(|parameter| parameter == name) && !launch.symbols.contains_key(number) {
                launch.symbols.entry(name.into()).or_insert_with(|| constant(Expr::Parameter(name.into())));
            }
        }
    }
    problem.sources = sources;
}
