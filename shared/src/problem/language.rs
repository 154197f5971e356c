//! The languages that kernels are written in.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

use crate::device::BackendKind;

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, Display, EnumString, VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Language {
    Cuda,
    Opencl,
    C,
    #[strum(to_string = "c++", serialize = "cpp")]
    Cpp,
    Fortran,
    /// Host code that launches its own CUDA kernels.
    CudaHost,
    Hip,
    /// A Vulkan compute shader in GLSL.
    #[strum(to_string = "vulkan", serialize = "glsl")]
    Vulkan,
    /// A Vulkan compute shader that is compiled already. A problem holds its bytes as hexadecimal text.
    #[strum(to_string = "spirv", serialize = "spir-v")]
    Spirv,
    /// A Python module with a `triton.jit` function, which is compiled for CUDA.
    Triton,
    /// CUDA, with Kernel Launcher's way of naming the kernel and of writing values.
    #[default]
    Captured,
}

impl Language {
    /// By the extension.
    pub(crate) fn of_file(name: &str) -> Option<Self> {
        Some(match name.rsplit_once('.')?.1.to_ascii_lowercase().as_str() {
            "cu" | "cuh" => Self::Cuda,
            "cl" | "opencl" => Self::Opencl,
            "hip" => Self::Hip,
            "comp" | "glsl" => Self::Vulkan,
            "spv" => Self::Spirv,
            "py" => Self::Triton,
            "c" => Self::C,
            "cpp" | "cc" | "cxx" => Self::Cpp,
            "f" | "f90" | "f95" | "f03" | "f08" => Self::Fortran,
            _ => return None,
        })
    }

    pub fn backend(self) -> BackendKind {
        match self {
            Self::Captured | Self::Cuda | Self::CudaHost | Self::Triton => BackendKind::Cuda,
            Self::Opencl => BackendKind::Opencl,
            Self::Hip => BackendKind::Hip,
            Self::Vulkan | Self::Spirv => BackendKind::Vulkan,
            Self::C | Self::Cpp | Self::Fortran => BackendKind::Host,
        }
    }

    /// Whether a launch is a call of a function on the host.
    pub fn is_host_code(self) -> bool {
        match self {
            Self::C | Self::Cpp | Self::Fortran | Self::CudaHost => true,
            Self::Captured
            | Self::Cuda
            | Self::Opencl
            | Self::Hip
            | Self::Vulkan
            | Self::Spirv
            | Self::Triton => false,
        }
    }

    /// Whether compiling it runs programs of the machine, which a source can have do anything.
    pub fn runs_programs(self) -> bool {
        self.is_host_code() || self == Self::Triton
    }

    pub(crate) fn has_macros(self) -> bool {
        !matches!(self, Self::Spirv | Self::Triton)
    }

    pub fn is_shader(self) -> bool {
        self.backend() == BackendKind::Vulkan
    }

    /// Whether its kernels can have `__device__` and `__constant__` variables.
    pub(crate) fn has_device_variables(self) -> bool {
        matches!(self, Self::Cuda | Self::Hip)
    }

    /// What messages call the things that a launch's `symbols` name.
    pub fn symbol_kind(self) -> &'static str {
        if self.is_shader() { "specialization constant" } else { "`__device__` or `__constant__` variable" }
    }
}
