//! Arrays that kernels read through the texture units: CUDA's textures and OpenCL's images.

use serde::{Deserialize, Serialize};
use strum::{EnumString, VariantNames};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Texture {
    pub buffer: usize,
    /// How many elements make one texel: 1, 2 or 4.
    pub channels: u32,
    /// In texels, with the width first. There are one to three.
    pub extents: Vec<u64>,
    /// A CUDA texture without this lies in the array's own memory, for `tex1Dfetch`. With it, it lies in a copy
    /// that is laid out for sampling.
    pub sampler: Option<Sampler>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Sampler {
    pub address_mode: AddressMode,
    /// Whether it interpolates between texels, and does not take the nearest.
    pub interpolates: bool,
    /// Whether coordinates run from 0 to 1.
    pub is_normalized: bool,
}

/// What is read outside the texture.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, EnumString, VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum AddressMode {
    #[default]
    Clamp,
    Border,
    Wrap,
    Mirror,
}

impl Texture {
    /// Its width, height and depth, with 0 for those that it lacks.
    pub fn sides(&self) -> [usize; 3] {
        std::array::from_fn(|axis| self.extents.get(axis).map_or(0, |&extent| extent as usize))
    }
}
