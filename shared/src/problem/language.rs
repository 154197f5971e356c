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
            "c" => Self::C,
            "cpp" | "cc" | "cxx" => Self::Cpp,
            "f" | "f90" | "f95" | "f03" | "f08" => Self::Fortran,
            _ => return None,
        })
    }

    pub fn backend(self) -> BackendKind {
        match self {
            Self::Captured | Self::Cuda | Self::CudaHost => BackendKind::Cuda,
            Self::Opencl => BackendKind::Opencl,
            Self::C | Self::Cpp | Self::Fortran => BackendKind::Host,
        }
    }

    /// Whether a launch is a call of a function on the host.
    pub fn is_host_code(self) -> bool {
        match self {
            Self::C | Self::Cpp | Self::Fortran | Self::CudaHost => true,
            Self::Captured | Self::Cuda | Self::Opencl => false,
        }
    }
}
