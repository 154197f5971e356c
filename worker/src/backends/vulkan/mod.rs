//! Vulkan compute shaders, on devices of any maker. Only child processes load Vulkan, since a broken driver takes down
//! whatever loads it.
//!
//! A device's address is its position among Vulkan's devices. SPIR-V suits them all, so there is only one target.

mod arguments;
mod compiler;
#[allow(unsafe_code)]
mod devices;
#[allow(unsafe_code)]
mod gpu;
#[allow(unsafe_code)]
mod memory;
#[allow(unsafe_code)]
mod pipeline;
mod reflection;
mod specialization;

use tunefleet_measure::device::Device as OpenDevice;
use tunefleet_shared::Digest;
use tunefleet_shared::problem::{Binary, Build, Language};
use tunefleet_shared::wire::Finding;

use super::survey::ToolUse;
use super::{Backend, CacheKeys, Capabilities, Compiler, FoundDevice, Sources, TargetDevice, cuda};

pub(super) struct Vulkan;

impl Backend for Vulkan {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            discovers_in_child: true,
            compiles_without_device: true,
            max_compilers_on_device: None,
            // A driver such as lavapipe runs shaders inside the executor.
            isolates_kernels: false,
            environment: &["VK_", "MESA_", "LP_", "RADV_", "ACO_", "ANV_", "__GL_", "__EGL_", "__NV_"],
        }
    }

    fn discover(&self) -> anyhow::Result<Vec<FoundDevice>> {
        devices::discover()
    }

    fn installation_advice(&self) -> &'static str {
        "to tune Vulkan shaders, install the loader and the device's driver, so that `vulkaninfo` shows it"
    }

    /// A missing compiler is no error, since shaders in SPIR-V need none.
    fn examine(&self, found: &FoundDevice) -> Vec<Finding> {
        let lacks_compiler = compiler::identify().is_none().then(|| {
            let message = format!("`{}` is not installed, so only SPIR-V can be tuned", compiler::PROGRAM);
            Finding::warning(
                &found.device.class,
                message,
                "to tune GLSL, install glslang (Debian's glslang-tools)",
            )
        });
        Vec::from_iter(lacks_compiler)
    }

    fn target(&self, _: TargetDevice<'_>) -> anyhow::Result<String> {
        Ok("spirv".into())
    }

    fn new_compiler(&self) -> anyhow::Result<Box<dyn Compiler>> {
        Ok(Box::new(compiler::ShaderCompiler))
    }

    fn survey(&self, tool_use: &ToolUse, _: &Sources) -> anyhow::Result<Option<Digest>> {
        Ok(compiler::identify().filter(|_| tool_use.language == Language::Vulkan))
    }

    fn cache_keys(&self) -> Option<&dyn CacheKeys> {
        Some(self)
    }

    fn open(&self, address: &str, _: Option<&Binary>) -> anyhow::Result<Box<dyn OpenDevice>> {
        Ok(Box::new(gpu::Gpu::open(address.parse()?)?))
    }

    /// Only NVIDIA's cards can be watched.
    fn disturbance(&self, card: &str, own_processes: u32) -> anyhow::Result<Option<String>> {
        cuda::nvml::disturbance(card, own_processes)
    }
}

/// GLSL has no system headers, so the compiler is all that the machine brings.
impl CacheKeys for Vulkan {
    fn fingerprint(&self, _: &Sources) -> anyhow::Result<Digest> {
        Ok(Digest::of(&compiler::identify()))
    }

    fn describe(&self, build: &Build, _: &str) -> anyhow::Result<serde_json::Value> {
        Ok(serde_json::to_value(build)?)
    }
}
