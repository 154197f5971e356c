//! Finds the files and folders that an input names.

use std::path::{Path, PathBuf};

use crate::capture::SearchPaths;
use crate::problem::MAX_PROBLEM_BYTES;
use crate::{Invalid, text};

/// A folder with one of these is the toolkit's or the system's, whose headers are the worker's business.
const INSTALLED_HEADERS: [&str; 3] = ["cuda_runtime.h", "stdio.h", "cuda/std/version"];

/// Who wrote an input's paths, which decides how freely they are looked for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    /// The user did, so a path means that file, and a typo is an error.
    ProblemFile,
    /// Another tool's user did. Such paths may also start in the working folder, and be moved by `-I`.
    T1,
    /// A program on another machine did, so any tail of a path will do.
    Capture,
}

pub(crate) struct Locator {
    origin: Origin,
    own_folder: PathBuf,
    /// The folders of `-I` on the command line.
    user_includes: Vec<PathBuf>,
    /// Where a relative path may start.
    roots: Vec<PathBuf>,
    /// Where the tail of a path may start.
    tail_roots: Vec<PathBuf>,
}

impl Locator {
    /// `folder` is that of the input.
    pub(crate) fn new(origin: Origin, folder: &Path, paths: &SearchPaths) -> Self {
        let given: Vec<PathBuf> = paths.include_dirs.iter().chain(&paths.data_dir).cloned().collect();
        let own = vec![folder.to_owned()];
        let working = vec![PathBuf::from(".")];
        let (roots, tail_roots) = match origin {
            Origin::ProblemFile => ([own, given].concat(), Vec::new()),
            Origin::T1 => ([own, given.clone(), working].concat(), given),
            Origin::Capture => {
                let all = [given, own, working].concat();
                (all.clone(), all)
            }
        };
        Self {
            origin,
            own_folder: folder.into(),
            user_includes: paths.include_dirs.clone(),
            roots,
            tail_roots,
        }
    }

    /// A source file. That of a capture may also lie in one of `include_dirs`.
    pub(crate) fn source(&self, written: &str, include_dirs: &[PathBuf]) -> Result<PathBuf, Invalid> {
        let found = match self.origin {
            Origin::Capture => self.locate(written, include_dirs, Path::is_file),
            Origin::ProblemFile | Origin::T1 => self.locate(written, &[], Path::is_file),
        };
        found.ok_or_else(|| {
            Invalid(format!(
                "the source `{written}` is missing; put it beside this file or name its folder with -I"
            ))
        })
    }

    pub(crate) fn read(&self, written: &str) -> Result<String, Invalid> {
        let path = self.source(written, &[])?;
        text::read_file(&path, MAX_PROBLEM_BYTES).map_err(|error| error.within(path.display()))
    }

    /// Whether `#include <NAME>` finds this header only because the input's own folder is searched too. To a compiler, a
    /// system header of that name comes first. Kernel Launcher prefers the local one.
    pub(super) fn is_only_nearby(&self, header: &Path, name: &str, include_flags: &[String]) -> bool {
        let mut named =
            self.user_includes.iter().cloned().chain(include_flags.iter().filter_map(|dir| self.folder(dir)));
        self.origin != Origin::Capture && named.all(|dir| dir.join(name) != header)
    }

    /// A header's path from the input's folder or else from a folder of `include_dirs`, if it lies in one.
    pub(super) fn short_path(&self, header: &Path, include_dirs: &[PathBuf]) -> Option<String> {
        let inside = |dir: &PathBuf| {
            Some(header.strip_prefix(dir.join(".").canonicalize().ok()?).ok()?.to_string_lossy().into_owned())
        };
        [&self.own_folder].into_iter().chain(include_dirs).find_map(inside)
    }

    pub(crate) fn folder(&self, written: &str) -> Option<PathBuf> {
        self.locate(written, &[], Path::is_dir)
    }

    /// Where a build with these `-I` flags looks for headers. The folders of other launches come last.
    pub(super) fn include_dirs(&self, own: &[String], of_others: &[String]) -> Vec<PathBuf> {
        let found = |written: &[String]| Vec::from_iter(written.iter().filter_map(|dir| self.folder(dir)));
        let mut dirs =
            [self.user_includes.clone(), found(own), self.roots.clone(), found(of_others)].concat();
        dirs.retain(|dir| !INSTALLED_HEADERS.iter().any(|header| dir.join(header).exists()));
        dirs
    }

    /// The path as it is written or, failing that, its longest tail.
    fn locate(&self, written: &str, more_roots: &[PathBuf], exists: fn(&Path) -> bool) -> Option<PathBuf> {
        let whole = self.roots.iter().map(|root| root.join(written));
        let parts: Vec<&str> = written.split(['/', '\\']).filter(|part| !part.is_empty()).collect();
        let tails = (0..parts.len()).map(|start| parts[start..].join("/"));
        let moved =
            tails.flat_map(|tail| self.tail_roots.iter().chain(more_roots).map(move |root| root.join(&tail)));
        whole.chain(moved).find(|path| exists(path))
    }
}
