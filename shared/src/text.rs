//! Reads and writes text files, and words counts.

use std::fs::{File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::{Invalid, invalid};

pub(crate) const MIB: u64 = 1 << 20;

/// UTF-8, or what a byte order mark says.
pub fn read_file(path: &Path, limit: u64) -> Result<String, Invalid> {
    read(File::open(path)?, limit)
}

pub(crate) fn read(source: impl Read, limit: u64) -> Result<String, Invalid> {
    let mut bytes = Vec::new();
    source.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        invalid!("larger than the limit of {} MiB", limit / MIB);
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// Readers see the old file or the new one, which keeps the old one's permissions.
pub(crate) fn replace_file(path: &Path, write: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let new = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
    if let Ok(old) = path.metadata() {
        new.as_file().set_permissions(old.permissions())?;
    }
    write(new.as_file())?;
    new.as_file().sync_all()?;
    new.persist(path)?;
    File::open(folder)?.sync_all()
}

/// Such as `1 study` and `2 studies`. The noun's plural must be regular.
pub fn counted(count: usize, noun: &str) -> String {
    match (count, noun.strip_suffix('y').filter(|stem| !stem.ends_with('e'))) {
        (1, _) => format!("1 {noun}"),
        (_, Some(stem)) => format!("{count} {stem}ies"),
        (_, None) => format!("{count} {noun}s"),
    }
}
