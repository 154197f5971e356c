//! What a compiler makes of a build.

use serde::{Deserialize, Serialize};

use super::Signature;
use crate::trial::Millis;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Binary {
    /// The code: a GPU's module, an OpenCL program or a shared library.
    #[serde(with = "serde_bytes")]
    pub image: Vec<u8>,
    /// The name of the kernel in the image.
    pub symbol: String,
    /// All options that the compiler got.
    pub options: Vec<String>,
    pub log: String,
    /// The form of the code that an application would hand to the driver, where that is not `image`: CUDA's PTX.
    #[serde(rename = "ptx", with = "serde_bytes")]
    pub portable_image: Vec<u8>,
    pub compile_ms: Millis,
    /// What the kernel takes and returns, if the compiler tells.
    #[serde(default)]
    pub signature: Option<Signature>,
    /// The `__device__` and `__constant__` variables that the problem's own sources declare.
    #[serde(default)]
    pub variables: Vec<Variable>,
    /// Whether it must be linked with CUDA's device runtime, as a kernel that launches kernels must.
    #[serde(default)]
    pub is_relocatable: bool,
    /// Whether the kernel has a barrier across its grid, which only a cooperative launch allows.
    #[serde(default)]
    pub synchronizes_grid: bool,
    /// Present if the compiler decides how it is launched, as Triton's does.
    #[serde(default)]
    pub launch_needs: Option<LaunchNeeds>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LaunchNeeds {
    pub threads: u32,
    pub shared_bytes: u32,
    /// How many blocks run as a cluster for each program of the grid.
    pub blocks_per_program: u32,
    /// The device memory that each block needs for itself.
    pub scratch_bytes: u64,
    /// One for each tensor descriptor among the arguments. There are none for a GPU without tensor maps.
    pub tiles: Vec<TileLayout>,
}

/// How a tensor map must copy its tiles.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TileLayout {
    pub box_shape: Vec<u64>,
    /// In bytes, or 0.
    pub swizzle: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Variable {
    /// With its namespaces, as in `filter::weights`.
    pub name: String,
    /// Its name in the image.
    pub symbol: String,
    /// Whether kernels can only read it.
    pub is_constant: bool,
}

impl Variable {
    /// Whether a user's name means it. The name may leave out its outer namespaces.
    pub fn is_called(&self, name: &str) -> bool {
        let has_tail = self.name.strip_suffix(name).is_some_and(|outer| outer.ends_with("::"));
        self.name == name.trim_start_matches("::") || self.symbol == name || has_tail
    }
}

impl Binary {
    /// The variables that a name could mean. One that has exactly this name hides those in namespaces.
    pub fn variables_called(&self, name: &str) -> Vec<&Variable> {
        match self.variables.iter().find(|variable| variable.name == name) {
            Some(exact) => vec![exact],
            None => self.variables.iter().filter(|variable| variable.is_called(name)).collect(),
        }
    }

    /// How many bytes each thread stores to memory for lack of registers, if the log says.
    pub fn spill_bytes(&self) -> Option<u32> {
        let in_line = |line: &str| line.split_once(" bytes spill stores")?.0.rsplit(' ').next()?.parse().ok();
        self.log.lines().filter_map(in_line).max()
    }
}
