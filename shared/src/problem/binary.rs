//! What a compiler makes of a build.

use serde::{Deserialize, Serialize};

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
}

impl Binary {
    /// How many bytes each thread stores to memory for lack of registers, if the log says.
    pub fn spill_bytes(&self) -> Option<u32> {
        let in_line = |line: &str| line.split_once(" bytes spill stores")?.0.rsplit(' ').next()?.parse().ok();
        self.log.lines().filter_map(in_line).max()
    }
}
