//! Gathers a kernel's source and its local headers, so that they travel with the problem.
//!
//! Every file gets one name, and `#include` lines are rewritten to use it. The compiler then
//! needs no folders, and two headers that are both called `common.h` stay apart.

mod directives;
mod flags;
mod installed;
mod locate;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::{Captures, Regex};

pub(crate) use self::directives::{redefines, tested_names};
use self::flags::INCLUDE_LIST_MACRO;
pub(crate) use self::flags::{IncludeLists, possible_texts};
pub use self::flags::{flag_values, possible_words};
pub use self::installed::{included_names, reachable_headers};
pub(crate) use self::locate::{Locator, Origin};
use crate::problem::MAX_PROBLEM_BYTES;
use crate::text::{self, MIB};
use crate::{Invalid, invalid};

const MAX_FILES: usize = 10_000;

static INCLUDE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?m)^([ \t]*#[ \t]*include[ \t]*)(?:"([^"\n]+)"|<([^>\n]+)>)"#).expect("a valid pattern")
});
/// A macro that `#include NAME` could use.
static HEADER_MACRO: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?m)^[ \t]*#[ \t]*define[ \t]+\w+[ \t]+("[^"\n]+"|<[^>\n]+>)"#).expect("a valid pattern")
});

pub(crate) struct Collector {
    locator: Locator,
    /// The folders that headers are looked for in, for each list of `-I` flags that a build can have.
    searches: Vec<Vec<PathBuf>>,
    /// Whether some header differs between those lists.
    has_choices: bool,
    names: HashMap<PathBuf, String>,
    /// The files that choose among headers, by the headers that they choose from.
    choices: HashMap<Vec<Option<PathBuf>>, String>,
    texts: BTreeMap<String, String>,
    /// Named, but not yet scanned: a file, or text that came with the capture.
    queue: Vec<(String, Option<PathBuf>)>,
}

/// What a [`Collector`] has gathered.
pub(crate) struct Collected {
    pub sources: BTreeMap<String, String>,
    /// Whether the sources choose headers by a macro, which [`IncludeLists::define_in`] gives to a launch.
    pub has_choices: bool,
}

impl Collector {
    pub(crate) fn new(locator: Locator, lists: &IncludeLists) -> Self {
        let search = |list: &Vec<String>| locator.include_dirs(list, &lists.fixed);
        let mut collector = Self {
            searches: lists.all.iter().map(search).collect(),
            locator,
            has_choices: false,
            names: HashMap::new(),
            choices: HashMap::new(),
            texts: BTreeMap::new(),
            queue: Vec::new(),
        };
        for header in &lists.pre_included {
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

    /// Adds a file by the path that the input gives for it, and returns its name.
    pub(crate) fn add_file(&mut self, written: &str) -> Result<String, Invalid> {
        match self.locator.source(written, &self.searches[0]) {
            Some(path) => Ok(self.name_of(&path, &path.file_name().unwrap_or_default().to_string_lossy())),
            None => invalid!(
                "the source `{written}` is missing; put it beside this file or name its folder with -I"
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

    pub(crate) fn finish(mut self) -> Result<Collected, Invalid> {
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
                match self.resolve(spelled, beside) {
                    Some(name) => format!("{}\"{name}\"", &line[1]),
                    None => line[0].to_owned(),
                }
            });
            self.texts.insert(name, rewritten.into_owned());
        }
        Ok(Collected { sources: self.texts, has_choices: self.has_choices })
    }

    /// The name to include in the place of `spelled`, unless that is no local header.
    fn resolve(&mut self, spelled: &str, beside: Option<&Path>) -> Option<String> {
        let find = |dirs: &Vec<PathBuf>| {
            let dirs = beside.into_iter().chain(dirs.iter().map(PathBuf::as_path));
            dirs.map(|dir| dir.join(spelled)).find(|path| path.is_file() && !is_program(path))
        };
        let found: Vec<Option<PathBuf>> = self.searches.iter().map(find).collect();
        if found.iter().all(|path| *path == found[0]) {
            return found[0].as_ref().map(|path| self.name_of(path, spelled));
        }
        Some(self.add_choice(spelled, found))
    }

    /// Adds a file that includes whichever of these headers the build's own `-I` flags would find.
    fn add_choice(&mut self, spelled: &str, found: Vec<Option<PathBuf>>) -> String {
        if let Some(name) = self.choices.get(&found) {
            return name.clone();
        }
        // None of these files takes the header's plain name, under which a build without it would find it.
        let in_folder = format!("choice/{spelled}");
        let mut text = String::new();
        for (list, path) in found.iter().enumerate() {
            let header = match path {
                Some(path) => format!("\"{}\"", self.name_of(path, &in_folder)),
                None => format!("<{spelled}>"),
            };
            text += &format!("#if {INCLUDE_LIST_MACRO} == {list}\n#include {header}\n#endif\n");
        }
        let name = self.claim(&in_folder);
        self.texts.insert(name.clone(), text);
        self.choices.insert(found, name.clone());
        self.has_choices = true;
        name
    }

    /// Makes a header reachable under a spelling that cannot be rewritten.
    fn add_alias(&mut self, spelled: &str, beside: Option<&Path>) {
        if is_header(spelled)
            && let Some(name) = self.resolve(spelled, beside)
        {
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
