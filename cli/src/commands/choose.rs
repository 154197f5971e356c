//! `tunefleet wisdom choose`.

use anyhow::anyhow;
use serde_json::{Map, json};
use tunefleet_tuner::Error;
use tunefleet_tuner::Tuner;
use tunefleet_tuner::connection::Connection;
use tunefleet_tuner::wisdom::{ExplainOptions, Lookup};

use crate::args::wisdom::Choose;
use crate::exit::Exit;
use crate::view::Output;

pub(super) async fn run(
    tuner: &Tuner,
    args: Choose,
    connection: &Connection,
    output: Output,
) -> Result<(), Exit> {
    let options = ExplainOptions {
        source: args.from.as_str().into(),
        key: Some(args.key.clone()),
        devices: vec![args.device],
        sizes: vec![args.size],
    };
    let lookup = tuner.explain_wisdom(&options, connection).await?.pop();
    let Some(Lookup { key, parameters, size, device, found: Some((kind, record)), selection }) = lookup
    else {
        return Err(Error::BadInput(anyhow!(
            "`{}` has no record, so the application uses its default",
            args.key
        ))
        .into());
    };
    let (source, config, simulated) = match &selection {
        Some(selection) => ("selector", &selection.config, selection.simulated),
        None => ("record", &record.config, record.simulated),
    };
    let values: Map<_, _> =
        parameters.iter().cloned().zip(config.0.iter().map(|value| json!(value))).collect();
    let document = json!({
        "key": key,
        "problem_size": size,
        "device": device,
        "config": values,
        "source": source,
        "match": kind,
        "simulated": simulated,
        "expected": selection.as_ref().and_then(|selection| selection.expected),
    });
    let caveat = if simulated { " (simulated)" } else { "" };
    output.print(&document, || format!("{}{caveat}", config.describe(&parameters)));
    Ok(())
}
