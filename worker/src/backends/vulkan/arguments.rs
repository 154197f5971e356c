//! Decides where each argument goes. Arrays and structs are bound as buffers, and numbers are push constants.

use tunefleet_shared::problem::{Element, Passed, SignatureType};

use super::reflection::{Binding, Member, Shader};

/// Vulkan takes push constants in words of this many bytes.
const PUSH_CONSTANT_WORD: usize = 4;
/// A uniform block's size is a multiple of this, whatever its last member.
const UNIFORM_BLOCK_ALIGNMENT: usize = 16;
/// No device allows larger push constants or uniform blocks, so an offset beyond it comes from a damaged file.
const MAX_BLOCK_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Array,
    Struct,
    Number,
}

impl Kind {
    pub(super) fn of(argument: &Passed) -> Self {
        match argument {
            Passed::Bytes(_) => Self::Number,
            Passed::Struct { .. } => Self::Struct,
            _ => Self::Array,
        }
    }
}

pub(super) enum Destination {
    Buffer(Binding),
    PushConstant(Member),
    /// The compiler has dropped a buffer that the shader does not use.
    Unused,
}

pub(super) struct Place {
    pub destination: Destination,
    /// What the shader takes there.
    pub taken: SignatureType,
}

/// The place of each argument. The buffers take the shader's bindings in their order. If it has fewer bindings than
/// there are buffers, as after optimizing, the first buffer takes binding 0 of set 0, the second binding 1, and so on.
pub(super) fn places(shader: &Shader, arguments: &[Kind]) -> Result<Vec<Place>, String> {
    let bindings = shader.bindings()?;
    let constants = shader.push_constants();
    let numbers = arguments.iter().filter(|&&kind| kind == Kind::Number).count();
    let buffers = arguments.len() - numbers;
    if constants.len() != numbers {
        return Err(format!("the shader has {} push constants, and gets {numbers} numbers", constants.len()));
    }
    let goes_by_number = bindings.len() != buffers;
    if goes_by_number && bindings.iter().any(|binding| binding.set != 0 || binding.number as usize >= buffers)
    {
        return Err(format!(
            "the shader has {} buffers, and gets {buffers} arrays or structs",
            bindings.len()
        ));
    }
    let mut bindings = bindings.into_iter().peekable();
    let mut constants = constants.into_iter();
    let mut buffers_placed = 0;
    let place = |&kind: &Kind| {
        if kind == Kind::Number {
            let member = constants.next()?;
            return Some(Place {
                taken: SignatureType::Value(member.element),
                destination: Destination::PushConstant(member),
            });
        }
        let binding = bindings.next_if(|next| !goes_by_number || next.number == buffers_placed);
        buffers_placed += 1;
        let taken = match (kind, binding.as_ref().map(|binding| binding.members.as_slice())) {
            (Kind::Struct, _) => SignatureType::Value(Element::Byte),
            (_, Some([only])) => SignatureType::Pointer(only.element),
            _ => SignatureType::Pointer(Element::Byte),
        };
        Some(Place { taken, destination: binding.map_or(Destination::Unused, Destination::Buffer) })
    };
    Ok(arguments.iter().filter_map(place).collect())
}

/// The bytes of the push constants.
pub(super) fn push_constants(arguments: &[Passed], places: &[Place]) -> Result<Vec<u8>, String> {
    let mut block = Vec::new();
    for (position, (argument, place)) in arguments.iter().zip(places).enumerate() {
        if let Destination::PushConstant(member) = &place.destination {
            put(&mut block, member, argument).map_err(|error| format!("argument {position}: {error}"))?;
        }
    }
    block.resize(block.len().next_multiple_of(PUSH_CONSTANT_WORD), 0);
    Ok(block)
}

/// The contents of a buffer that holds a struct. Its fields lie where the shader's block has them, and not by C's rules.
pub(super) fn block_of_struct(fields: &[(usize, Passed)], binding: &Binding) -> Result<Vec<u8>, String> {
    if fields.len() != binding.members.len() {
        return Err(format!(
            "it has {} fields, and the shader's block {}",
            fields.len(),
            binding.members.len()
        ));
    }
    let mut block = Vec::new();
    for (position, ((_, field), member)) in fields.iter().zip(&binding.members).enumerate() {
        put(&mut block, member, field).map_err(|error| format!("field {position}: {error}"))?;
    }
    block.resize(block.len().next_multiple_of(UNIFORM_BLOCK_ALIGNMENT), 0);
    Ok(block)
}

fn put(block: &mut Vec<u8>, member: &Member, value: &Passed) -> Result<(), String> {
    let (Passed::Bytes(bytes), Some(taken), ..MAX_BLOCK_BYTES) = (value, member.bytes, member.offset) else {
        return Err("only numbers and vectors can be passed one by one; pass such a block as an array".into());
    };
    if bytes.len() != taken {
        return Err(format!("it has {} bytes, and the shader takes {taken}", bytes.len()));
    }
    block.resize(block.len().max(member.offset + taken), 0);
    block[member.offset..][..taken].copy_from_slice(bytes);
    Ok(())
}
