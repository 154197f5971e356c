//! A folder of wisdom files that several processes may write at once.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::{Merge, Record, WisdomFile, file_name};
use crate::problem::Problem;
use crate::text::{self, MIB};
use crate::{FileError, Invalid};

const MAX_WISDOM_BYTES: u64 = 256 * MIB;

#[derive(Debug, Clone)]
pub struct Folder(pub PathBuf);

impl Folder {
    pub fn path(&self, key: &str) -> PathBuf {
        self.0.join(file_name(key))
    }

    /// The problem's file, or a new one if there is none.
    pub fn read(&self, problem: &Problem) -> Result<WisdomFile, FileError> {
        let path = self.path(&problem.key);
        let read = || {
            let text =
                if path.try_exists()? { text::read_file(&path, MAX_WISDOM_BYTES)? } else { String::new() };
            WisdomFile::parse(&text, &problem.key, &problem.space)
        };
        read().map_err(|cause: Invalid| FileError::new(&path, cause))
    }

    /// Fails now, and not after an hour of tuning, if the folder cannot be made, written or locked.
    pub fn check_writable(&self) -> Result<(), FileError> {
        let existing = self.0.ancestors().find(|dir| dir.exists()).unwrap_or(Path::new("."));
        let probe = tempfile::tempfile_in(existing).and_then(|file| file.lock());
        probe.map_err(|error| FileError::new(&self.0, format!("cannot write wisdom here: {error}")))
    }

    /// Reads, merges and replaces the file under a lock. Readers see the old file or the new one.
    pub fn merge(&self, problem: &Problem, record: &Record) -> Result<Merge, FileError> {
        let path = self.path(&problem.key);
        let failed = |error: io::Error| FileError::new(&path, format!("cannot write: {error}"));
        fs::create_dir_all(&self.0).map_err(failed)?;
        // A link is written through, so that its other users get the record too.
        let target = path.canonicalize().unwrap_or_else(|_| self.0.join(".").join(file_name(&problem.key)));
        let _lock = Lock::take(&target.with_file_name(".tunefleet.lock")).map_err(failed)?;
        let mut file = self.read(problem)?;
        let merge = file.merge(&problem.space, record);
        if let Merge::Written(_) = merge {
            replace(&target, file.to_string().as_bytes()).map_err(failed)?;
        }
        Ok(merge)
    }
}

fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    let mut new = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
    if let Ok(old) = path.metadata() {
        new.as_file().set_permissions(old.permissions())?;
    }
    new.write_all(contents)?;
    new.as_file().sync_all()?;
    new.persist(path)?;
    File::open(folder)?.sync_all()
}

/// A lock on a file that is removed afterwards. NFS cannot lock the folder itself.
struct Lock {
    path: PathBuf,
    _held: File,
}

impl Lock {
    fn take(path: &Path) -> io::Result<Self> {
        loop {
            let file = File::options().create(true).append(true).open(path)?;
            file.lock()?;
            // The last holder may have removed the file that this process was waiting for.
            if path.metadata().ok().map(|current| current.ino()) == Some(file.metadata()?.ino()) {
                return Ok(Self { path: path.to_owned(), _held: file });
            }
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // A lock file that stays behind is taken like a new one.
        let _ = fs::remove_file(&self.path);
    }
}
