//! Compiles kernels with NVRTC, and hands to nvcc what needs it.

use std::path::PathBuf;
use std::sync::LazyLock;

use tunefleet_cuda::{Target, Toolkit, Unavailable};
use tunefleet_measure::Fault;
use tunefleet_shared::Digest;
use tunefleet_shared::device::Toolchain;
use tunefleet_shared::problem::{Binary, Build};

use super::nvcc;
use crate::backends::{CacheKeys, CompileJob, Compiler, FinalsCode, Sources};

static TOOLKIT: LazyLock<Result<Toolkit, Unavailable>> = LazyLock::new(Toolkit::find);

pub(super) fn versions() -> anyhow::Result<Toolchain> {
    static VERSIONS: LazyLock<Result<Toolchain, Unavailable>> = LazyLock::new(|| {
        let toolkit = TOOLKIT.clone()?;
        let nvrtc = tunefleet_cuda::Compiler::new(toolkit.clone())?.version().to_owned();
        Ok(Toolchain::new([("nvrtc", nvrtc), ("headers", toolkit.header_version())]))
    });
    Ok(VERSIONS.clone()?)
}

fn machine_code(target: &str) -> anyhow::Result<Target> {
    Ok(Target::MachineCode(target.parse()?))
}

pub(super) struct CudaCompiler {
    /// It is loaded at the first kernel.
    nvrtc: Option<tunefleet_cuda::Compiler>,
}

impl CudaCompiler {
    pub(super) fn new() -> Self {
        // The toolkit may be named by a relative path, so it is found before the working folder changes.
        LazyLock::force(&TOOLKIT);
        // NVRTC looks for headers in the working folder, and only the problem's may count.
        drop(std::env::set_current_dir("/"));
        Self { nvrtc: None }
    }

    fn nvrtc(&mut self, job: &CompileJob<'_>) -> anyhow::Result<&mut tunefleet_cuda::Compiler> {
        Ok(match &mut self.nvrtc {
            Some(nvrtc) => nvrtc,
            unloaded => {
                let nvrtc = unloaded.insert(tunefleet_cuda::Compiler::new(TOOLKIT.clone()?)?);
                nvrtc.precompile_in(job.scratch.into());
                nvrtc
            }
        })
    }
}

impl Compiler for CudaCompiler {
    fn compile(&mut self, job: &CompileJob<'_>) -> Result<Binary, Fault> {
        if job.build.language.is_host_code() {
            return nvcc::compile_host_code(job);
        } else if job.build.compiler.is_some() {
            return nvcc::compile_kernel(job);
        }
        Ok(self.nvrtc(job)?.compile(job.sources, job.build, machine_code(job.target)?)?)
    }
}

pub(super) fn device_runtime() -> Result<PathBuf, Unavailable> {
    TOOLKIT.clone()?.device_runtime()
}

/// A program of the toolkit that NVRTC belongs to.
pub(super) fn toolkit_program(name: &str) -> Option<PathBuf> {
    TOOLKIT.as_ref().ok()?.program(name)
}

/// The toolkit's own nvcc goes before one on `PATH`.
pub(super) fn nvcc() -> String {
    toolkit_program("nvcc").map_or("nvcc".into(), |path| path.to_string_lossy().into_owned())
}

/// Kernel Launcher hands PTX to the driver, which takes none from a newer CUDA than its own. Machine code
/// only needs the same major version.
pub(super) fn finals_code_of_capture(toolchain: &Toolchain) -> FinalsCode {
    let version = |text: &str| {
        let mut numbers = text.split(['.', ')']).map(str::parse::<u32>);
        numbers.next()?.ok().zip(numbers.next()?.ok())
    };
    let nvrtc = toolchain.0.get("nvrtc").and_then(|text| version(text));
    let driver = toolchain.0.get("driver").and_then(|text| version(text.split_once("(CUDA ")?.1));
    match nvrtc.zip(driver) {
        Some((nvrtc, driver)) if nvrtc > driver => FinalsCode::PortableIsRefused(format!(
            "NVRTC {}.{} is newer than the driver's CUDA {}.{}, so the finals time machine code; \
             Kernel Launcher could not load its PTX here",
            nvrtc.0, nvrtc.1, driver.0, driver.1
        )),
        _ => FinalsCode::Portable,
    }
}

pub(super) struct NvrtcKeys;

impl CacheKeys for NvrtcKeys {
    fn fingerprint(&self, sources: &Sources) -> anyhow::Result<Digest> {
        Ok(TOOLKIT.clone()?.fingerprint(sources))
    }

    fn describe(&self, build: &Build, target: &str) -> anyhow::Result<serde_json::Value> {
        Ok(serde_json::to_value(tunefleet_cuda::Compiler::describe(build, machine_code(target)?))?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_driver_gets_no_ptx_from_a_newer_nvrtc() {
        let gets_ptx = |nvrtc: &str| {
            let toolchain =
                Toolchain::new([("nvrtc", nvrtc.into()), ("driver", "535.104.05 (CUDA 12.2)".into())]);
            finals_code_of_capture(&toolchain) == FinalsCode::Portable
        };
        assert_eq!(["11.8", "12.2", "12.4", "12.10"].map(gets_ptx), [true, true, false, false]);
    }
}
