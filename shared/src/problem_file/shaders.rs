//! The specialization constants of Vulkan shaders: values that the driver puts into compiled code.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

use super::node::Node;
use crate::Invalid;
use crate::expr::Expr;
use crate::expr::python::Names;
use crate::problem::{Argument, Element, Language, Launch, Problem};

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

/// For each of a problem's launches, the number and the name of each specialization constant that its GLSL declares, in
/// its own source or in any header.
pub(super) fn declared_constants(problem: &Problem) -> Vec<Vec<[String; 2]>> {
    static COMMENT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"//.*|(?s:/\*.*?\*/)").expect("a valid pattern"));
    static DECLARATION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\(\s*constant_id\s*=\s*(\w+)\s*\)\s*(?:\w+\s+)+(\w+)\s*=").expect("a valid pattern")
    });
    let is_header = |name: &String| problem.all_launches().all(|launch| launch.source != *name);
    let of_launch = |launch: &Launch| {
        let is_reached = |name: &String| {
            launch.language == Language::Vulkan && (*name == launch.source || is_header(name))
        };
        let mut constants = Vec::new();
        for (_, text) in problem.sources.iter().filter(|(name, _)| is_reached(name)) {
            let code = COMMENT.replace_all(text, " ");
            constants
                .extend(DECLARATION.captures_iter(&code).map(|found| found.extract().1.map(String::from)));
        }
        constants
    };
    problem.all_launches().map(of_launch).collect()
}

/// Gives each parameter to the constant that has its name, unless the `specialization` table sets that constant.
pub(super) fn specialize_by_name(problem: &mut Problem) {
    let parameters = problem.space.names();
    let declared = declared_constants(problem);
    for (launch, constants) in problem.all_launches_mut().zip(declared) {
        for [number, name] in constants {
            if parameters.contains(&name) && !launch.symbols.contains_key(&number) {
                launch.symbols.entry(name.clone()).or_insert_with(|| constant(Expr::Parameter(name)));
            }
        }
    }
}
