//! Restates each `section` of a problem file as the function that wraps it, with the arguments that it declares.

use std::collections::BTreeMap;

use super::node::{Kind, Node};
use super::{File, kernel};
use crate::annotations::kernel_tuner::{AnnotatedSource, Section, Variable};
use crate::expr::python::{Names, Term};
use crate::problem::Language;
use crate::{Invalid, Value};

const CODE_TABLES: [&str; 2] = ["kernel", "reference"];
const CONTENT_SETTINGS: [&str; 3] = ["fill", "random", "file"];

/// Returns the restated file, and the text to compile for each source that has sections.
pub(super) fn expand(
    file: &File<'_>,
    root: &Node,
    names: &Names,
) -> Result<(Node, BTreeMap<String, String>), Invalid> {
    let mut restated = root.clone();
    let mut arguments = root.get("arguments").cloned().unwrap_or(root.beside(Kind::Table(Vec::new())));
    let mut sources: BTreeMap<String, (AnnotatedSource, Vec<Section>)> = BTreeMap::new();
    for table_name in CODE_TABLES {
        let mut tables = root.list(table_name).to_vec();
        for table in &mut tables {
            let Some(wanted) = table.get("section").cloned() else { continue };
            let path = table.list("source").last().ok_or_else(|| table.error("`source` is missing"))?;
            let language = kernel::language(table)?;
            let source =
                path.blame(AnnotatedSource::read(path.text()?, &file.read_source(path)?, language))?;
            let section = wanted.blame(source.section(wanted.text()?))?.clone();
            let macros = wanted.blame(with_macros(names, &source))?;
            for variable in &section.variables {
                let declared =
                    wanted.blame(argument(variable, &macros, arguments.get(&variable.name), &wanted))?;
                arguments.set(&variable.name, Some(declared));
            }
            let path = path.text()?.to_owned();
            restate(table, &section, &source, names, language)?;
            let (_, used) = sources.entry(path).or_insert((source, Vec::new()));
            if used.iter().all(|other| other.name != section.name) {
                used.push(section);
            }
        }
        if let Some(original) = root.get(table_name) {
            restated.set(table_name, Some(original.beside(Kind::List(tables))));
        }
    }
    restated.set("arguments", Some(arguments));
    Ok((restated, sources.into_iter().map(|(path, (source, used))| (path, source.wrap(&used))).collect()))
}

/// The file's names, and those of the source's macros that are numbers.
fn with_macros(names: &Names, source: &AnnotatedSource) -> Result<Names, Invalid> {
    let mut all = names.duplicate()?;
    for (name, body) in source.macros() {
        let value_of = |text: &str| all.expression(text).and_then(|expr| all.constant(&expr)).ok();
        let Some(value) = value_of(body) else { continue };
        match value_of(name) {
            Some(known) if !known.equals(&value) && !source.is_fall_back(name) => {
                return Err(Invalid(format!(
                    "the source defines `{name}` as {value}, and this file as {known}"
                )));
            }
            Some(_) => {}
            None => drop(all.terms.insert(name.into(), Term::One(value.into()))),
        }
    }
    Ok(all)
}

/// The entry of `[arguments]` for a section's variable, with what the file itself says of it on top.
fn argument(variable: &Variable, macros: &Names, own: Option<&Node>, place: &Node) -> Result<Node, Invalid> {
    let leaf = |value: Value| place.beside(Kind::Value(value));
    let evaluate = |size: &String| Ok(leaf(macros.finite_constant(&macros.expression(size)?)?));
    let sizes = || {
        variable
            .sizes
            .iter()
            .map(evaluate)
            .collect::<Result<Vec<_>, Invalid>>()
            .map_err(|error| error.within(&variable.name))
    };
    let says = |setting: &str| own.is_some_and(|own| own.get(setting).is_some());
    let mut entry = own
        .unwrap_or(place)
        .beside(Kind::Table(vec![("type".into(), leaf(variable.type_name.as_str().into()))]));
    if !variable.is_array && !says("value") {
        entry.set("value", Some(sizes()?.pop().unwrap_or(leaf(0.into()))));
    } else if variable.is_array && !says("length") {
        entry.set("length", Some(place.beside(Kind::List(sizes()?))));
    }
    // Random integers could be indices that lead anywhere, so those start as zeros.
    if variable.is_array
        && matches!(variable.type_name.as_str(), "float" | "double")
        && !CONTENT_SETTINGS.into_iter().any(says)
    {
        entry.set("random", Some(place.beside(Kind::List(vec![leaf(0.into()), leaf(1.into())]))));
    }
    for (setting, value) in own.map_or(Ok(&[][..]), Node::entries)? {
        entry.set(setting, Some(value.clone()));
    }
    Ok(entry)
}

/// Has a kernel's table call the section's wrapper.
fn restate(
    table: &mut Node,
    section: &Section,
    source: &AnnotatedSource,
    names: &Names,
    language: Language,
) -> Result<(), Invalid> {
    if let Some(name) =
        ["name", "arguments", "returns_time"].into_iter().find(|name| table.get(name).is_some())
    {
        return Err(table.error(format_args!("a `section` gives its own `{name}`")));
    }
    let place = table.beside(Kind::Table(Vec::new()));
    let text = |text: &str| place.beside(Kind::Value(text.into()));
    table.set("name", Some(text(&section.name)));
    table.set("returns_time", Some(place.beside(Kind::Value(Value::Bool(true)))));
    table.set(
        "arguments",
        Some(
            place.beside(Kind::List(section.variables.iter().map(|variable| text(&variable.name)).collect())),
        ),
    );

    let mut defines = table.get("defines").cloned().unwrap_or(place.clone());
    for (name, term) in &names.terms {
        let is_variable = section.variables.iter().any(|variable| {
            variable.name == *name
                || (language == Language::Fortran && variable.name.eq_ignore_ascii_case(name))
        });
        if matches!(term, Term::One(_))
            && !is_variable
            && source.lacks_macro(section, name)
            && defines.get(name).is_none()
        {
            defines.set(name, Some(text(name)));
        }
    }
    table.set("defines", Some(defines));

    // Without its flag, a compiler passes over every directive. Only the usual compilers' flags are known.
    if table.get("compiler").is_none() {
        let mut flags = table.list("flags").to_vec();
        flags.extend(section.model.map(|model| text(model.gcc_flag())));
        flags.extend((language == Language::Fortran).then(|| text("-ffree-line-length-none")));
        table.set("flags", Some(place.beside(Kind::List(flags))));
    }
    Ok(())
}
