//! NVIDIA GPUs, through the CUDA driver. A device's address is its UUID, and its target is its compute capability.

mod arguments;
mod arrays;
mod compiler;
#[allow(unsafe_code)]
mod counters;
mod energy;
mod examination;
mod gpu;
#[allow(unsafe_code)]
mod helpers;
mod host_code;
#[allow(unsafe_code)]
mod loading;
mod modules;
mod nvcc;
pub(super) mod nvml;
mod sanitizers;
mod stopwatch;
mod stubs;
mod triton;
mod variables;

use std::ffi::OsString;

use anyhow::Context as _;
use tunefleet_cuda::driver::{self, Context};
use tunefleet_measure::device::Device as OpenDevice;
use tunefleet_measure::{Candidate, Step};
use tunefleet_shared::device::{Attribute, Attributes, BackendKind, Device, DeviceClass, Reach, Toolchain};
use tunefleet_shared::problem::{Binary, Build, Language};
use tunefleet_shared::wire::Finding;
use tunefleet_shared::{Digest, Invalid};

use self::compiler::Misfit;
use super::host::installation;
use super::survey::ToolUse;
use super::{
    Backend, CacheKeys, Capabilities, Compiler, FinalsCode, FoundDevice, OwnCode, Sanitizer, Sources,
    TargetDevice,
};

/// The warm-up comes before the devices are known. Every NVRTC since CUDA 11 compiles for this capability.
const WARM_UP_TARGET: &str = "80";

pub(super) struct Cuda;

