//! Removes the files that a killed coordinator was writing to a store in a folder. Listings hide them.

use std::time::Duration;

use tunefleet_shared::Digest;

use super::{Store, paths};

impl Store {
    /// Removes those that have not grown for `idle`, and gives their paths and sizes. A bucket needs a lifecycle
    /// rule for its unfinished uploads.
    pub(crate) fn remove_unfinished(&self, idle: Duration, is_dry_run: bool) -> Vec<(String, u64)> {
        let Some(root) = &self.folder else { return Vec::new() };
        let mut removed = Vec::new();
        for folder in paths::OF_CONTENTS.into_iter().chain([paths::BINARIES]) {
            for entry in root.join(folder).read_dir().into_iter().flatten().flatten() {
                let name = entry.file_name().to_string_lossy().into_owned();
                if is_unfinished(&name)
                    && let Ok(file) = entry.metadata()
                    && file.modified().is_ok_and(|moment| moment.elapsed().unwrap_or_default() >= idle)
                    && (is_dry_run || std::fs::remove_file(entry.path()).is_ok())
                {
                    removed.push((format!("{folder}/{name}"), file.len()));
                }
            }
        }
        removed
    }
}

/// An object is written under its name, a `#` and a number, and then renamed.
fn is_unfinished(name: &str) -> bool {
    name.split_once('#')
        .is_some_and(|(object, number)| object.parse::<Digest>().is_ok() && number.parse::<u32>().is_ok())
}
