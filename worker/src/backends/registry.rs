//! The one list of back ends.

use tunefleet_shared::device::{Attributes, BackendKind, DeviceClass};

use super::{Backend, cuda, hip, host, opencl, vulkan};

/// In the order in which `tunefleet devices` numbers their devices. Users' scripts hold those numbers, so a new back
/// end goes last.
pub(crate) const ALL: [(BackendKind, &dyn Backend); 5] = [
    (BackendKind::Cuda, &cuda::Cuda),
    (BackendKind::Opencl, &opencl::Opencl),
    (BackendKind::Host, &host::Host),
    (BackendKind::Hip, &hip::Hip),
    (BackendKind::Vulkan, &vulkan::Vulkan),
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

/// A class with the usual limits of an architecture, if some back end knows its name.
pub fn class_of_architecture(name: &str) -> Option<DeviceClass> {
    ALL.into_iter().find_map(|(_, backend)| backend.class_of_architecture(name))
}

/// The class that stands in where a back end has no device. Only that of the typical GPU has no name.
pub fn typical_class(kind: BackendKind) -> DeviceClass {
    let named =
        get(kind).ok().and_then(|backend| backend.class_of_architecture(backend.typical_architecture()?));
    named.unwrap_or_else(|| DeviceClass::new(String::new(), kind, Attributes::typical()))
}
