//! The headers of the machine that compiles, which do not travel with a problem.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

/// The names in a text's `#include` and `#include_next` lines, whatever conditions stand around them.
pub fn included_names(text: &str) -> impl Iterator<Item = &str> {
    text.match_indices('#').filter_map(|(at, _)| {
        let rest = text[at + 1..].trim_start_matches([' ', '\t']).strip_prefix("include")?;
        let rest = rest.strip_prefix("_next").unwrap_or(rest).trim_start_matches([' ', '\t']);
        rest.strip_prefix(['<', '"'])?.split(['>', '"', '\n']).next()
    })
}

/// Every file in these folders that including `names` could reach, under any macros, with its text.
pub fn reachable_headers<'a>(
    names: impl Iterator<Item = &'a str>,
    dirs: &[PathBuf],
) -> BTreeMap<PathBuf, String> {
    let mut open: Vec<(String, Option<PathBuf>)> = names.map(|name| (name.to_owned(), None)).collect();
    let mut asked = HashSet::new();
    let mut found = BTreeMap::new();
    while let Some((name, beside)) = open.pop() {
        let is_new_name = asked.insert(PathBuf::from(&name));
        let in_dirs = dirs.iter().filter(|_| is_new_name);
        for path in beside.iter().chain(in_dirs).map(|dir| dir.join(&name)) {
            if asked.insert(path.clone())
                && path.is_file()
                && let Ok(path) = path.canonicalize()
                && !found.contains_key(&path)
                && let Ok(bytes) = std::fs::read(&path)
            {
                let text = crate::lossless_text(&bytes);
                let folder = path.parent().map(Path::to_owned);
                open.extend(included_names(&text).map(|name| (name.to_owned(), folder.clone())));
                found.insert(path, text);
            }
        }
    }
    found
}
