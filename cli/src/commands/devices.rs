//! `tunefleet devices`.

use serde_json::{Value as Json, json};
use tunefleet_shared::device::{Attribute, Device};
use tunefleet_shared::wire::FleetDevice;
use tunefleet_worker::{CompilePool, Gpus};

use crate::args::Devices;
use crate::exit::Exit;
use crate::view::{self, Output};

pub(super) async fn run(args: Devices, output: Output) -> Result<(), Exit> {
    if args.release.is_none() && (args.local || args.connection.server.is_none()) {
        list_local(output);
        return Ok(());
    }
    let client = args.connection.client()?;
    if let Some(uuid) = &args.release {
        client.release(uuid).await?;
    }
    let fleet = client.devices().await?;
    let document = |known: &FleetDevice| {
        let mut document = describe(&known.device);
        (document["host"], document["job"], document["quarantine"]) =
            (json!(known.host), json!(known.job), json!(known.quarantine));
        document
    };
    let row = |FleetDevice { host, device, job, quarantine }: &FleetDevice| {
        let doing = job.map_or("idle".into(), |job| format!("job {job}"));
        let state = quarantine.as_ref().map_or(doing, |reason| format!("QUARANTINED: {reason}"));
        [device.class.to_string(), host.clone(), device.uuid.clone(), device.toolchain.to_string(), state]
    };
    if fleet.is_empty() {
        view::say("no worker is connected");
    }
    output.print(&fleet.iter().map(document).collect::<Json>(), || {
        view::table(["device", "host", "uuid", "toolchain", "state"], fleet.iter().map(row))
    });
    Ok(())
}

fn list_local(output: Output) {
    let devices = match Gpus::find() {
        Ok(gpus) => gpus.describe(CompilePool::new().inspect_err(|error| view::warn(error)).ok().as_deref()),
        Err(error) => {
            view::say(format_args!("no GPU: {error}"));
            Vec::new()
        }
    };
    let row = |device: &Device| {
        let get = |attribute| device.class.attributes.get(attribute).unwrap_or_default();
        let capability =
            format!("{}.{}", get(Attribute::ComputeCapabilityMajor), get(Attribute::ComputeCapabilityMinor));
        [device.class.to_string(), capability, device.uuid.clone(), device.toolchain.to_string()]
    };
    output.print(&devices.iter().map(describe).collect::<Json>(), || {
        view::table(["device", "capability", "uuid", "toolchain"], devices.iter().map(row))
    });
}

fn describe(Device { uuid, class, toolchain }: &Device) -> Json {
    json!({"name": class.name, "uuid": uuid, "backend": class.backend, "toolchain": toolchain, "attributes": class.attributes})
}
