//! Turns a candidate's arguments into the bytes that its kernels get.

use tunefleet_cuda::driver::{Memory, TextureObject, encode_tensor_map};
use tunefleet_shared::problem::Passed;
use tunefleet_shared::{Invalid, invalid};

use super::arrays::Arrays;

/// It owns the textures and the scratch memory that the bytes refer to, so it must live as long as they are used.
pub(super) struct Binder<'a> {
    pub arrays: &'a Arrays,
    textures: Vec<TextureObject>,
    scratch: Vec<Memory>,
}

impl<'a> Binder<'a> {
    pub(super) fn new(arrays: &'a Arrays) -> Self {
        Self { arrays, textures: Vec::new(), scratch: Vec::new() }
    }

    pub(super) fn bytes(&mut self, argument: &Passed) -> Result<Vec<u8>, Invalid> {
        argument.to_bytes(&mut |part| self.resolve(part))
    }

    fn resolve(&mut self, part: &Passed) -> Result<Vec<u8>, Invalid> {
        let arrays = self.arrays;
        match part {
            Passed::Buffer(at) => Ok(arrays.address(*at).to_le_bytes().into()),
            Passed::TensorMap(tiling) => {
                let encoded = encode_tensor_map(tiling, arrays.address(tiling.buffer));
                encoded.map(Vec::from).map_err(|error| Invalid(format!("cannot make a tensor map: {error}")))
            }
            Passed::Texture(texture) => {
                // The live array gets its contents only before the first launch, which is too late for a copy.
                let at = texture.buffer;
                let address =
                    if texture.sampler.is_some() { arrays.initial(at).address() } else { arrays.address(at) };
                let object = TextureObject::new(texture, arrays.element(at), address);
                let object = object.map_err(|error| {
                    Invalid(format!("cannot make a texture of {:?} texels: {error}", texture.extents))
                })?;
                let handle = object.handle();
                self.textures.push(object);
                Ok(handle.to_le_bytes().into())
            }
            Passed::Scratch(bytes) => {
                let memory = Memory::on_device(arrays.gpu.context, *bytes).map_err(|error| {
                    Invalid(format!("cannot give it {bytes} bytes of scratch memory: {error}"))
                })?;
                let address = memory.address();
                self.scratch.push(memory);
                Ok(address.to_le_bytes().into())
            }
            _ => invalid!("it cannot be passed in CUDA"),
        }
    }
}
