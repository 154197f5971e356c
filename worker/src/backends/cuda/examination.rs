//! What keeps an NVIDIA GPU from tuning, or disturbs its times.

use std::path::PathBuf;

use tunefleet_cuda::driver::{self, ComputeMode};
use tunefleet_shared::device::{Device, Toolchain};
use tunefleet_shared::wire::Finding;

use super::{compiler, nvml};
use crate::backends::FoundDevice;

/// Where the control daemon of MPS has its pipes, unless `CUDA_MPS_PIPE_DIRECTORY` says otherwise.
const MPS_FOLDER: &str = "/tmp/nvidia-mps";

pub(super) fn examine(found: &FoundDevice) -> Vec<Finding> {
    let subject = &found.device.class;
    let mut findings = of_toolkit(&found.device);
    let gpu = driver::gpus().into_iter().flatten().find(|gpu| gpu.uuid == found.address);
    match gpu.and_then(|gpu| gpu.compute_mode().ok()) {
        Some(ComputeMode::ExclusiveProcess) => findings.push(Finding::warning(
            subject,
            "the card is in EXCLUSIVE_PROCESS mode, in which CUDA tunes only while nothing else uses it, and OpenCL does not",
            "for OpenCL, ask for the mode DEFAULT",
        )),
        Some(ComputeMode::Prohibited) => {
            findings.push(Finding::error(subject, "the card's compute mode is PROHIBITED", "ask for the mode DEFAULT"))
        }
        Some(ComputeMode::Shared) | None => {}
    }
    if found.address.starts_with("MIG-") {
        findings.push(Finding::warning(
            subject,
            "it is a MIG instance, which shares power and clocks with the card's others, and has no energy counter",
            "its wisdom is for instances of this size; tune on a whole card for whole cards",
        ));
    }
    let mps_folder = std::env::var_os("CUDA_MPS_PIPE_DIRECTORY").map_or(MPS_FOLDER.into(), PathBuf::from);
    if mps_folder.join("control").exists() {
        findings.push(Finding::warning(
            subject,
            "MPS is running, so a configuration that crashes or hangs can take down the card's other clients, and they disturb its times",
            "tune on a card without MPS",
        ));
    }
    findings.extend(of_disturbances(found));
    findings
}

fn of_toolkit(Device { class, toolchain, .. }: &Device) -> Vec<Finding> {
    let versions = match compiler::versions() {
        Ok(versions) => versions,
        Err(error) => {
            return vec![Finding::error(
                class,
                error,
                "`pip install nvidia-cuda-nvrtc nvidia-cuda-runtime` is enough",
            )];
        }
    };
    let mut findings = Vec::new();
    let misfit = class.attributes.architecture().ok().and_then(compiler::misfit);
    findings.extend(misfit.map(|misfit| Finding::error(class, misfit.what, misfit.remedy)));
    if versions.0.get("headers").is_some_and(|version| version == "none") {
        findings.push(Finding::warning(
            class,
            "the toolkit's headers, such as cuda_fp16.h, are not beside NVRTC",
            "install them (`pip install nvidia-cuda-runtime nvidia-cuda-cccl`), or set CUDA_HOME to a whole toolkit",
        ));
    }
    let all_versions = Toolchain(toolchain.0.clone().into_iter().chain(versions.0).collect());
    if let Some((nvrtc, driver)) =
        compiler::cuda_versions(&all_versions).filter(|(nvrtc, driver)| nvrtc > driver)
    {
        let newer = format!(
            "NVRTC {}.{} is newer than the driver's CUDA {}.{}",
            nvrtc.0, nvrtc.1, driver.0, driver.1
        );
        let remedy =
            format!("update the driver, or set CUDA_HOME to CUDA {}.{} or older", driver.0, driver.1);
        findings.push(match nvrtc.0 > driver.0 {
            true => Finding::error(class, format!("{newer}, which cannot load its code"), remedy),
            false => Finding::warning(
                class,
                format!("{newer}, so Kernel Launcher could not load its PTX here"),
                remedy,
            ),
        });
    }
    findings
}

/// What NVML tells of a card on which this worker has no process yet.
fn of_disturbances(found: &FoundDevice) -> Option<Finding> {
    let (subject, card) = (&found.device.class, found.card.as_ref()?);
    match nvml::count_processes(card).and_then(|_| nvml::disturbance(card, 0)) {
        Ok(None) => None,
        Ok(Some(disturbance)) => Some(Finding::warning(
            subject,
            disturbance,
            "times will be noisy; see `nvidia-smi`, or choose another card with --device",
        )),
        Err(error) => Some(Finding::warning(
            subject,
            format!("throttling or other processes will go unnoticed: {error}"),
            "install the driver's libnvidia-ml.so.1 (in a container, add `utility` to NVIDIA_DRIVER_CAPABILITIES)",
        )),
    }
}
