//! What a kernel is called with, in one configuration.

use serde::{Deserialize, Serialize};

use super::argument::ADDRESS_BYTES;
use super::{Texture, Tiling};
use crate::Invalid;

/// Arrays go by their positions among the problem's buffers, and all offsets and sizes are in bytes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Passed {
    Bytes(Vec<u8>),
    Buffer(usize),
    Local(usize),
    Expected(usize),
    Null,
    View {
        buffer: usize,
        offset: usize,
    },
    /// Each field comes with its offset.
    Struct {
        bytes: usize,
        fields: Vec<(usize, Passed)>,
    },
    TensorMap(Tiling),
    Texture(Texture),
    /// This many bytes of device memory, which the compiler has asked for.
    Scratch(usize),
}

/// Gives the bytes of what only a back end knows: the address of an array, a tensor map or a texture.
pub type Resolver<'a> = dyn FnMut(&Passed) -> Result<Vec<u8>, Invalid> + 'a;

impl Passed {
    /// The bytes that the kernel gets.
    pub fn to_bytes(&self, resolve: &mut Resolver<'_>) -> Result<Vec<u8>, Invalid> {
        match self {
            Self::Bytes(bytes) => Ok(bytes.clone()),
            Self::Null => Ok(vec![0; ADDRESS_BYTES]),
            Self::View { buffer, offset } => {
                let address = resolve(&Self::Buffer(*buffer))?.try_into();
                let address =
                    u64::from_le_bytes(address.map_err(|_| Invalid("an array has no address".into()))?);
                Ok((address + *offset as u64).to_le_bytes().into())
            }
            Self::Struct { bytes, fields } => {
                let mut whole = vec![0; *bytes];
                for (offset, field) in fields {
                    let part = field.to_bytes(resolve)?;
                    whole[*offset..][..part.len()].copy_from_slice(&part);
                }
                Ok(whole)
            }
            Self::Buffer(_)
            | Self::Local(_)
            | Self::Expected(_)
            | Self::TensorMap(_)
            | Self::Texture(_)
            | Self::Scratch(_) => resolve(self),
        }
    }

    pub fn is_pointer(&self) -> bool {
        matches!(self, Self::Buffer(_) | Self::Expected(_) | Self::Null | Self::View { .. })
    }
}
