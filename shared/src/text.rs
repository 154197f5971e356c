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

/// Opens a file, unpacking it on the way if its name ends in `.gz`.
pub(crate) fn open_unpacked(path: &Path) -> std::io::Result<Box<dyn Read>> {
    let file = File::open(path)?;
    Ok(if is_gzip(path) { Box::new(flate2::read::MultiGzDecoder::new(file)) } else { Box::new(file) })
}

pub(crate) fn is_gzip(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"))
}
