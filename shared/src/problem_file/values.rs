//! The arguments that are no arrays of their own: null pointers, views, tensor maps and structs.

use super::arguments::{NamedArray, Reader};
use super::node::{Kind, Node};
use crate::Invalid;
use crate::device::BackendKind;
use crate::expr::{Expr, Function};
use crate::problem::{ADDRESS_BYTES, Argument, Field, Language, MAX_ARGUMENTS, TensorMap};

const TENSOR_MAP_SETTINGS: [&str; 8] =
    ["tensor_map", "type", "offset", "shape", "strides", "box", "swizzle", "l2_promotion"];

impl Reader<'_> {
    /// Reads an argument, or with `is_field` a field of a struct.
    pub(super) fn value(&self, node: &Node, is_field: bool) -> Result<Field, Invalid> {
        let pointer = |value| Field { value, alignment: (ADDRESS_BYTES as i64).into() };
        if !node.is_table() {
            return Ok(pointer(self.named_array(node)?.argument.clone()));
        }
        let placing: &[&str] = if is_field { &["align"] } else { &["memory", "symbol"] };
        let only = |settings: &[&str]| node.only(&[settings, placing].concat());
        let mut field = if let Some(fields) = node.get("fields") {
            only(&["fields", "type", "align"])?;
            let type_name = node.get("type").map(Node::name).transpose()?;
            self.structure(
                node,
                type_name,
                fields.entries()?.iter().map(|(_, field)| field.clone()).collect(),
            )?
        } else if matches!(node.get("type"), Some(Node { kind: Kind::List(_), .. })) {
            self.structure(node, None, listed_fields(only(&["type", "value", "align"])?)?)?
        } else if node.get("null").is_some() {
            if only(&["null", "type"])?.truth("null")? == Some(false) {
                return Err(node.error("`null` can only be true; leave it out for an array"));
            }
            pointer(Argument::Null)
        } else if let Some(name) = node.get("view") {
            pointer(self.view(only(&["view", "offset"])?, self.named_array(name)?)?)
        } else if let Some(name) = node.get("tensor_map") {
            let map = self.tensor_map(only(&TENSOR_MAP_SETTINGS)?, self.named_array(name)?)?;
            Field { value: Argument::TensorMap(map.into()), alignment: (TensorMap::ALIGNMENT as i64).into() }
        } else {
            let types = self.types(only(&["type", "value"])?)?;
            Field { value: self.number(node, &types, is_field)?, alignment: types.alignment() }
        };
        if let Some(align) = node.get("align") {
            field.alignment = align.expression(self.names)?;
        }
        Ok(field)
    }

    fn structure(
        &self,
        node: &Node,
        type_name: Option<String>,
        members: Vec<Node>,
    ) -> Result<Field, Invalid> {
        if !(1..=MAX_ARGUMENTS).contains(&members.len()) {
            return Err(node.error(format_args!("a struct has 1 to {MAX_ARGUMENTS} fields")));
        }
        let mut fields =
            members.iter().map(|member| self.value(member, true)).collect::<Result<Vec<_>, _>>()?;
        if (self.language == Language::Opencl || self.language.is_shader())
            && fields.iter().flat_map(|field| field.value.parts()).any(|part| part.buffer().is_some())
        {
            return Err(node.error("OpenCL and Vulkan pass no pointers in a struct"));
        }
        // A struct is padded to its strictest alignment, so the first field can carry that of the whole.
        if let Some(align) = node.get("align") {
            fields[0].alignment = align.expression(self.names)?;
        }
        let alignment =
            Expr::Call(Function::Max, fields.iter().map(|field| field.alignment.clone()).collect());
        Ok(Field { value: Argument::Struct { type_name, fields }, alignment })
    }

    fn view(&self, node: &Node, array: &NamedArray) -> Result<Argument, Invalid> {
        let offset = self.offset(node, array)?;
        if let Ok(known) = self.names.constant(&offset)
            && !known.to_int().is_ok_and(|offset| (0..=array.elements as i64).contains(&offset))
        {
            return Err(node.error(format_args!("its offset is outside `{}`", array.name)));
        }
        Ok(Argument::View { buffer: array.buffer, offset })
    }

    /// In the array's elements. The file counts in its type, which may be a vector.
    fn offset(&self, node: &Node, array: &NamedArray) -> Result<Expr, Invalid> {
        Ok(in_elements(self.optional(node, "offset")?, array))
    }

    fn optional(&self, node: &Node, setting: &str) -> Result<Expr, Invalid> {
        node.get(setting).map_or(Ok(0.into()), |given| given.expression(self.names))
    }

    fn tensor_map(&self, node: &Node, array: &NamedArray) -> Result<TensorMap, Invalid> {
        if self.language.backend() != BackendKind::Cuda {
            return Err(node.error("only CUDA has tensor maps"));
        }
        node.word("type", &["CUtensorMap"])?;
        let mut shape = match node.get("shape").or(array.node.get("length")) {
            Some(sides) => sides.expressions(self.names)?,
            None if array.stored_shape.is_empty() => {
                vec![((array.elements / array.kind.stride) as i64).into()]
            }
            None => array.stored_shape.iter().map(|&side| (side as i64).into()).collect(),
        };
        let mut box_shape = node.need("box")?.expressions(self.names)?;
        if box_shape.len() != shape.len() {
            return Err(node.error(format_args!(
                "its box has {} sides, and its shape {}; give `{}` a `length` of as many, or the map a `shape`",
                box_shape.len(), shape.len(), array.name
            )));
        }
        for innermost in [shape.last_mut(), box_shape.last_mut()].into_iter().flatten() {
            *innermost = in_elements(innermost.clone(), array);
        }
        let strides =
            node.list("strides").iter().map(|stride| Ok(in_elements(stride.expression(self.names)?, array)));
        Ok(TensorMap {
            buffer: array.buffer,
            offset: self.offset(node, array)?,
            shape,
            strides: strides.collect::<Result<_, Invalid>>()?,
            box_shape,
            swizzle: self.optional(node, "swizzle")?,
            l2_promotion: self.optional(node, "l2_promotion")?,
        })
    }
}

fn in_elements(count: Expr, array: &NamedArray) -> Expr {
    match array.kind.stride {
        1 => count,
        stride => Expr::Call(Function::Multiply, vec![count, (stride as i64).into()]),
    }
}

/// The fields of a struct that is written as a list of types and a list of values. A pointer's value names its array.
fn listed_fields(node: &Node) -> Result<Vec<Node>, Invalid> {
    let types = node.list("type");
    let values = node.need("value")?.items();
    if types.len() != values.len() {
        return Err(node.error(format_args!("it has {} types and {} values", types.len(), values.len())));
    }
    let field = |(kind, value): (&Node, &Node)| match kind.text() {
        Ok(name) if name.trim_end().ends_with('*') => value.clone(),
        _ => node.beside(Kind::Table(vec![("type".into(), kind.clone()), ("value".into(), value.clone())])),
    };
    Ok(types.iter().zip(values).map(field).collect())
}
