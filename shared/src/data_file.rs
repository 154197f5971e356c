//! Finds a data file and checks it, in one pass and without holding it.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use sha1::{Digest as _, Sha1};

use crate::digest::Digesting;
use crate::problem::{Blob, Compression, MAX_BUFFER_BYTES};
use crate::{Invalid, invalid};

pub(crate) struct DataFile {
    pub path: PathBuf,
    pub blob: Blob,
}

impl DataFile {
    pub(crate) fn read(name: &str, sha1: Option<&str>, dirs: &[&Path]) -> Result<Self, Invalid> {
        // An empty array may come without a file.
        let mut candidates = dirs.iter().map(|dir| dir.join(name));
        let found =
            if name.is_empty() { Some("/dev/null".into()) } else { candidates.find(|path| path.is_file()) };
        let Some(path) = found else {
            invalid!(
                "the data file `{name}` is missing; put it beside this file or name its folder with --data-dir"
            );
        };
        let corrupt = |cause: &dyn std::fmt::Display| {
            Invalid(format!("the data file `{}` is corrupt or unreadable: {cause}", path.display()))
        };
        let (blob, found) = scan(&path).map_err(|error| corrupt(&error))?;
        match sha1 {
            Some(expected) if !expected.eq_ignore_ascii_case(&found) => {
                Err(corrupt(&format_args!("its SHA-1 hash is {found}, and the capture says {expected}")))
            }
            _ => Ok(Self { path, blob }),
        }
    }
}

/// The file as a blob, and the SHA-1 of its unpacked bytes.
pub(crate) fn scan(path: &Path) -> io::Result<(Blob, String)> {
    let mut stored = Digesting::new(File::open(path)?);
    let compression = Compression::of_file(path);
    let mut unpacked = compression.unpack(&mut stored);
    let (mut sha1, mut bytes, mut chunk) = (Sha1::new(), 0, vec![0; 1 << 18]);
    while let length @ 1.. = unpacked.read(&mut chunk)? {
        sha1.update(&chunk[..length]);
        bytes += length as u64;
        if bytes > MAX_BUFFER_BYTES {
            return Err(io::Error::other(format!("it is over the limit of {} GiB", MAX_BUFFER_BYTES >> 30)));
        }
    }
    drop(unpacked);
    Ok((Blob { digest: stored.finish()?, compression, bytes, offset: 0 }, hex::encode(sha1.finalize())))
}
