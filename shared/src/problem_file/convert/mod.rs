//! Turns a T1 file or a capture into a problem file to edit.

mod captured;
mod python;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::node::{Kind, Node};
use super::{MAX_FILE_BYTES, t1};
use crate::capture::{self, SearchPaths};
use crate::sources::{Locator, Origin};
use crate::{FileError, Invalid, Value, invalid, text};

pub struct Converted {
    /// The text of the problem file.
    pub settings: String,
    /// The sources that belong beside it, by their paths from its folder.
    pub sources: BTreeMap<String, String>,
    pub warnings: Vec<String>,
}

/// The problem file is for `folder`, which must exist. It names data files, and a T1 file's sources, where they are.
pub fn convert(path: &Path, paths: &SearchPaths, folder: &Path) -> Result<Converted, FileError> {
    let converted = if super::is_toml(path) {
        Err(Invalid("it is a problem file already".into()))
    } else if super::is_one(path) {
        from_t1(path, paths, folder)
    } else {
        captured::convert(&capture::read(path, paths)?, folder)
    };
    converted.map_err(|cause| FileError::new(path, cause))
}

fn from_t1(path: &Path, paths: &SearchPaths, folder: &Path) -> Result<Converted, Invalid> {
    let t1::Restated { mut root, code, mut warnings } = t1::restate(&text::read_file(path, MAX_FILE_BYTES)?)?;
    let (mut kernel, arguments) = code?;
    let own_folder = path.parent().unwrap_or(Path::new(""));
    let locator = Locator::new(Origin::T1, own_folder, paths);
    let mut relocated = |written: &Node| {
        let name = written.text()?;
        let found = locator.source(name, &[]).unwrap_or_else(|_| {
            warnings.push(format!("`{name}` is missing"));
            own_folder.join(name)
        });
        path_from(folder, &found)
    };
    let source = relocated(kernel.need("source")?)?;
    kernel.set("source", Some(t1::node("", &json!(source))));
    let mut flags = kernel
        .list("flags")
        .iter()
        .map(|flag| relocated_flag(flag, &locator, folder))
        .collect::<Result<Vec<_>, _>>()?;
    for dir in &paths.include_dirs {
        flags.push(t1::node("", &include_flag(folder, dir)?));
    }
    kernel.set("flags", Some(kernel.beside(Kind::List(flags))));
    let mut entries = arguments.entries()?.to_vec();
    for (_, argument) in &mut entries {
        for setting in ["file", "expect_file"] {
            let file = argument.get(setting).map(&mut relocated).transpose()?;
            argument.set(setting, file.map(|file| t1::node("", &json!(file))));
        }
    }
    if root.get("key").is_none() {
        root.set("key", Some(t1::node("", &json!(path.file_stem().unwrap_or_default().to_string_lossy()))));
    }
    root.set("arguments", Some(arguments.beside(Kind::Table(entries))));
    root.set("kernel", Some(kernel));
    Ok(Converted { settings: to_toml(&root)?, sources: BTreeMap::new(), warnings })
}

/// A `-I` flag gets its folder's path from the problem file.
fn relocated_flag(flag: &Node, locator: &Locator, folder: &Path) -> Result<Node, Invalid> {
    match flag
        .text()?
        .strip_prefix("-I")
        .filter(|dir| !dir.is_empty())
        .and_then(|dir| locator.folder(dir.trim()))
    {
        Some(dir) => Ok(t1::node("", &include_flag(folder, &dir)?)),
        None => Ok(flag.clone()),
    }
}

fn include_flag(folder: &Path, dir: &Path) -> Result<serde_json::Value, Invalid> {
    Ok(t1::literal(&json!(quoted(&format!("-I{}", path_from(folder, dir)?)))))
}

/// One word, as a problem file's flags are split.
fn quoted(word: &str) -> String {
    if word.contains([' ', '\t', '\'', '"', '\\']) {
        shlex::try_quote(word).map_or(word.into(), Into::into)
    } else {
        word.into()
    }
}

fn path_from(folder: &Path, target: &Path) -> Result<String, Invalid> {
    let target = target.canonicalize().or_else(|_| std::path::absolute(target))?;
    let relative = pathdiff::diff_paths(&target, folder.canonicalize()?).unwrap_or(target);
    Ok(if relative.as_os_str().is_empty() { PathBuf::from(".") } else { relative }
        .to_string_lossy()
        .into_owned())
}

/// Writes the settings as people do: each table at the top under a header, and all inside it on one line each.
fn to_toml(root: &Node) -> Result<String, Invalid> {
    let line =
        |(name, node): &(String, Node)| Ok::<_, Invalid>(format!("{} = {}\n", key(name), inline(node)?));
    let is_empty = |node: &Node| {
        matches!(&node.kind, Kind::List(items) if items.is_empty())
            || node.entries().is_ok_and(<[_]>::is_empty)
    };
    let (tables, mut values): (Vec<_>, Vec<_>) =
        root.entries()?.iter().filter(|(_, node)| !is_empty(node)).partition(|(_, node)| node.is_table());
    values.sort_by_key(|(name, _)| name != "key");
    let mut text = values.into_iter().map(line).collect::<Result<String, _>>()?;
    for (name, table) in tables {
        let entries = table.entries()?.iter().filter(|(name, node)| name == "arguments" || !is_empty(node));
        text += &format!("\n[{name}]\n{}", entries.map(line).collect::<Result<String, _>>()?);
    }
    Ok(text)
}

fn inline(node: &Node) -> Result<String, Invalid> {
    Ok(match &node.kind {
        Kind::Value(Value::Text(text)) if text.contains('\0') => invalid!("a setting holds a NUL character"),
        Kind::Value(Value::Text(text)) => toml::Value::from(&**text).to_string(),
        Kind::Value(number) => number.to_string(),
        Kind::List(items) => {
            format!("[{}]", items.iter().map(inline).collect::<Result<Vec<_>, _>>()?.join(", "))
        }
        Kind::Table(entries) => {
            let entries = entries.iter().map(|(name, node)| Ok(format!("{} = {}", key(name), inline(node)?)));
            format!("{{ {} }}", entries.collect::<Result<Vec<_>, Invalid>>()?.join(", "))
        }
    })
}

fn key(name: &str) -> String {
    let is_bare = !name.is_empty() && name.chars().all(|c| c == '_' || c.is_ascii_alphanumeric());
    if is_bare { name.into() } else { json!(name).to_string() }
}
