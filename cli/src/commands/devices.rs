//! `tunefleet devices`.

use std::collections::BTreeSet;

use serde_json::{Value as Json, json};
use tunefleet_shared::device::Device;
use tunefleet_shared::wire::FleetDevice;
use tunefleet_tuner::Tuner;

use crate::args::Devices;
use crate::exit::Exit;
use crate::view::{self, Output};

pub(super) async fn run(tuner: &Tuner, args: Devices, output: Output) -> Result<(), Exit> {
    if args.release.is_none() && args.drain.is_none() && (args.local || args.connection.server.is_none()) {
        list_local(tuner, output).await;
        return Ok(());
    }
    let client = args.connection.client()?;
    if let Some(uuid) = &args.release {
        client.release(uuid).await?;
    }
    if let Some(uuid) = &args.drain {
        client.drain(uuid).await?;
    }
    let fleet = client.devices().await?;
    let document = |known: &FleetDevice| {
        let mut document = describe(&known.device);
        document["host"] = json!(known.host);
        document["job"] = json!(known.job);
        document["quarantine"] = json!(known.quarantine);
        document["drained"] = json!(known.drained);
        document["findings"] = json!(known.findings);
        document
    };
    let row = |FleetDevice { host, device, job, quarantine, drained, .. }: &FleetDevice| {
        let doing = job.map_or("idle".into(), |job| format!("job {job}"));
        let state = match quarantine {
            Some(reason) if *drained => format!("{doing}, {reason}"),
            Some(reason) => format!("QUARANTINED: {reason}"),
            None => doing,
        };
        [device.class.to_string(), host.clone(), device.uuid.clone(), device.toolchain.to_string(), state]
    };
    if fleet.is_empty() {
        view::say("no worker is connected");
    }
    output.print(&fleet.iter().map(document).collect::<Json>(), || {
        view::table(["device", "host", "uuid", "toolchain", "state"], fleet.iter().map(row))
    });
    let findings = fleet
        .iter()
        .flat_map(|known| known.findings.iter().map(|finding| view::finding_text(&known.host, finding)));
    BTreeSet::from_iter(findings).into_iter().for_each(view::say);
    Ok(())
}

async fn list_local(tuner: &Tuner, output: Output) {
    let devices = tuner.local_devices().await;
    let row = |(position, Device { class, uuid, toolchain, .. }): (usize, &Device)| {
        let capability = class
            .attributes
            .architecture()
            .map_or("-".into(), |number| format!("{}.{}", number / 10, number % 10));
        [
            position.to_string(),
            class.name.clone(),
            class.backend.to_string(),
            capability,
            uuid.clone(),
            toolchain.to_string(),
        ]
    };
    let header = ["#", "device", "back end", "capability", "uuid", "toolchain"];
    output.print(&devices.iter().map(describe).collect::<Json>(), || {
        view::table(header, devices.iter().enumerate().map(row))
    });
}

fn describe(Device { uuid, class, toolchain, .. }: &Device) -> Json {
    json!({
        "name": class.name,
        "uuid": uuid,
        "backend": class.backend,
        "toolchain": toolchain,
        "attributes": class.attributes,
    })
}