impl Backend for Cuda {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            // A child gets a path without the stubs.
            discovers_in_child: stubs::are_on_library_path(),
            compiles_without_device: true,
            max_compilers_on_device: None,
            isolates_kernels: true,
            // NVRTC may lie in a conda or a Python environment.
            environment: &["CUDA", "NVCC_", "NVIDIA_", "TRITON_", "CONDA_PREFIX", "VIRTUAL_ENV"],
        }
    }

    fn discover(&self) -> anyhow::Result<Vec<FoundDevice>> {
        let describe = |gpu: &driver::Gpu| {
            let class = DeviceClass::new(gpu.name.clone(), BackendKind::Cuda, gpu.attributes.clone());
            let toolchain = Toolchain::new([("driver", driver::version(gpu))]);
            let device = Device { uuid: gpu.uuid.clone(), class, toolchain, reach: Reach::Kernels };
            // OpenCL knows a MIG instance by the same digits, and cannot tell that it is one.
            let card = gpu.uuid.replacen("MIG-", "GPU-", 1);
            FoundDevice { device, address: gpu.uuid.clone(), card: Some(card) }
        };
        let gpus = driver::gpus()?;
        anyhow::ensure!(!gpus.is_empty(), "the NVIDIA driver offers no GPU");
        Ok(gpus.iter().map(describe).collect())
    }

    fn installation_advice(&self) -> &'static str {
        "to tune CUDA, run on a machine where `nvidia-smi` shows a GPU (under Slurm, ask for one with --gres)"
    }

    /// Its other limits are those of the typical GPU.
    fn class_of_architecture(&self, name: &str) -> Option<DeviceClass> {
        let capability: u16 = name.strip_prefix("sm_")?.parse().ok()?;
        let mut attributes = Attributes::typical();
        attributes.0.insert(Attribute::ComputeCapabilityMajor, (capability / 10).into());
        attributes.0.insert(Attribute::ComputeCapabilityMinor, (capability % 10).into());
        Some(DeviceClass::new(name.into(), BackendKind::Cuda, attributes))
    }

    fn examine(&self, found: &FoundDevice) -> Vec<Finding> {
        examination::examine(found)
    }

    fn amend_variables(&self, variables: &mut [(OsString, OsString)]) {
        stubs::take_off_library_path(variables);
    }

    fn compiler_versions(&self) -> anyhow::Result<Toolchain> {
        compiler::versions()
    }

    fn target(&self, device: TargetDevice<'_>) -> anyhow::Result<String> {
        let architecture = device.class.attributes.architecture()?;
        if device.address.is_some()
            && let Some(Misfit { what, remedy }) = compiler::misfit(architecture)
        {
            anyhow::bail!("{what}; {remedy}");
        }
        Ok(architecture.to_string())
    }

    fn new_compiler(&self) -> anyhow::Result<Box<dyn Compiler>> {
        Ok(Box::new(compiler::CudaCompiler::new()))
    }

    fn survey(&self, tool_use: &ToolUse, sources: &Sources) -> anyhow::Result<Option<Digest>> {
        if tool_use.language == Language::Triton {
            return triton::identify_installation().map(Some);
        }
        let with_nvcc = (tool_use.language.is_host_code() || !tool_use.compilers.is_empty())
            .then(|| installation::survey(&nvcc::with_real_programs(tool_use), sources, &compiler::nvcc()));
        Ok(Some(Digest::of(&(compiler::NvrtcKeys.fingerprint(sources)?, with_nvcc))))
    }

    fn implied_flags(&self, language: Language) -> &'static [&'static str] {
        if language.runs_programs() { &[] } else { &tunefleet_cuda::IMPLIED_FLAGS }
    }

    fn finals_code(&self, language: Language, toolchain: &Toolchain) -> FinalsCode {
        if language == Language::Captured {
            compiler::finals_code_of_capture(toolchain)
        } else {
            FinalsCode::AsScreened
        }
    }

    fn complete(&self, step: Step) -> Result<Step, Invalid> {
        triton::complete(step)
    }

    /// Host code can change the context's settings, and what a kernel takes from the device's heap stays taken.
    fn leaves_state(&self, language: Language, binary: &Binary) -> bool {
        language.is_host_code() || String::from_utf8_lossy(&binary.portable_image).contains(") malloc")
    }

    fn is_reusable(&self, binary: &Binary) -> bool {
        !binary.is_relocatable
            && !binary.portable_image.is_empty()
            && !tunefleet_cuda::interface::uses_device_variables(&binary.portable_image)
    }

    fn sanitizer_flags(&self) -> &'static [&'static str] {
        &sanitizers::FLAGS
    }

    fn sanitizers(&self, _: &Candidate) -> anyhow::Result<Vec<Sanitizer>> {
        sanitizers::all()
    }

    fn cache_keys(&self) -> Option<&dyn CacheKeys> {
        Some(&compiler::NvrtcKeys)
    }

    fn warm_up_build(&self) -> Option<(OwnCode, String)> {
        Some((own_code("empty.cu", "__global__ void empty() {}", "empty"), WARM_UP_TARGET.into()))
    }

    fn support_code(&self) -> Option<OwnCode> {
        Some(own_code("helpers.cu", include_str!("helpers.cu"), "hold"))
    }

    /// The context lives as long as the process. With a single GPU, it is clear which one will be wanted.
    fn start_driver(&self, address: Option<&str>) -> anyhow::Result<()> {
        let mut gpus = driver::gpus()?;
        gpus.retain(|gpu| address.is_none_or(|uuid| gpu.uuid == uuid));
        if let [only] = gpus.as_slice() {
            Context::open(only)?;
        }
        Ok(())
    }

    fn open(&self, address: &str, support: Option<&Binary>) -> anyhow::Result<Box<dyn OpenDevice>> {
        Ok(Box::new(gpu::Gpu::open(address, support.context("the helper kernels are missing")?)?))
    }

    fn disturbance(&self, card: &str, own_processes: u32) -> anyhow::Result<Option<String>> {
        nvml::disturbance(card, own_processes)
    }
}

fn own_code(file: &str, text: &str, kernel: &str) -> OwnCode {
    let build = Build { source: file.into(), name_expression: kernel.into(), ..Build::default() };
    OwnCode { sources: Sources::from([(file.into(), text.into())]), build }
}
