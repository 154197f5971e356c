//! Reading text files of a bounded size.

use std::fs::File;
use std::io::Read;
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
