//! Gathers a kernel's source and its local headers, so that they travel with the problem.
//!
//! Every file gets one name, and `#include` lines are rewritten to use it. The compiler then
//! needs no folders, and two headers that are both called `common.h` stay apart.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::capture::SearchPaths;
use crate::expr::Expr;
use crate::problem::MAX_PROBLEM_BYTES;
use crate::space::Space;
use crate::text::{self, MIB};
use crate::{Invalid, Value, invalid};

const MAX_FILES: usize = 10_000;

static INCLUDE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?m)^([ \t]*#[ \t]*include[ \t]*)(?:"([^"\n]+)"|<([^>\n]+)>)"#).expect("a valid pattern")
});
/// A macro that `#include NAME` could use.
static HEADER_MACRO: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?m)^[ \t]*#[ \t]*define[ \t]+\w+[ \t]+("[^"\n]+"|<[^>\n]+>)"#).expect("a valid pattern")
});

pub(crate) struct Collector {
    /// Where paths from the capture may start.
    roots: Vec<PathBuf>,
    include_dirs: Vec<PathBuf>,
    names: HashMap<PathBuf, String>,
    texts: BTreeMap<String, String>,
    /// Named, but not yet scanned: a file, or text that came with the capture.
    queue: Vec<(String, Option<PathBuf>)>,
}

impl Collector {
    pub(crate) fn new(folder: &Path, paths: &SearchPaths, flags: &[String]) -> Self {
        let given = paths.include_dirs.iter().chain(&paths.data_dir).cloned();
        let roots: Vec<_> = given.chain([folder.to_owned(), PathBuf::from(".")]).collect();
        let captured = flag_values(flags, ["-I", "--include-path"]);
        let captured = captured.filter_map(|dir| relocate(dir, &roots, Path::is_dir));
        // The user's folders go first. The toolkit's and the system's headers are the worker's business.
        let mut include_dirs: Vec<_> =
            paths.include_dirs.iter().cloned().chain(captured).chain(roots.clone()).collect();
        let foreign = ["cuda_runtime.h", "stdio.h", "cuda/std/version"];
        include_dirs.retain(|dir| !foreign.iter().any(|header| dir.join(header).exists()));
        let mut collector =
            Self { roots, include_dirs, names: HashMap::new(), texts: BTreeMap::new(), queue: Vec::new() };
        for header in flag_values(flags, ["-include", "--pre-include"]) {
            collector.add_alias(header, None);
        }
        collector
    }

    /// Adds text that came with the capture, and returns its name.
    pub(crate) fn add_text(&mut self, name: &str, text: &str) -> String {
        let name = self.claim(name);
        self.texts.insert(name.clone(), text.to_owned());
        self.queue.push((name.clone(), None));
        name
    }

    /// Adds a file by the path that it had on the capturing machine, and returns its name.
    pub(crate) fn add_file(&mut self, captured: &str) -> Result<String, Invalid> {
        let roots = [&self.roots[..], &self.include_dirs].concat();
        match relocate(captured, &roots, Path::is_file) {
            Some(path) => Ok(self.name_of(&path, &path.file_name().unwrap_or_default().to_string_lossy())),
            None => invalid!(
                "the source `{captured}` is missing; put it beside this file or name its folder with -I"
            ),
        }
    }

    /// Adds the headers that these macro values could name in `#include NAME`.
    pub(crate) fn add_headers_named_in(&mut self, values: &[String]) {
        let beside = self.queue.iter().find_map(|(_, path)| Some(path.as_ref()?.parent()?.to_owned()));
        for value in values.iter().filter(|value| value.starts_with(['"', '<'])) {
            self.add_alias(value.trim_matches(['"', '<', '>']), beside.as_deref());
        }
    }

