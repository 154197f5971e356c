//! AMD's GPUs, through the HIP runtime and hiprtc. Only child processes load either.
//!
//! A device's address is its position among those that the runtime shows, and its target is its architecture.

#[allow(unsafe_code)]
mod api;
#[allow(unsafe_code)]
mod compiler;
#[allow(unsafe_code)]
mod devices;
#[allow(unsafe_code)]
mod gpu;
mod installation;
#[allow(unsafe_code)]
mod loading;

use anyhow::Context;
use tunefleet_measure::device::Device as OpenDevice;
use tunefleet_shared::Digest;
use tunefleet_shared::device::{DeviceClass, Toolchain};
use tunefleet_shared::problem::{Binary, Build, Language};
use tunefleet_shared::wire::Finding;

use self::installation::Installation;
use super::survey::ToolUse;
use super::{Backend, CacheKeys, Capabilities, Compiler, FoundDevice, Sources, TargetDevice};

const UNPROVEN: &str = "tunefleet's HIP back end has not been run on AMD hardware";
const HOW_TO_PROVE: &str =
    "in its source, `cargo test --test e2e conformance::gpu::amd -- --ignored` tests it on this card";

pub(super) struct Hip;

impl Backend for Hip {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            discovers_in_child: true,
            compiles_without_device: true,
            max_compilers_on_device: None,
            isolates_kernels: true,
            environment: &["HIP_", "HIPRTC_", "ROCM_", "ROCR_", "HSA_", "AMD_", "GPU_", "CONDA_PREFIX"],
        }
    }

    /// The runtime itself leaves out the cards that `ROCR_VISIBLE_DEVICES` or `HIP_VISIBLE_DEVICES` hide.
    fn discover(&self) -> anyhow::Result<Vec<FoundDevice>> {
        devices::discover()
    }

    fn installation_advice(&self) -> &'static str {
        "to tune HIP, install ROCm 6 or later where `rocminfo` shows a GPU, and set ROCM_PATH unless it is in /opt/rocm"
    }

    fn class_of_architecture(&self, name: &str) -> Option<DeviceClass> {
        devices::usual_class(name)
    }

    /// That of the MI300, as the typical NVIDIA GPU is an H100.
    fn typical_architecture(&self) -> Option<&'static str> {
        Some("gfx942")
    }

    fn caveat(&self) -> Option<String> {
        Some(format!("{UNPROVEN}; {HOW_TO_PROVE}"))
    }

    fn examine(&self, found: &FoundDevice) -> Vec<Finding> {
        vec![Finding::warning(&found.device.class, UNPROVEN, HOW_TO_PROVE)]
    }

    fn compiler_versions(&self) -> anyhow::Result<Toolchain> {
        Ok(Toolchain::new([("hiprtc", Installation::find()?.version())]))
    }

    fn target(&self, device: TargetDevice<'_>) -> anyhow::Result<String> {
        device.class.architecture.clone().context("the device has no AMD architecture")
    }

    fn new_compiler(&self) -> anyhow::Result<Box<dyn Compiler>> {
        Ok(Box::new(compiler::HipCompiler::load()?))
    }

    fn survey(&self, _: &ToolUse, sources: &Sources) -> anyhow::Result<Option<Digest>> {
        self.fingerprint(sources).map(Some)
    }

    fn implied_flags(&self, _: Language) -> &'static [&'static str] {
        &compiler::IMPLIED_FLAGS
    }

    fn cache_keys(&self) -> Option<&dyn CacheKeys> {
        Some(self)
    }

    fn open(&self, address: &str, _: Option<&Binary>) -> anyhow::Result<Box<dyn OpenDevice>> {
        Ok(Box::new(gpu::Gpu::open(address.parse()?)?))
    }
}

impl CacheKeys for Hip {
    fn fingerprint(&self, sources: &Sources) -> anyhow::Result<Digest> {
        Ok(Digest::of(&(Installation::find()?.fingerprint(sources), compiler::STAND_INS)))
    }

    fn describe(&self, build: &Build, target: &str) -> anyhow::Result<serde_json::Value> {
        Ok(serde_json::to_value((build, target, compiler::IMPLIED_FLAGS))?)
    }
}
