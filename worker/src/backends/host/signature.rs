//! Reads a function's signature from the debugging information of its library.

use gimli::{AttributeValue, DebuggingInformationEntry, Dwarf, EndianSlice, RunTimeEndian, Unit};
use object::{Object, ObjectSection};
use tunefleet_shared::problem::{Element, Signature, SignatureType};

/// Types refer to each other through typedefs and qualifiers. No real chain of them is this long.
const MAX_TYPE_DEPTH: usize = 64;

type Reader<'a> = EndianSlice<'a, RunTimeEndian>;
type Entry<'a> = DebuggingInformationEntry<Reader<'a>>;

/// None if the library does not tell, or has several functions of this name that differ.
pub(super) fn read(library: &[u8], function: &str, is_fortran: bool) -> Option<Signature> {
    let file = object::File::parse(library).ok()?;
    let section = |id: gimli::SectionId| {
        let data = file.section_by_name(id.name()).and_then(|section| section.data().ok());
        Ok::<_, gimli::Error>(Reader::new(data.unwrap_or_default(), RunTimeEndian::default()))
    };
    let dwarf = Dwarf::load(section).ok()?;
    let wanted = bare_name(function);
    let is_wanted =
        |name: &str| if is_fortran { name.eq_ignore_ascii_case(wanted) } else { bare_name(name) == wanted };
    let mut found = Vec::new();
    let mut headers = dwarf.units();
    while let Some(header) = headers.next().ok()? {
        let unit = dwarf.unit(header).ok()?;
        let mut entries = unit.entries();
        while let Some(entry) = entries.next_dfs().ok()? {
            let name = || dwarf.attr_string(&unit, entry.attr_value(gimli::DW_AT_name)?).ok();
            if entry.tag() == gimli::DW_TAG_subprogram
                && name().is_some_and(|name| is_wanted(&name.to_string_lossy()))
            {
                found.push(signature_of(&unit, entry, is_fortran)?);
            }
        }
    }
    found.dedup();
    found.pop().filter(|_| found.is_empty())
}

/// A name without its namespaces, its module and its template arguments.
fn bare_name(name: &str) -> &str {
    let name = name.split('<').next().unwrap_or(name);
    name.rsplit("::").next().unwrap_or(name).trim()
}

fn signature_of<'a>(unit: &Unit<Reader<'a>>, function: &Entry<'a>, is_fortran: bool) -> Option<Signature> {
    let mut parameters = Vec::new();
    let mut tree = unit.entries_tree(Some(function.offset())).ok()?;
    let mut children = tree.root().ok()?.children();
    while let Some(child) = children.next().ok()? {
        let entry = child.entry();
        if entry.tag() != gimli::DW_TAG_formal_parameter {
            continue;
        }
        match type_of(unit, entry)? {
            SignatureType::Descriptor => parameters.push(SignatureType::Descriptor),
            // Fortran adds the lengths of strings as hidden parameters.
            _ if entry.attr_value(gimli::DW_AT_artificial).is_some() => {}
            SignatureType::Value(element) if is_fortran => parameters.push(SignatureType::Pointer(element)),
            other => parameters.push(other),
        }
    }
    Some(Signature { parameters, result: type_of(unit, function) })
}

/// The type of a parameter or of a function's result. None for `void`.
fn type_of<'a>(unit: &Unit<Reader<'a>>, owner: &Entry<'a>) -> Option<SignatureType> {
    let referred = |entry: &Entry<'a>| match entry.attr_value(gimli::DW_AT_type)? {
        AttributeValue::UnitRef(offset) => unit.entry(offset).ok(),
        _ => None,
    };
    let chain: Vec<_> =
        std::iter::successors(Some(referred(owner)?), referred).take(MAX_TYPE_DEPTH).collect();
    let count = |tag| chain.iter().filter(|entry| entry.tag() == tag).count();
    if chain.iter().any(|entry| entry.attr_value(gimli::DW_AT_data_location).is_some()) {
        return Some(SignatureType::Descriptor);
    }
    let pointers = count(gimli::DW_TAG_pointer_type);
    let is_plain = pointers <= 1 && count(gimli::DW_TAG_subroutine_type) == 0;
    let element = chain.last().filter(|_| is_plain).and_then(element_of).unwrap_or(Element::Byte);
    let is_array = pointers + count(gimli::DW_TAG_array_type) > 0;
    Some(if is_array { SignatureType::Pointer(element) } else { SignatureType::Value(element) })
}

/// None for a struct, and for any other type that no array can have.
fn element_of(base_type: &Entry<'_>) -> Option<Element> {
    let AttributeValue::Encoding(encoding) = base_type.attr_value(gimli::DW_AT_encoding)? else {
        return None;
    };
    let bytes = base_type.attr_value(gimli::DW_AT_byte_size)?.udata_value()?;
    let (candidates, bytes): (&[Element], _) = match encoding {
        gimli::DW_ATE_float => (&[Element::F32, Element::F64], bytes),
        gimli::DW_ATE_complex_float => (&[Element::F32, Element::F64], bytes / 2),
        gimli::DW_ATE_signed | gimli::DW_ATE_signed_char => {
            (&[Element::I8, Element::I16, Element::I32, Element::I64], bytes)
        }
        gimli::DW_ATE_unsigned | gimli::DW_ATE_unsigned_char => {
            (&[Element::U8, Element::U16, Element::U32, Element::U64], bytes)
        }
        _ => return None,
    };
    candidates.iter().copied().find(|element| element.bytes() as u64 == bytes)
}
