//! `[arguments]`: tells the kinds of argument apart, and reads the numbers.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::node::{Kind, Node};
use super::textures::SAMPLER_SETTINGS;
use super::types::{Type, Types};
use crate::expr::python::Names;
use crate::expr::{Expr, Function};
use crate::problem::{Argument, Buffer, Language, Problem};
use crate::space::Space;
use crate::{Digest, Invalid, unknown};

const ARRAY_SETTINGS: [&str; 16] = [
    "type",
    "length",
    "memory",
    "symbol",
    "fill",
    "random",
    "seed",
    "file",
    "output",
    "scratch",
    "expect",
    "expect_file",
    "atol",
    "rtol",
    "compare",
    "range",
];
/// Any of these makes an argument something other than an array.
const KIND_SETTINGS: [&str; 5] = ["value", "null", "view", "tensor_map", "fields"];
const DETAIL_SETTINGS: [&str; 7] = ["align", "offset", "shape", "strides", "box", "swizzle", "l2_promotion"];
const MEMORIES: [&str; 7] = ["device", "constant", "local", "pinned", "mapped", "texture", "image"];

/// All that an argument of any kind can have.
pub(super) fn settings() -> Vec<&'static str> {
    [&ARRAY_SETTINGS[..], &SAMPLER_SETTINGS, &KIND_SETTINGS, &DETAIL_SETTINGS].concat()
}

/// An entry of `[arguments]`.
pub(super) struct Declaration<'a> {
    pub name: &'a str,
    pub node: &'a Node,
    pub argument: Argument,
    /// The buffer that it declares, if it is an array.
    pub array: Option<usize>,
    /// The variable that it is copied to.
    pub symbol: Option<&'a str>,
}

/// An array, as other arguments can refer to it.
pub(super) struct NamedArray {
    pub name: String,
    pub node: Node,
    pub buffer: usize,
    pub kind: Type,
    pub argument: Argument,
    /// Its length, in elements.
    pub elements: u64,
    pub stored_shape: Vec<u64>,
}

pub(super) struct Reader<'a> {
    pub names: &'a Names,
    /// It also has the values that only the reference's configuration has.
    pub space: &'a Space,
    pub language: Language,
    pub data_dirs: Vec<&'a Path>,
    pub data: &'a mut BTreeMap<Digest, PathBuf>,
    pub arrays: Vec<NamedArray>,
}

