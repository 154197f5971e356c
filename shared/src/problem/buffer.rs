//! Arrays that kernels read and write, and what they must hold afterwards.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Element;
use crate::{Digest, Invalid, invalid};

/// The largest array, unpacked.
pub(crate) const MAX_BUFFER_BYTES: u64 = 256 << 30;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Compression {
    None,
    Gzip,
}

impl Compression {
    /// By whether the name ends in `.gz`.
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
    /// Of the stored file.
    pub digest: Digest,
    pub compression: Compression,
    /// Unpacked.
    pub bytes: u64,
}

impl Blob {
    /// Unpacks the stored file, never past the stated size.
    pub fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let source = self.compression.unpack(File::open(path)?);
        let mut contents = Vec::new();
        contents.try_reserve_exact(self.bytes as usize + 1)?;
        source.take(self.bytes + 1).read_to_end(&mut contents)?;
        if contents.len() as u64 != self.bytes {
            return Err(io::Error::other(format!("the data does not unpack to {} bytes", self.bytes)));
        }
        Ok(contents)
    }
}

/// What an array must hold after the launches.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Check {
    Skip,
    /// Its initial contents, bit for bit.
    Unchanged,
    /// Tolerances that are left out take the element type's default.
    Close {
        reference: Blob,
        atol: Option<f64>,
        rtol: Option<f64>,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Buffer {
    /// How messages name it.
    pub name: String,
    pub element: Element,
    /// The kernel takes it as a pointer to const.
    pub read_only: bool,
    pub initial: Blob,
    pub check: Check,
}

impl Buffer {
    pub fn reference(&self) -> Option<&Blob> {
        match &self.check {
            Check::Close { reference, .. } => Some(reference),
            Check::Skip | Check::Unchanged => None,
        }
    }

    /// Whether a correct launch may change it, so that the next needs it restored.
    pub fn is_written(&self) -> bool {
        match self.check {
            Check::Skip => !self.read_only,
            Check::Unchanged => false,
            Check::Close { .. } => true,
        }
    }

    pub(super) fn validate(&self) -> Result<(), Invalid> {
        let bytes = self.initial.bytes;
        if bytes > MAX_BUFFER_BYTES {
            invalid!("larger than the limit of {} GiB", MAX_BUFFER_BYTES >> 30);
        }
        if !bytes.is_multiple_of(self.element.bytes() as u64) {
            invalid!("{bytes} bytes are not a whole number of {} elements", self.element);
        }
        match self.reference() {
            Some(reference) if reference.bytes != bytes => {
                invalid!("it has {bytes} bytes, but its reference has {}", reference.bytes)
            }
            _ => Ok(()),
        }
    }
}