    pub(crate) fn finish(mut self) -> Result<BTreeMap<String, String>, Invalid> {
        let mut bytes = 0;
        while let Some((name, path)) = self.queue.pop() {
            let text = match &path {
                Some(path) => {
                    text::read_file(path, MAX_PROBLEM_BYTES).map_err(|e| e.within(path.display()))?
                }
                None => self.texts[&name].clone(),
            };
            bytes += text.len() as u64;
            if bytes > MAX_PROBLEM_BYTES || self.texts.len() > MAX_FILES {
                invalid!(
                    "its sources are over the limit of {MAX_FILES} files or {} MiB",
                    MAX_PROBLEM_BYTES / MIB
                );
            }
            let beside = path.as_deref().and_then(Path::parent);
            for found in HEADER_MACRO.captures_iter(&text) {
                self.add_alias(found[1].trim_matches(['"', '<', '>']), beside);
            }
            let rewritten = INCLUDE.replace_all(&text, |line: &Captures<'_>| {
                let (spelled, beside) =
                    line.get(2).map_or_else(|| (&line[3], None), |m| (m.as_str(), beside));
                match self.find(spelled, beside) {
                    Some(path) => format!("{}\"{}\"", &line[1], self.name_of(&path, spelled)),
                    None => line[0].to_owned(),
                }
            });
            self.texts.insert(name, rewritten.into_owned());
        }
        Ok(self.texts)
    }

    fn find(&self, spelled: &str, beside: Option<&Path>) -> Option<PathBuf> {
        let dirs = beside.into_iter().chain(self.include_dirs.iter().map(PathBuf::as_path));
        dirs.map(|dir| dir.join(spelled)).find(|path| path.is_file() && !is_program(path))
    }

    /// Makes a header reachable under a spelling that cannot be rewritten.
    fn add_alias(&mut self, spelled: &str, beside: Option<&Path>) {
        if let Some(path) = self.find(spelled, beside).filter(|_| is_header(spelled)) {
            let name = self.name_of(&path, spelled);
            self.texts.entry(spelled.to_owned()).or_insert_with(|| format!("#include \"{name}\"\n"));
        }
    }

    fn name_of(&mut self, path: &Path, spelled: &str) -> String {
        let identity = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        if let Some(name) = self.names.get(&identity) {
            return name.clone();
        }
        let name = self.claim(spelled);
        self.names.insert(identity, name.clone());
        self.queue.push((name.clone(), Some(path.to_owned())));
        name
    }

    /// The file's own name, without folders, numbered if it is taken.
    fn claim(&mut self, spelled: &str) -> String {
        let base = spelled.rsplit(['/', '\\']).next().unwrap_or_default().replace(['"', '\n', '\0'], "_");
        // Toolkit headers include `<limits>` or `"math.h"` and must not get a project's `util/math.h`.
        let mut name =
            if base == spelled && !base.is_empty() { base.clone() } else { format!("local-{base}") };
        let mut number = 1;
        while self.texts.contains_key(&name) {
            number += 1;
            name = format!("local{number}-{base}");
        }
        self.texts.insert(name.clone(), String::new());
        name
    }
}

fn is_header(name: &str) -> bool {
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    ["h", "hh", "hpp", "hxx", "cuh", "cu", "inc", "inl", "def"].contains(&extension)
}

/// A program called `complex` or `vector` in the working folder is not that header.
fn is_program(path: &Path) -> bool {
    use std::os::unix::fs::PermissionsExt;
    path.extension().is_none() && path.metadata().is_ok_and(|found| found.permissions().mode() & 0o111 != 0)
}

/// The values of a flag, whether written `-Ix`, `-I x` or `--include-path=x`.
fn flag_values<'a>(flags: &'a [String], names: [&'static str; 2]) -> impl Iterator<Item = &'a str> {
    flags.iter().enumerate().filter_map(move |(position, flag)| {
        match names.iter().find_map(|name| flag.strip_prefix(name))?.trim_start_matches(['=', ' ']) {
            "" => flags.get(position + 1).map(String::as_str),
            value => Some(value),
        }
    })
}

/// Finds a path from another machine: as it is if absolute, or else its longest tail under a root.
fn relocate(captured: &str, roots: &[PathBuf], exists: fn(&Path) -> bool) -> Option<PathBuf> {
    let parts: Vec<&str> = captured.split(['/', '\\']).filter(|part| !part.is_empty()).collect();
    let tails = (0..parts.len()).map(|start| parts[start..].join("/"));
    let moved = tails.flat_map(|tail| roots.iter().map(move |root| root.join(&tail)));
    let in_place = Some(PathBuf::from(captured)).filter(|path| path.is_absolute());
    in_place.into_iter().chain(moved).find(|path| exists(path))
}

/// The strings that these expressions are made of, in order.
pub(crate) fn possible_texts<'a>(exprs: impl IntoIterator<Item = &'a Expr>, space: &Space) -> Vec<String> {
    let mut values = Vec::new();
    for expr in exprs {
        expr.walk(&mut |node| match node {
            Expr::Literal(value) => values.push(value),
            Expr::Parameter(name) => {
                values.extend(space.parameters.iter().filter(|p| p.name == *name).flat_map(|p| &p.values));
            }
            _ => {}
        });
    }
    values.into_iter().filter(|value| matches!(value, Value::Text(_))).map(Value::to_string).collect()
}