impl Reader<'_> {
    /// Adds the arrays to the problem. They are read first, since other arguments can refer to any of them.
    pub(super) fn read<'n>(
        &mut self,
        root: &'n Node,
        problem: &mut Problem,
    ) -> Result<Vec<Declaration<'n>>, Invalid> {
        let entries = root.table("arguments")?;
        for (name, node) in entries {
            let memory = node.only(&settings())?.word("memory", &MEMORIES)?;
            let is_struct = node.get("type").is_some_and(|kind| matches!(kind.kind, Kind::List(_)));
            if memory != Some("local")
                && !is_struct
                && KIND_SETTINGS.iter().all(|kind| node.get(kind).is_none())
            {
                self.add_array(name, node, memory, problem)?;
            }
        }
        let mut declarations = Vec::new();
        for (name, node) in entries {
            let memory = node.word("memory", &MEMORIES)?;
            let array = self.arrays.iter().find(|array| array.name == *name);
            let argument = match (array, memory) {
                (Some(array), _) => array.argument.clone(),
                (None, Some("local")) => self.local_memory(node)?,
                (None, None | Some("device" | "constant")) => self.value(node, false)?.value,
                (None, Some(other)) => {
                    return Err(node.error(format_args!("only an array can be in {other} memory")));
                }
            };
            // OpenCL and Vulkan pass constant memory like any other.
            let is_passed = self.language == Language::Opencl || self.language.is_shader();
            let implied = (memory == Some("constant") && !is_passed).then_some(name.as_str());
            let symbol = node.get("symbol").map(Node::text).transpose()?.or(implied);
            if symbol.is_some() && !self.language.has_device_variables() {
                return Err(node.error("only CUDA and HIP kernels have symbols and constant variables"));
            }
            declarations.push(Declaration {
                name,
                node,
                argument,
                array: array.map(|array| array.buffer),
                symbol,
            });
        }
        self.expectations(root, &declarations, problem)?;
        Ok(declarations)
    }

    fn add_array(
        &mut self,
        name: &str,
        node: &Node,
        memory: Option<&str>,
        problem: &mut Problem,
    ) -> Result<(), Invalid> {
        let is_texture = matches!(memory, Some("texture" | "image"));
        let sampling: &[&str] =
            if is_texture && self.language != Language::Opencl { &SAMPLER_SETTINGS } else { &[] };
        let types = self.types(node.only(&[&ARRAY_SETTINGS, sampling].concat())?)?;
        let kind = types.declared();
        let on_host = matches!(memory, Some("pinned" | "mapped"));
        let buffer =
            Buffer { on_host, tuned: types.tuned_element(), ..self.array(name, node, kind, problem)? };
        let position = problem.buffers.len();
        let argument = match is_texture {
            true => Argument::Texture(self.texture(node, &types, &buffer, position)?),
            false => Argument::Array { type_name: node.need("type")?.text()?.into(), buffer: position },
        };
        self.arrays.push(NamedArray {
            name: name.into(),
            node: node.clone(),
            buffer: position,
            kind,
            argument,
            elements: buffer.elements(),
            stored_shape: buffer.shape.clone(),
        });
        problem.buffers.push(buffer);
        Ok(())
    }

    /// The array that this node names.
    pub(super) fn named_array(&self, name: &Node) -> Result<&NamedArray, Invalid> {
        let text = name.text()?;
        let found = self.arrays.iter().find(|array| array.name == text);
        found.ok_or_else(|| name.error(unknown("array", text, self.arrays.iter().map(|array| &array.name))))
    }

    pub(super) fn types(&self, node: &Node) -> Result<Types, Invalid> {
        Types::read(node.need("type")?, self.names, self.space, self.language)
    }

    fn local_memory(&self, node: &Node) -> Result<Argument, Invalid> {
        if self.language != Language::Opencl {
            return Err(node.error("only OpenCL has local arguments; CUDA has `shared_memory`"));
        }
        let length = self.product(node.only(&["type", "length", "memory"])?.need("length")?)?;
        let of_type = |kind: Type| {
            Ok(Argument::Local {
                bytes: Expr::Call(Function::Multiply, vec![length.clone(), (kind.bytes() as i64).into()]),
            })
        };
        choice(&self.types(node)?, of_type)
    }

    /// A number or a vector. As a field of a struct it may also be an array of them, such as `int sides[3]`.
    pub(super) fn number(&self, node: &Node, types: &Types, is_field: bool) -> Result<Argument, Invalid> {
        let value = node.need("value")?;
        let given =
            value.items().iter().map(|item| item.stored(self.names)).collect::<Result<Vec<_>, _>>()?;
        let of_type = |kind: Type| {
            let count = given.len() as u64;
            if count != kind.components && !(is_field && count > 0 && count.is_multiple_of(kind.components)) {
                return Err(node.error(format_args!(
                    "its type needs {} values; an array has a `length`",
                    kind.components
                )));
            }
            let padding = vec![Expr::default(); (kind.stride - kind.components) as usize];
            let components: Vec<Expr> =
                given.chunks(kind.components as usize).flat_map(|one| [one, &padding].concat()).collect();
            for known in components.iter().filter_map(|component| self.names.constant(component).ok()) {
                value.blame(kind.element.store(&known, &mut vec![0; kind.element.bytes()]))?;
            }
            Ok(Argument::Computed { element: kind.element, components })
        };
        choice(types, of_type)
    }
}

/// An argument that has whichever of these types the configuration picks.
fn choice(types: &Types, of_type: impl Fn(Type) -> Result<Argument, Invalid>) -> Result<Argument, Invalid> {
    let mut options = types.options.iter().copied().map(of_type).collect::<Result<Vec<_>, _>>()?;
    Ok(match types.tuned_element() {
        Some(tuned) => Argument::Choice { index: tuned.index, options },
        None => options.remove(0),
    })
}
