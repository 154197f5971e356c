//! `[parameters]` and `restrictions`.

use super::declare;
use super::node::{Kind, Node};
use crate::expr::python::{Names, Term};
use crate::space::{Parameter, Space};
use crate::{Invalid, Value};

pub(super) const SETTINGS: [&str; 4] = ["values", "default", "group", "macro"];

/// Adds the parameters to `names`. Those of a source's pragmas come after the file's own.
pub(super) fn read(root: &Node, names: &mut Names, of_pragmas: Option<&Space>) -> Result<Space, Invalid> {
    let (mut space, mut labels) = (Space::default(), Vec::new());
    for (name, node) in root.table("parameters")? {
        let parameter = read_parameter(name, node, names)?;
        declare(names, name, Term::parameter(&parameter), node)?;
        space.parameters.push(parameter);
        labels.push(node.get("group").map(Node::value).transpose()?);
    }
    for parameter in of_pragmas.iter().flat_map(|space| &space.parameters) {
        let term = Term::parameter(parameter);
        declare(names, &parameter.name, term, root.need("kernel")?)
            .map_err(|error| Invalid(format!("{error}; a pragma tunes it")))?;
        space.parameters.push(parameter.clone());
        labels.push(None);
    }
    if labels.iter().any(|label| *label != labels[0]) {
        let firsts = (0..labels.len()).filter(|&at| !labels[..at].contains(&labels[at]));
        space.groups = firsts
            .map(|first| (0..labels.len()).filter(|&at| labels[at] == labels[first]).collect())
            .collect();
    }
    for node in root.list("restrictions") {
        let restriction = node.expression(names)?;
        let mut reads = restriction.reads(&space.parameters);
        reads.retain(|&at| space.parameters[at].values.len() > 1);
        if let Some(&other) = reads.iter().find(|&&at| labels[at] != labels[reads[0]]) {
            let [a, b] = [reads[0], other].map(|at| &space.parameters[at].name);
            return Err(node.error(format_args!("this ties `{a}` to `{b}`, so they must be in one group")));
        }
        space.restrictions.push(restriction);
    }
    space.restrictions.extend(of_pragmas.iter().flat_map(|space| space.restrictions.clone()));
    Ok(space)
}

fn read_parameter(name: &str, node: &Node, names: &Names) -> Result<Parameter, Invalid> {
    if name.starts_with(|c: char| c.is_ascii_digit())
        || name.is_empty()
        || name.contains(|c: char| c != '_' && !c.is_alphanumeric())
    {
        return Err(node.error(format_args!("`{name}` cannot name a parameter; use letters, digits and `_`")));
    }
    let list = if node.is_table() { node.only(&SETTINGS)?.need("values")? } else { node };
    let values = match &list.kind {
        Kind::Value(Value::Text(text)) => list.blame(names.values(text))?,
        _ => list.items().iter().map(|item| item.value().cloned()).collect::<Result<_, _>>()?,
    };
    let mut parameter = Parameter::new(name, values, Value::Int(0));
    parameter.drop_repeats();
    let default = node.get("default").map(Node::value).transpose()?;
    let position = default.map_or(Some(0), |default| parameter.position(default));
    if let Some(default) = position.and_then(|at| parameter.values.get(at)).or(default) {
        parameter.default = default.clone();
    }
    node.blame(parameter.validate().map_err(|error| error.within(format_args!("parameter `{name}`"))))?;
    Ok(parameter)
}
