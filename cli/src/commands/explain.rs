//! `tunefleet wisdom explain`.

use serde_json::{Value as Json, json};
use tunefleet_tuner::Tuner;
use tunefleet_tuner::connection::Connection;
use tunefleet_tuner::wisdom::{ExplainOptions, Lookup};

use crate::args::wisdom::Explain;
use crate::exit::Exit;
use crate::view::{self, Output};

pub(super) async fn run(
    tuner: &Tuner,
    args: Explain,
    connection: &Connection,
    output: Output,
) -> Result<(), Exit> {
    let options = ExplainOptions {
        source: args.from.as_str().into(),
        key: args.key,
        devices: args.device,
        sizes: args.size,
    };
    let lookups = tuner.explain_wisdom(&options, connection).await?;
    let header = ["key", "size", "device", "match", "from", "configuration"];
    let table = || {
        if lookups.iter().all(|lookup| lookup.selection.is_none()) {
            return view::table(header, lookups.iter().map(row));
        }
        let [key, size, device, kind, from, config] = header;
        view::table(
            [key, size, device, kind, from, config, "selector"],
            lookups.iter().map(row_with_selection),
        )
    };
    output.print(&lookups.iter().map(document).collect::<Json>(), table);
    Ok(())
}

fn document(Lookup { key, parameters, size, device, found, selection }: &Lookup) -> Json {
    json!({
        "key": key,
        "problem_size": size,
        "device": device,
        "match": found.as_ref().map_or(json!("default"), |(kind, _)| json!(kind)),
        "parameters": parameters,
        "unverified": found.as_ref().is_some_and(|(_, record)| record.is_unverified()),
        "converted": found.as_ref().is_some_and(|(_, record)| record.is_converted()),
        "record": found.as_ref().map(|(_, record)| record),
        "selection": selection,
    })
}

fn row_with_selection(lookup: &Lookup) -> [String; 7] {
    let [key, size, device, kind, from, config] = row(lookup);
    let selected = lookup.selection.as_ref().map(|selection| selection.config.describe(&lookup.parameters));
    [key, size, device, kind, from, config, selected.unwrap_or_else(|| "-".into())]
}

fn row(Lookup { key, parameters, size, device, found, .. }: &Lookup) -> [String; 6] {
    let [kind, from, config] = match found {
        None => ["default", "-", "-"].map(String::from),
        Some((kind, record)) => {
            let caveat = match record {
                _ if record.is_converted() => " (converted, UNVERIFIED)",
                _ if record.simulated => " (simulated)",
                _ if record.is_unverified() => " (UNVERIFIED)",
                _ => "",
            };
            let from = format!("{} at {}{caveat}", record.device, record.problem_size);
            [kind.to_string(), from, record.config.describe(parameters)]
        }
    };
    [key.clone(), size.to_string(), device.clone(), kind, from, config]
}
