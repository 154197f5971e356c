//! A folder of wisdom files that several processes may write at once.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{Merge, Record, WisdomFile, file_name};
use crate::metric::Objective;
use crate::problem::Problem;
use crate::selector::{self, SelectorFile};
use crate::text::{self, MIB};
use crate::{FileError, Invalid, files};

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
            WisdomFile::parse_for(
                &text,
                &problem.key,
                &problem.space,
                &Objective::label(problem.objective.as_ref()),
            )
        };
        read().map_err(|cause: Invalid| FileError::new(&path, cause))
    }

    /// Fails now, and not after an hour of tuning, if the folder cannot be made, written or locked.
    pub fn check_writable(&self) -> Result<(), FileError> {
        let existing = self.0.ancestors().find(|dir| dir.exists()).unwrap_or(Path::new("."));
        let probe = tempfile::tempfile_in(existing).and_then(|file| file.lock());
        probe.map_err(|error| FileError::new(&self.0, format!("cannot write wisdom here: {error}")))
    }

    /// Every `.wisdom` file, by name.
    pub fn read_all(&self) -> Result<Vec<WisdomFile>, FileError> {
        let entries = fs::read_dir(&self.0).map_err(|error| FileError::new(&self.0, error))?;
        let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "wisdom"));
        paths.sort();
        paths.iter().map(|path| read_file(path)).collect()
    }

    pub fn merge(&self, problem: &Problem, record: &Record) -> Result<Merge, FileError> {
        self.update(&file_name(&problem.key), || {
            let mut file = self.read(problem)?;
            let merge = file.merge(&problem.space, record);
            Ok((matches!(merge, Merge::Written(_)).then(|| file.to_string()), merge))
        })
    }

    /// Merges winners of one key with a single write. `record_for` gives each its final form, under the file's lock.
    pub fn merge_all<Winner>(
        &self,
        winners: &[(&Problem, Winner)],
        record_for: impl Fn(&WisdomFile, &Problem, &Winner) -> Record,
    ) -> Result<Vec<Merge>, FileError> {
        let Some((first, _)) = winners.first() else { return Ok(Vec::new()) };
        self.update(&file_name(&first.key), || {
            let mut file = self.read(first)?;
            let merge = |(problem, winner): &(&Problem, Winner)| {
                let record = record_for(&file, problem, winner);
                file.merge(&problem.space, &record)
            };
            let merges: Vec<_> = winners.iter().map(merge).collect();
            let is_changed = merges.iter().any(|merge| matches!(merge, Merge::Written(_)));
            Ok((is_changed.then(|| file.to_string()), merges))
        })
    }

    /// Takes in the records of a file from elsewhere.
    pub fn absorb(&self, other: &WisdomFile) -> Result<(), FileError> {
        let path = self.path(&other.key);
        self.update(&file_name(&other.key), || {
            if !path.exists() {
                return Ok((Some(other.to_string()), ()));
            }
            let mut file = read_file(&path)?;
            file.absorb(other).map_err(|cause| FileError::new(&path, cause))?;
            Ok((Some(file.to_string()), ()))
        })
    }

    pub fn replace(&self, name: &str, contents: String) -> Result<(), FileError> {
        self.update(name, || Ok((Some(contents), ())))
    }

    /// Writes a key's selector or, for `None`, removes it.
    pub fn set_selector(&self, key: &str, selector: Option<&SelectorFile>) -> Result<(), FileError> {
        let name = selector::file_name(key);
        match selector {
            Some(selector) => self.replace(&name, selector.encode()),
            None => self.remove(&name).map(drop),
        }
    }

    /// Returns whether there was such a file.
    pub fn remove(&self, name: &str) -> Result<bool, FileError> {
        let path = self.0.join(name);
        match fs::remove_file(&path) {
            Ok(()) => Ok(true),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            Err(error) => Err(FileError::new(&path, format!("cannot remove: {error}"))),
        }
    }

    /// Works out a file's new contents, if any, under a lock. Readers see the old file or the new one.
    fn update<T>(
        &self,
        name: &str,
        change: impl FnOnce() -> Result<(Option<String>, T), FileError>,
    ) -> Result<T, FileError> {
        let path = self.0.join(name);
        let failed = |error: io::Error| FileError::new(&path, format!("cannot write: {error}"));
        fs::create_dir_all(&self.0).map_err(failed)?;
        // A link is written through, so that its other users get the record too.
        let target = path.canonicalize().unwrap_or_else(|_| self.0.join(".").join(name));
        let _lock = Lock::take(&target.with_file_name(".tunefleet.lock")).map_err(failed)?;
        let (contents, result) = change()?;
        contents
            .iter()
            .try_for_each(|contents| {
                files::replace(&target, |mut file| file.write_all(&text::original_bytes(contents)))
            })
            .map_err(failed)?;
        Ok(result)
    }
}

pub fn read_text(path: &Path) -> Result<String, Invalid> {
    text::read_file(path, MAX_WISDOM_BYTES)
}

pub fn read_file(path: &Path) -> Result<WisdomFile, FileError> {
    let file = read_text(path).and_then(|text| WisdomFile::open(&text));
    file.map_err(|cause| FileError::new(path, cause))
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
