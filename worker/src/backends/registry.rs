//! The one list of back ends.

use tunefleet_shared::device::BackendKind;

use super::{Backend, cuda, host, opencl};

/// In the order in which `tunefleet devices` numbers their devices.
pub(crate) const ALL: [(BackendKind, &dyn Backend); 3] = [
    (BackendKind::Cuda, &cuda::Cuda),
    (BackendKind::Opencl, &opencl::Opencl),
    (BackendKind::Host, &host::Host),
];

/// It fails for replay, whose devices are made from recordings and neither compile nor launch.
pub(crate) fn get(kind: BackendKind) -> anyhow::Result<&'static dyn Backend> {
    match ALL.into_iter().find(|(listed, _)| *listed == kind) {
        Some((_, backend)) => Ok(backend),
        None => anyhow::bail!("a simulated device comes from --replay"),
    }
}

/// Whether a problem can be compiled on a machine that has no device to run it.
pub fn compiles_without_device(kind: BackendKind) -> bool {
    get(kind).is_ok_and(|backend| backend.capabilities().compiles_without_device)
}
