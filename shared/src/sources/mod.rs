//! Gathers a kernel's source and its local headers, so that they travel with the problem.
//!
//! Every file gets one name, and `#include` lines are rewritten to use it, so the compiler needs no search path.
//! A header keeps its path, below [`HEADER_FOLDER`]. There it shadows neither another nor one of the system's.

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
pub(crate) use self::flags::{IncludeLists, combinations, possible_texts};
pub use self::flags::{flag_values, possible_words};
pub use self::installed::{included_names, reachable_headers};
pub(crate) use self::locate::{Locator, Origin};
use crate::problem::MAX_PROBLEM_BYTES;
use crate::text::{self, MIB};
use crate::{Invalid, invalid};

const MAX_FILES: usize = 10_000;
/// The start of the name of every header among a problem's sources.
pub(crate) const HEADER_FOLDER: &str = "tunefleet_headers/";

/// A compiler's log, or a source's name, with each header under the path that its user knows.
pub fn without_header_folder(text: &str) -> String {
    text.replace(&format!("./{HEADER_FOLDER}"), "").replace(HEADER_FOLDER, "")
}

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
    /// The folders of all those lists, as the flags write them.
    include_flags: Vec<String>,
    /// Texts that take the place of files, by the files' names.
    replacements: HashMap<String, String>,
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
            include_flags: lists.all.concat(),
            replacements: HashMap::new(),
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
        let name = self.claim("", name.rsplit(['/', '\\']).next().unwrap_or_default());
        self.texts.insert(name.clone(), text.to_owned());
        self.queue.push((name.clone(), None));
        name
    }

    /// Adds a file by the path that the input gives for it, and returns its name.
    pub(crate) fn add_file(&mut self, written: &str) -> Result<String, Invalid> {
        let path = self.locator.source(written, &self.searches[0])?;
        Ok(self.name_of(&path, "", &path.file_name().unwrap_or_default().to_string_lossy()))
    }

    /// Adds a file that is no text, in hexadecimal digits, and returns its name.
    pub(crate) fn add_binary_file(&mut self, written: &str) -> Result<String, Invalid> {
        let path = self.locator.source(written, &[])?;
        if path.metadata()?.len() > MAX_PROBLEM_BYTES / 2 {
            invalid!("larger than the limit of {} MiB", MAX_PROBLEM_BYTES / 2 / MIB);
        }
        let name = self.claim("", &path.file_name().unwrap_or_default().to_string_lossy());
        self.texts.insert(name.clone(), hex::encode(std::fs::read(&path)?));
        Ok(name)
    }

    /// Has this text take the place of a file's. It gets another name, so that no compiler quotes it as the file.
    pub(crate) fn replace_file(&mut self, written: &str, text: &str) -> Result<(), Invalid> {
        let path = self.locator.source(written, &[])?;
        let name = self.name_of(
            &path,
            "",
            &format!("from-{}", path.file_name().unwrap_or_default().to_string_lossy()),
        );
        self.replacements.insert(name, text.into());
        Ok(())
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
            let text = match (&path, self.replacements.remove(&name)) {
                (_, Some(text)) => text,
                (Some(path), None) => {
                    text::read_file(path, MAX_PROBLEM_BYTES).map_err(|e| e.within(path.display()))?
                }
                (None, None) => self.texts[&name].clone(),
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
                let name = match line.get(2) {
                    Some(quoted) => self.resolve(quoted.as_str(), beside),
                    None => self.resolve_angled(&line[3]),
                };
                match name {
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
        let find = |include_dirs: &Vec<PathBuf>| {
            let dirs = beside.into_iter().chain(include_dirs.iter().map(PathBuf::as_path));
            let found = dirs.map(|dir| dir.join(spelled)).find(|path| path.is_file() && !is_program(path));
            // An absolute path may be one of the machine that made the capture.
            found.or_else(|| {
                Path::new(spelled).is_absolute().then(|| self.locator.source(spelled, include_dirs).ok())?
            })
        };
        let found: Vec<Option<PathBuf>> = self.searches.iter().map(find).collect();
        if found.iter().all(|path| *path == found[0]) {
            return found[0].as_ref().map(|path| self.name_of_header(path, spelled));
        }
        Some(self.add_choice(spelled, found))
    }

    /// Like [`Collector::resolve`], for a name in angle brackets.
    fn resolve_angled(&mut self, spelled: &str) -> Option<String> {
        let local = self.resolve(spelled, None)?;
        let path = self.searches[0].iter().map(|dir| dir.join(spelled)).find(|path| path.is_file());
        if !path.is_some_and(|path| self.locator.is_only_nearby(&path, spelled, &self.include_flags)) {
            return Some(local);
        }
        let name = format!("{HEADER_FOLDER}system-first/{}", local.trim_start_matches(HEADER_FOLDER));
        let text = format!(
            "#if __has_include(<{spelled}>)\n#include <{spelled}>\n#else\n#include \"{local}\"\n#endif\n"
        );
        self.texts.insert(name.clone(), text);
        Some(name)
    }

    /// Adds a file that includes whichever of these headers the build's own `-I` flags would find.
    fn add_choice(&mut self, spelled: &str, found: Vec<Option<PathBuf>>) -> String {
        if let Some(name) = self.choices.get(&found) {
            return name.clone();
        }

        let mut text = String::new();
        for (list, path) in found.iter().enumerate() {
            let header = match path {
                Some(path) => format!("\"{}\"", self.name_of_header(path, spelled)),
                None => format!("<{spelled}>"),
            };
            text += &format!("#if {INCLUDE_LIST_MACRO} == {list}\n#include {header}\n#endif\n");
        }
        let name = self.claim(HEADER_FOLDER, &format!("choice/{spelled}"));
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

    fn name_of_header(&mut self, path: &Path, spelled: &str) -> String {
        let identity = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        if let Some(name) = self.names.get(&identity) {
            return name.clone();
        }
        let short = self.searches.iter().find_map(|dirs| self.locator.short_path(&identity, dirs));
        self.name_of(path, HEADER_FOLDER, short.as_deref().unwrap_or(spelled))
    }

    /// A file that has no name yet gets `wanted`, in `folder`.
    fn name_of(&mut self, path: &Path, folder: &str, wanted: &str) -> String {
        let identity = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        if let Some(name) = self.names.get(&identity) {
            return name.clone();
        }
        let name = self.claim(folder, wanted);
        self.names.insert(identity, name.clone());
        self.queue.push((name.clone(), Some(path.to_owned())));
        name
    }

    /// A path that stays inside `folder`. If it is taken, the file's own name gets a number in front.
    fn claim(&mut self, folder: &str, wanted: &str) -> String {
        let wanted = wanted.replace(['"', '\n', '\0'], "_");
        let mut parts: Vec<_> =
            wanted.split(['/', '\\']).filter(|part| !["", ".", ".."].contains(part)).collect();
        let base = parts.pop().unwrap_or("unnamed");
        let folder: String =
            [folder.to_owned()].into_iter().chain(parts.iter().map(|part| format!("{part}/"))).collect();
        let mut name = format!("{folder}{base}");
        let mut number = 1;
        while self.texts.contains_key(&name) {
            number += 1;
            name = format!("{folder}{number}-{base}");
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
