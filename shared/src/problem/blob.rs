//! Data files.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::digest::Digesting;
use crate::{Digest, is_default};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Compression {
    None,
    Gzip,
}

impl Compression {
    /// Tells the compression from whether the name ends in `.gz`.
    pub(crate) fn of_file(path: &Path) -> Self {
        if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz")) {
            Self::Gzip
        } else {
            Self::None
        }
    }

    pub(crate) fn unpack<'a>(self, stored: impl Read + 'a) -> Box<dyn Read + 'a> {
        match self {
            Self::None => Box::new(stored),
            Self::Gzip => Box::new(flate2::read::MultiGzDecoder::new(stored)),
        }
    }
}

/// The contents of an array, stored as the user's file has them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Blob {
    /// The digest of the stored file.
    pub digest: Digest,
    pub compression: Compression,
    /// The length of the contents, unpacked.
    pub bytes: u64,
    /// The length of a header, which comes before the contents and is not among `bytes`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub offset: u64,
}

impl Blob {
    /// A file of raw contents.
    pub fn of_file(path: &Path) -> io::Result<Self> {
        crate::data_file::scan(path).map(|(blob, _)| blob)
    }

    /// Unpacks the stored file, never past the stated size. It fails unless the file still has its digest.
    pub fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let mut stored = Digesting::new(File::open(path)?);
        let mut source = self.compression.unpack(&mut stored);
        io::copy(&mut source.by_ref().take(self.offset), &mut io::sink())?;
        let mut contents = Vec::new();
        contents.try_reserve_exact(self.bytes as usize + 1)?;
        source.take(self.bytes + 1).read_to_end(&mut contents)?;
        if contents.len() as u64 != self.bytes {
            return Err(io::Error::other(format!("the data does not unpack to {} bytes", self.bytes)));
        }
        if stored.finish()? != self.digest {
            return Err(io::Error::other("the file has changed since the problem was read"));
        }
        Ok(contents)
    }
}
