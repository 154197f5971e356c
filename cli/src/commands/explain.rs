//! `tunefleet wisdom explain`.

use std::collections::BTreeSet;

use anyhow::anyhow;
use serde_json::{Value as Json, json};
use tunefleet_shared::problem::ProblemSize;
use tunefleet_shared::wisdom::{Listing, Match, WisdomFile};

use crate::args::wisdom::Explain;
use crate::connection::ConnectionArgs;
use crate::exit::Exit;
use crate::view::{self, Output};

struct Pick<'a> {
    file: &'a WisdomFile,
    size: ProblemSize,
    device: &'a str,
    found: Option<(Match, &'a Listing)>,
}

pub(super) async fn run(args: Explain, connection: &ConnectionArgs, output: Output) -> Result<(), Exit> {
    let mut files = super::wisdom::read(&args.from, connection).await?;
    files.retain(|file| args.key.as_ref().is_none_or(|key| *key == file.key));
    if let Some(key) = args.key.as_ref().filter(|_| files.is_empty()) {
        return Err(Exit::BadInput(anyhow!(
            "{} has no key `{key}`, so the application uses its default",
            args.from
        )));
    }
    let mut devices = BTreeSet::from_iter(args.device);
    if devices.is_empty() {
        devices.extend(files.iter().flat_map(WisdomFile::records).map(|record| record.device.clone()));
        if super::wisdom::is_release(&args.from) {
            let fleet =
                connection.client()?.devices().await.inspect_err(|error| {
                    view::warn(format_args!("the fleet's devices are left out: {error}"))
                });
            devices.extend(fleet.into_iter().flatten().map(|known| known.device.class.name));
        }
    }
    let mut picks = Vec::new();
    for file in &files {
        let recorded = file.records().map(|record| record.problem_size).filter(|_| args.size.is_empty());
        for size in args.size.iter().copied().chain(recorded).collect::<BTreeSet<_>>() {
            picks.extend(devices.iter().map(|device| Pick {
                file,
                size,
                device,
                found: file.lookup(device, size),
            }));
        }
    }
    let header = ["key", "size", "device", "match", "from", "configuration"];
    output
        .print(&picks.iter().map(document).collect::<Json>(), || view::table(header, picks.iter().map(row)));
    Ok(())
}

fn document(Pick { file, size, device, found }: &Pick<'_>) -> Json {
    let (kind, record) = found.unzip();
    let kind = kind.map_or(json!("default"), |kind| json!(kind));
    json!({"key": file.key, "problem_size": size, "device": device, "match": kind, "parameters": file.parameters, "record": record})
}

fn row(Pick { file, size, device, found }: &Pick<'_>) -> [String; 6] {
    let [kind, from, config] = found.map_or(["default".into(), "-".into(), "-".into()], |(kind, record)| {
        let simulated = if record.simulated { " (simulated)" } else { "" };
        [
            kind.to_string(),
            format!("{} at {}{simulated}", record.device, record.problem_size),
            record.config.describe(&file.parameters),
        ]
    });
    [file.key.clone(), size.to_string(), device.to_string(), kind, from, config]
}
