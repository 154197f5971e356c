//! Reads KTT's JSON results.

use serde::Deserialize;

use super::{Contents, Subject, milliseconds, timed};
use crate::trial::{Failure, FailureKind, Outcome};
use crate::{Invalid, Value};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct File {
    metadata: Metadata,
    results: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Metadata {
    device: Option<String>,
    time_unit: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Entry {
    kernel_name: String,
    status: String,
    total_duration: f64,
    configuration: Vec<Pair>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Pair {
    name: String,
    value: Value,
}

pub(super) fn read(text: &str) -> Result<Contents, Invalid> {
    let File { metadata, results } =
        serde_json::from_str(text).map_err(|error| Invalid(format!("not KTT's results: {error}")))?;
    let (unit, mut contents) =
        (milliseconds(&metadata.time_unit)?, Contents { may_repeat: true, ..Contents::default() });
    for (entry, number) in results.into_iter().zip(1..) {
        contents.subject =
            Subject { key: Some(entry.kernel_name), size: None, device: metadata.device.clone() };
        let failed = |kind| Ok(Outcome::Failed(Failure::new(kind, format!("recorded as {}", entry.status))));
        let outcome = match entry.status.as_str() {
            "Ok" => timed(Some(entry.total_duration * unit)),
            "CompilationFailed" => failed(FailureKind::CompileError),
            "ValidationFailed" => failed(FailureKind::WrongOutput),
            "ComputationFailed" | "DeviceLimitsExceeded" => failed(FailureKind::LaunchError),
            other => Err(Invalid(format!("unknown status `{other}`"))),
        };
        let pairs = entry.configuration.into_iter().map(|pair| (pair.name, pair.value)).collect();
        outcome
            .and_then(|outcome| contents.add(pairs, outcome))
            .map_err(|error| error.within(format_args!("result {number}")))?;
    }
    Ok(contents)
}
