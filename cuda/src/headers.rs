//! The toolkit's headers that a kernel includes.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::LazyLock;

use regex::Regex;
use tunefleet_shared::Digest;
use tunefleet_shared::sources::{included_names, reachable_headers};

use crate::Toolkit;
use crate::stand_ins::STAND_INS;

/// Headers of this size are worth precompiling.
const HEAVY_BYTES: usize = 1 << 20;

impl Toolkit {
    /// Every header that these texts could reach, under any macros, by its path in the toolkit.
    fn included<'a>(&self, texts: impl Iterator<Item = &'a str>) -> BTreeMap<PathBuf, String> {
        let dirs = Vec::from_iter(self.include_dirs());
        let relative = |path: PathBuf| match dirs.first().and_then(|root| path.strip_prefix(root).ok()) {
            Some(inside) => inside.to_owned(),
            None => path,
        };
        let headers = reachable_headers(texts.flat_map(included_names), &dirs);
        headers.into_iter().map(|(path, text)| (relative(path), text)).collect()
    }

    /// Covers all besides the sources and options that can change their binary: the compiler and the headers.
    pub fn fingerprint(&self, sources: &BTreeMap<String, String>) -> Digest {
        // NVRTC tells only its major and minor version. Its size tells patches apart.
        let library = self.library.metadata().map(|found| found.len()).ok();
        let headers = self.included(sources.values().map(String::as_str));
        let headers = Vec::from_iter(
            headers.iter().map(|(path, text)| (path.to_string_lossy(), Digest::of_bytes(text.as_bytes()))),
        );
        Digest::of(&(library, self.header_version(), STAND_INS, headers))
    }
}

/// The toolkit's headers at the top of a source, if they are heavy. A precompiled header holds only
/// under equal macros, so those that the headers never name are defined after them.
pub(crate) struct Preamble {
    /// Its length in the source.
    pub bytes: usize,
    headers: String,
}

impl Preamble {
    pub(crate) fn of(source: &str, toolkit: &Toolkit) -> Option<Self> {
        static TOP: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"\A(?:(?:\s|//[^\n]*\n|/\*(?s:.*?)\*/)*#[ \t]*include[ \t]*<[^>\n]+>[ \t\r]*\n)+")
                .expect("a valid pattern")
        });
        let top = TOP.find(source)?.as_str();
        let headers: String = toolkit.included([top].into_iter()).into_values().collect();
        (headers.len() >= HEAVY_BYTES).then_some(Self { bytes: top.len(), headers })
    }

    /// Whether its headers could see a macro, given as `NAME=value`.
    pub(crate) fn names(&self, define: &str) -> bool {
        let (name, is_word) =
            (define.split(['=', '(']).next().unwrap_or(define), |c: char| c == '_' || c.is_alphanumeric());
        let is_whole = |at: usize| {
            !self.headers[..at].ends_with(is_word) && !self.headers[at + name.len()..].starts_with(is_word)
        };
        self.headers.match_indices(name).any(|(at, _)| is_whole(at))
    }
}
