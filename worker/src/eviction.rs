//! Keeps a folder of files that are named by digests within a size.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use tunefleet_shared::{Digest, files};

/// How the names of partial files start: those of this release, and those of earlier ones.
const PARTIAL: [&str; 2] = [".tunefleet-", "partial-"];
/// A partial file that has not grown for this long was left by a killed worker, of whichever host.
const ABANDONED: Duration = Duration::from_secs(3600);

/// Removes the files that were used longest ago until the rest fits.
pub(crate) fn evict(folder: &Path, limit: u64, kept: &HashSet<PathBuf>) -> io::Result<()> {
    files::remove_abandoned(folder);
    let is_ours = |entry: &fs::DirEntry| {
        let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        let name = entry.file_name().to_string_lossy().into_owned();
        name.parse::<Digest>().is_ok()
            || (PARTIAL.iter().any(|start| name.starts_with(start)) && age() > Some(ABANDONED))
    };
    let ours = fs::read_dir(folder)?.flatten().filter(is_ours);
    let describe =
        |entry: fs::DirEntry| entry.metadata().and_then(|m| Ok((m.modified()?, m.len(), entry.path())));
    let mut found: Vec<_> = ours.flat_map(describe).collect();
    found.sort();
    let mut total: u64 = found.iter().map(|(_, bytes, _)| bytes).sum();
    for (_, bytes, path) in found.iter().filter(|(_, _, path)| !kept.contains(path)) {
        if total > limit && fs::remove_file(path).is_ok() {
            total -= bytes;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn the_oldest_downloads_go_unless_they_are_in_use() {
        let dir = tempfile::tempdir().unwrap();
        let paths = [0u8, 1, 2, 3].map(|age| {
            let path = dir.path().join(Digest::of(&age).to_string());
            fs::write(&path, [0; 10]).unwrap();
            let time = SystemTime::UNIX_EPOCH + Duration::from_secs(age.into());
            File::open(&path).unwrap().set_modified(time).unwrap();
            path
        });
        evict(dir.path(), 25, &HashSet::from([paths[0].clone()])).unwrap();
        assert_eq!(paths.map(|path| path.exists()), [true, false, false, true]);
    }
}
