//! Writes files whole or not at all, and removes the temporary files of runs that were killed.
//!
//! The name of every temporary file and folder tells which process made it. So a later run can see that its
//! maker is gone, on any file system and without locks.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Once};

use tempfile::{NamedTempFile, TempDir};

use crate::Digest;

/// Stands for the processes whose numbers mean what they mean here: those of this host and this container.
static PROCESS_SPACE: LazyLock<String> = LazyLock::new(|| {
    let host = fs::read("/proc/sys/kernel/hostname").ok();
    let container = fs::read_link("/proc/self/ns/pid").ok();
    format!("tunefleet-{:.12}-", Digest::of(&(host, container)).to_string())
});

fn own_name_start() -> String {
    format!("{}{}-", *PROCESS_SPACE, std::process::id())
}

/// A new folder in the system's temporary folder.
pub fn scratch_folder() -> io::Result<TempDir> {
    static SWEPT: Once = Once::new();
    let parent = std::env::temp_dir();
    SWEPT.call_once(|| remove_abandoned(&parent));
    scratch_folder_in(&parent)
}

/// A new folder that [`remove_abandoned`] removes once this process is gone.
pub fn scratch_folder_in(parent: &Path) -> io::Result<TempDir> {
    tempfile::Builder::new()
        .prefix(&own_name_start())
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in(parent)
}

/// A hidden file that is to get its real name once it is complete.
pub fn partial_file_in(folder: &Path) -> io::Result<NamedTempFile> {
    let name_start = format!(".{}", own_name_start());
    tempfile::Builder::new()
        .prefix(&name_start)
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(folder)
}

/// Removes the scratch folders and partial files whose process has ended. What cannot be removed stays.
pub fn remove_abandoned(folder: &Path) {
    let Ok(own_user) = fs::metadata("/proc/self").map(|process| process.uid()) else { return };
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let has_ended = |process: u32| !Path::new("/proc").join(process.to_string()).exists();
        // Another user's processes may be hidden from this one.
        if maker_of(&entry.file_name().to_string_lossy()).is_some_and(has_ended)
            && let Ok(found) = entry.metadata()
            && found.uid() == own_user
        {
            drop(if found.is_dir() {
                fs::remove_dir_all(entry.path())
            } else {
                fs::remove_file(entry.path())
            });
        }
    }
}

fn maker_of(name: &str) -> Option<u32> {
    name.trim_start_matches('.').strip_prefix(PROCESS_SPACE.as_str())?.split_once('-')?.0.parse().ok()
}

/// The next contents of a file. Until [`NewFile::finish`], readers see the old ones.
pub struct NewFile(Destination);

enum Destination {
    Replacing {
        partial: NamedTempFile,
        path: PathBuf,
    },
    /// A pipe or a device, which cannot be replaced.
    Direct(File),
}

impl NewFile {
    /// A link is written through, and the file keeps its permissions.
    pub fn create(path: &Path) -> io::Result<Self> {
        let old = path.metadata().ok();
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            return Ok(Self(Destination::Direct(File::create(path)?)));
        }
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        remove_abandoned(folder_of(&path));
        let partial = partial_file_in(folder_of(&path))?;
        if let Some(old) = old {
            partial.as_file().set_permissions(old.permissions())?;
        }
        Ok(Self(Destination::Replacing { partial, path }))
    }

    pub fn file(&self) -> &File {
        match &self.0 {
            Destination::Replacing { partial, .. } => partial.as_file(),
            Destination::Direct(file) => file,
        }
    }

    pub fn finish(self) -> io::Result<()> {
        let Destination::Replacing { partial, path } = self.0 else { return Ok(()) };
        partial.as_file().sync_all()?;
        partial.persist(&path)?;
        File::open(folder_of(&path))?.sync_all()
    }
}

/// Writes a [`NewFile`] in one step.
pub fn replace(path: &Path, write: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
    let new = NewFile::create(path)?;
    write(new.file())?;
    new.finish()
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Whether both exist and are one file, by whatever links they are reached.
pub fn is_same_file(first: &Path, second: &Path) -> bool {
    let identity =
        |path: &Path| path.metadata().ok().filter(fs::Metadata::is_file).map(|file| (file.dev(), file.ino()));
    identity(first).is_some_and(|own| identity(second) == Some(own))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_write_that_fails_leaves_the_old_file_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("results");
        fs::write(&path, "old").unwrap();
        replace(&path, |mut file| file.write_all(b"half").and(Err(io::ErrorKind::StorageFull.into())))
            .unwrap_err();
        assert_eq!(fs::read_to_string(&path).unwrap(), "old");
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }

    #[test]
    fn only_what_an_ended_process_of_this_host_has_left_is_removed() {
        let folder = tempfile::tempdir().unwrap();
        let ended = folder.path().join(format!(".{}{}-abc", *PROCESS_SPACE, u32::MAX));
        let of_other_host = folder.path().join(format!("tunefleet-000000000000-{}-abc", u32::MAX));
        for path in [&ended, &of_other_host] {
            fs::write(path, "").unwrap();
        }
        let in_use = scratch_folder_in(folder.path()).unwrap();
        remove_abandoned(folder.path());
        assert_eq!([ended.exists(), of_other_host.exists(), in_use.path().exists()], [false, true, true]);
    }
}
