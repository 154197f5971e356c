//! `tunefleet devices`.

use serde_json::json;
use tunefleet_shared::device::{Attribute, Device};
use tunefleet_worker::{CompilePool, Gpus};

use crate::exit::Exit;
use crate::view::{self, Output};

pub(super) fn run(output: Output) -> Result<(), Exit> {
    let devices = match Gpus::find() {
        Ok(gpus) => gpus.describe(CompilePool::new().inspect_err(|error| view::warn(error)).ok().as_deref()),
        Err(error) => {
            view::say(format_args!("no GPU: {error}"));
            Vec::new()
        }
    };
    let describe = |device: &Device| {
        let Device { uuid, class, toolchain } = device;
        json!({"name": class.name, "uuid": uuid, "backend": class.backend, "toolchain": toolchain, "attributes": class.attributes})
    };
    let row = |device: &Device| {
        let get = |attribute| device.class.attributes.get(attribute).unwrap_or_default();
        let capability =
            format!("{}.{}", get(Attribute::ComputeCapabilityMajor), get(Attribute::ComputeCapabilityMinor));
        [device.class.to_string(), capability, device.uuid.clone(), device.toolchain.to_string()]
    };
    output.print(&devices.iter().map(describe).collect::<Vec<_>>(), || {
        view::table(["device", "capability", "uuid", "toolchain"], devices.iter().map(row))
    });
    Ok(())
}
