//! NumPy's array files.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::Path;

use npyz::{DType, NpyHeader, Order, WriteOptions, WriterBuilder};

use crate::problem::{Buffer, Element};
use crate::{Invalid, files, invalid};

/// NumPy has no bfloat16 and no 8-bit floats, so their bits are saved as integers.
const TYPES: [(Element, &str); 16] = [
    (Element::I8, "|i1"),
    (Element::U8, "|u1"),
    (Element::U8, "|b1"),
    (Element::I16, "<i2"),
    (Element::U16, "<u2"),
    (Element::I32, "<i4"),
    (Element::U32, "<u4"),
    (Element::I64, "<i8"),
    (Element::U64, "<u8"),
    (Element::F16, "<f2"),
    (Element::F32, "<f4"),
    (Element::F64, "<f8"),
    (Element::Byte, "|u1"),
    (Element::Bf16, "<u2"),
    (Element::E4m3, "|u1"),
    (Element::E5m2, "|u1"),
];
const COMPLEX: [(Element, &str); 2] = [(Element::F32, "<c8"), (Element::F64, "<c16")];

pub(crate) struct Header {
    pub bytes: u64,
    pub shape: Vec<u64>,
    /// Of the data after it.
    pub data_bytes: u64,
    /// The first index runs fastest, and that makes a difference.
    pub is_column_major: bool,
}

/// Fails unless the array holds such elements.
pub(crate) fn read_header(path: &Path, element: Element) -> Result<Header, Invalid> {
    let mut file = File::open(path)?;
    let header =
        NpyHeader::from_reader(&mut file).map_err(|error| Invalid(format!("not a NumPy array: {error}")))?;
    let DType::Plain(found) = header.dtype() else { invalid!("it holds records; save it as raw bytes") };
    let fitting = Vec::from_iter(
        TYPES.iter().chain(&COMPLEX).filter(|(own, _)| *own == element).map(|(_, name)| *name),
    );
    if !fitting.contains(&found.to_string().as_str()) {
        invalid!("its type is `{found}`, and {element} needs `{}`; convert it with astype", fitting[0]);
    }
    Ok(Header {
        bytes: file.stream_position()?,
        shape: header.shape().into(),
        data_bytes: header.len().saturating_mul(found.size_field()),
        is_column_major: header.order() == Order::Fortran
            && header.shape().iter().filter(|&&axis| axis > 1).count() > 1,
    })
}

pub fn write(path: &Path, buffer: &Buffer, contents: &[u8]) -> io::Result<()> {
    let name = TYPES.iter().find(|(own, _)| *own == buffer.element).map_or("|u1", |(_, name)| name);
    let fits = !buffer.shape.is_empty() && buffer.shape.iter().product::<u64>() == buffer.elements();
    let shape = if fits { buffer.shape.clone() } else { vec![buffer.elements()] };
    let options =
        WriteOptions::new_header_only().dtype(DType::Plain(name.parse().map_err(io::Error::other)?));
    files::replace(path, |file| options.shape(&shape).writer(file).write_header_only()?.write_all(contents))
}
