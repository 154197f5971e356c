//! Compiles kernels with NVRTC, and hands to nvcc and to Triton what needs them.

use std::path::PathBuf;
use std::sync::LazyLock;

use tunefleet_cuda::{Target, Toolkit, Unavailable};
use tunefleet_measure::Fault;
use tunefleet_shared::Digest;
use tunefleet_shared::device::Toolchain;
use tunefleet_shared::problem::{Binary, Build, Language};

use super::{nvcc, triton};
use crate::backends::{CacheKeys, CompileJob, Compiler, FinalsCode, Sources};

static TOOLKIT: LazyLock<Result<Toolkit, Unavailable>> = LazyLock::new(Toolkit::find);

/// What NVRTC says of itself.
struct Description {
    versions: Toolchain,
    architectures: Vec<i64>,
}

static DESCRIPTION: LazyLock<Result<Description, Unavailable>> = LazyLock::new(|| {
    let toolkit = TOOLKIT.clone()?;
    let nvrtc = tunefleet_cuda::Compiler::new(toolkit.clone())?;
    let versions =
        Toolchain::new([("nvrtc", nvrtc.version().to_owned()), ("headers", toolkit.header_version())]);
    Ok(Description { versions, architectures: nvrtc.architectures() })
});

pub(super) fn versions() -> anyhow::Result<Toolchain> {
    Ok(DESCRIPTION.as_ref().map_err(Clone::clone)?.versions.clone())
}

pub(super) fn cupti() -> Result<PathBuf, Unavailable> {
    TOOLKIT.clone()?.cupti()
}

/// Why this machine's NVRTC cannot serve a GPU.
pub(super) struct Misfit {
    pub what: String,
    pub remedy: &'static str,
}

/// None if NVRTC compiles for this compute capability, is missing, or does not tell.
pub(super) fn misfit(architecture: i64) -> Option<Misfit> {
    let Description { versions, architectures } = DESCRIPTION.as_ref().ok()?;
    let (&oldest, &newest) = architectures.first().zip(architectures.last())?;
    let dotted = |number: i64| format!("{}.{}", number / 10, number % 10);
    let what = format!(
        "NVRTC {} cannot compile for compute capability {} (it serves {} to {})",
        versions.0.get("nvrtc")?,
        dotted(architecture),
        dotted(oldest),
        dotted(newest)
    );
    let remedy = match architecture < oldest {
        true => "set CUDA_HOME to an older toolkit: CUDA 12 serves 5.0 and later",
        false => "set CUDA_HOME to a newer toolkit",
    };
    (!architectures.contains(&architecture)).then_some(Misfit { what, remedy })
}

/// The major and minor CUDA version of NVRTC, and of the driver.
pub(super) fn cuda_versions(toolchain: &Toolchain) -> Option<((u32, u32), (u32, u32))> {
    let version = |text: &str| {
        let mut numbers = text.split(['.', ')']).map(str::parse::<u32>);
        numbers.next()?.ok().zip(numbers.next()?.ok())
    };
    version(toolchain.0.get("nvrtc")?).zip(version(toolchain.0.get("driver")?.split_once("(CUDA ")?.1))
}

fn machine_code(target: &str) -> anyhow::Result<Target> {
    Ok(Target::MachineCode(target.parse()?))
}

pub(super) struct CudaCompiler {
    /// It is loaded at the first kernel.
    nvrtc: Option<tunefleet_cuda::Compiler>,
    triton: triton::TritonCompiler,
}

impl CudaCompiler {
    pub(super) fn new() -> Self {
        // The toolkit may be named by a relative path, so it is found before the working folder changes.
        LazyLock::force(&TOOLKIT);
        // NVRTC looks for headers in the working folder, and only the problem's may count.
        drop(std::env::set_current_dir("/"));
        Self { nvrtc: None, triton: triton::TritonCompiler::default() }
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
        if job.build.language == Language::Triton {
            return self.triton.compile(job);
        } else if job.build.language.is_host_code() {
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
    match cuda_versions(toolchain) {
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
        if build.language == Language::Triton {
            return Ok(serde_json::to_value((build, target, triton::SCRIPT))?);
        }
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
