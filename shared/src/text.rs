//! Reads text files without losing a byte, and words counts.
//!
//! Sources and wisdom files need not be UTF-8, but they travel in JSON. So each byte that is not UTF-8 is held as
//! a character of a private use area, and [`original_bytes`] undoes that wherever the text leaves tunefleet.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};

use crate::{Invalid, invalid};

pub(crate) const MIB: u64 = 1 << 20;

/// A byte is held as the character with this number plus its own.
const RAW_BYTE_BASE: u32 = 0x10_FE00;

pub fn read_file(path: &Path, limit: u64) -> Result<String, Invalid> {
    read(File::open(path)?, limit)
}

/// A byte order mark is dropped, and UTF-16 that has one is converted.
pub(crate) fn read(source: impl Read, limit: u64) -> Result<String, Invalid> {
    let mut bytes = Vec::new();
    source.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        invalid!("larger than the limit of {} MiB", limit / MIB);
    }
    let (encoding, mark_length) = Encoding::for_bom(&bytes).unwrap_or((UTF_8, 0));
    Ok(if encoding == UTF_8 {
        lossless_text(&bytes[mark_length..])
    } else {
        encoding.decode(&bytes).0.into_owned()
    })
}

pub fn lossless_text(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(
            chunk.invalid().iter().filter_map(|&byte| char::from_u32(RAW_BYTE_BASE + u32::from(byte))),
        );
    }
    text
}

/// The bytes that [`lossless_text`] was given.
pub fn original_bytes(text: &str) -> Cow<'_, [u8]> {
    if !has_raw_bytes(text) {
        return text.as_bytes().into();
    }
    let mut bytes = Vec::with_capacity(text.len());
    for character in text.chars() {
        match raw_byte(character) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend(character.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    bytes.into()
}

/// Whether it was read from bytes that are not UTF-8.
pub fn has_raw_bytes(text: &str) -> bool {
    !text.is_ascii() && text.chars().any(|character| raw_byte(character).is_some())
}

/// For names and values, which end up in JSON that other programs read.
pub(crate) fn require_utf8(text: &str) -> Result<&str, Invalid> {
    if has_raw_bytes(text) {
        invalid!(
            "`{:.100}` is not UTF-8; save the file as UTF-8",
            String::from_utf8_lossy(&original_bytes(text))
        );
    }
    Ok(text)
}

fn raw_byte(character: char) -> Option<u8> {
    u8::try_from(u32::from(character).checked_sub(RAW_BYTE_BASE)?).ok().filter(|byte| !byte.is_ascii())
}

/// Such as `1 study` and `2 studies`. The noun's plural must be regular.
pub fn counted(count: usize, noun: &str) -> String {
    match (count, noun.strip_suffix('y').filter(|stem| !stem.ends_with('e'))) {
        (1, _) => format!("1 {noun}"),
        (_, Some(stem)) => format!("{count} {stem}ies"),
        (_, None) => format!("{count} {noun}s"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pair_of_bytes_comes_back_as_it_was() {
        for pair in (0..=u16::MAX).map(u16::to_be_bytes) {
            let bytes = ["é".as_bytes(), &pair].concat();
            assert_eq!(original_bytes(&lossless_text(&bytes)), bytes);
        }
    }
}
