//! Devices, and what makes two of them interchangeable.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString, IntoEnumIterator};
use utoipa::ToSchema;

use crate::Invalid;

#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    ToSchema,
    Display,
    EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum BackendKind {
    #[default]
    Cuda,
    /// A simulated device that answers from recorded measurements.
    Replay,
    Opencl,
    /// The processor, for C, C++ and Fortran.
    Host,
    Hip,
    Vulkan,
}

impl BackendKind {
    /// Whether it can measure energy, and start a launch with a cold cache.
    pub fn has_energy_and_cold_cache(self) -> bool {
        match self {
            Self::Cuda => true,
            Self::Replay | Self::Opencl | Self::Host | Self::Hip | Self::Vulkan => false,
        }
    }

    pub fn has_sanitizers(self) -> bool {
        match self {
            Self::Cuda | Self::Host => true,
            Self::Replay | Self::Opencl | Self::Hip | Self::Vulkan => false,
        }
    }
}

/// How much a worker can and may run. Each includes those before it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    /// Captures, timed on a warm cache: all that a worker can run that does not state its reach.
    #[default]
    Captures,
    /// Any problem whose code runs only on the device.
    Kernels,
    /// Also host code, checkers and generators.
    HostCode,
}

/// What a problem asks of a device.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Needs {
    pub backend: BackendKind,
    pub reach: Reach,
    /// A second back end that can run the same sources.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub other_backend: Option<BackendKind>,
}

impl Needs {
    /// The back ends that can run it, its own first.
    pub fn backends(self) -> impl Iterator<Item = BackendKind> {
        [self.backend].into_iter().chain(self.other_backend)
    }

    pub fn runs_on(self, backend: BackendKind) -> bool {
        self.backends().any(|own| own == backend)
    }

    /// A simulated device stands in for any back end.
    pub fn are_met(self, class: &DeviceClass, reach: Reach) -> bool {
        (self.runs_on(class.backend) || class.is_simulated()) && reach >= self.reach
    }
}

/// The device properties that expressions can read.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    EnumIter,
    ToSchema,
)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Attribute {
    ComputeCapabilityMajor,
    ComputeCapabilityMinor,
    MaxBlocksPerMultiprocessor,
    MaxBlockDimX,
    MaxBlockDimY,
    MaxBlockDimZ,
    MaxGridDimX,
    MaxGridDimY,
    MaxGridDimZ,
    MaxRegistersPerBlock,
    MaxRegistersPerMultiprocessor,
    MaxSharedMemoryPerBlock,
    MaxSharedMemoryPerMultiprocessor,
    MaxThreadsPerBlock,
    MaxThreadsPerMultiprocessor,
    MultiprocessorCount,
    WarpSize,
}

impl Attribute {
    /// The limits of a block's three axes, in their order.
    pub const BLOCK_SIDES: [Self; 3] = [Self::MaxBlockDimX, Self::MaxBlockDimY, Self::MaxBlockDimZ];
    /// The limits of a grid's three axes, in their order.
    pub const GRID_SIDES: [Self; 3] = [Self::MaxGridDimX, Self::MaxGridDimY, Self::MaxGridDimZ];
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub struct Attributes(pub BTreeMap<Attribute, i64>);

impl Attributes {
    /// How [`Attributes::typical`] is described to users.
    pub const TYPICAL: &str = "a typical GPU (compute capability 9.0, 132 multiprocessors, \
        1024 threads and 48 KiB of shared memory per block, 2048 threads per multiprocessor)";

    /// The limits of an H100, which stand in where there is no GPU.
    pub fn typical() -> Self {
        use Attribute::*;
        let value = |attribute| match attribute {
            ComputeCapabilityMajor => 9,
            ComputeCapabilityMinor => 0,
            MaxBlocksPerMultiprocessor | WarpSize => 32,
            MaxBlockDimX | MaxBlockDimY | MaxThreadsPerBlock => 1024,
            MaxBlockDimZ => 64,
            MaxGridDimX => i32::MAX.into(),
            MaxGridDimY | MaxGridDimZ => 65_535,
            MaxRegistersPerBlock | MaxRegistersPerMultiprocessor => 65_536,
            MaxSharedMemoryPerBlock => 49_152,
            MaxSharedMemoryPerMultiprocessor => 233_472,
            MaxThreadsPerMultiprocessor => 2048,
            MultiprocessorCount => 132,
        };
        Self(Attribute::iter().map(|attribute| (attribute, value(attribute))).collect())
    }

    pub fn get(&self, attribute: Attribute) -> Result<i64, Invalid> {
        let value = self.0.get(&attribute).copied();
        value.ok_or_else(|| Invalid(format!("the device has no attribute {attribute}")))
    }

    /// The compute capability as one number: 90 for 9.0.
    pub fn architecture(&self) -> Result<i64, Invalid> {
        let major = self.get(Attribute::ComputeCapabilityMajor)?;
        Ok(major.saturating_mul(10).saturating_add(self.get(Attribute::ComputeCapabilityMinor)?))
    }
}

/// Devices that are interchangeable for timing. The attributes tell MIG slices apart.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub struct DeviceClass {
    /// The exact name, which is how Kernel Launcher finds a record.
    pub name: String,
    pub backend: BackendKind,
    pub attributes: Attributes,
    /// The instruction set of an AMD GPU, such as `gfx90a`. An NVIDIA GPU's is among its attributes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub architecture: Option<String>,
}

/// Whether the name has these whole words in a row: `a100` fits `NVIDIA A100-SXM4`, and `A10` does not.
pub fn has_words(name: &str, words: &str) -> bool {
    let spaced = |text: &str| {
        let words: Vec<_> =
            text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        format!(" {} ", words.join(" ").to_lowercase())
    };
    spaced(name).contains(&spaced(words))
}

impl DeviceClass {
    pub fn new(name: String, backend: BackendKind, attributes: Attributes) -> Self {
        Self { name, backend, attributes, architecture: None }
    }

    pub fn is_called(&self, words: &str) -> bool {
        has_words(&self.name, words)
    }

    pub fn is_simulated(&self) -> bool {
        self.backend == BackendKind::Replay
    }
}

impl fmt::Display for DeviceClass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.backend {
            BackendKind::Replay => " (simulated)",
            BackendKind::Opencl => " (OpenCL)",
            BackendKind::Vulkan => " (Vulkan)",
            BackendKind::Cuda | BackendKind::Hip | BackendKind::Host => "",
        };
        write!(f, "{}{kind}", self.name)
    }
}

/// The versions of all the software that can change a result, by component.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub struct Toolchain(pub BTreeMap<String, String>);

impl Toolchain {
    pub fn new<const N: usize>(parts: [(&str, String); N]) -> Self {
        Self(parts.into_iter().map(|(part, version)| (part.to_owned(), version)).collect())
    }
}

impl fmt::Display for Toolchain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<_> = self.0.iter().map(|(part, version)| format!("{part} {version}")).collect();
        f.write_str(&parts.join(", "))
    }
}

/// One card, or one simulated device.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Device {
    pub uuid: String,
    pub class: DeviceClass,
    pub toolchain: Toolchain,
    #[serde(default)]
    pub reach: Reach,
}
