//! Reads results in the T4 format.

use serde::Deserialize;
use serde_json::{Map, Value as Json};

use super::{Contents, FAILED_TIME, Subject, milliseconds, python, timed};
use crate::problem::ProblemSize;
use crate::trial::{Failure, FailureKind, Outcome};
use crate::{Invalid, Value, invalid};

#[derive(Deserialize)]
struct File {
    #[serde(default)]
    metadata: Json,
    results: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    configuration: Map<String, Json>,
    invalidity: String,
    correctness: f64,
    times: Times,
    #[serde(default)]
    measurements: Vec<Measurement>,
    /// Only in our own files, as are the size and the device.
    key: Option<String>,
    problem_size: Option<ProblemSize>,
    device: Option<String>,
}

#[derive(Deserialize)]
struct Times {
    #[serde(default)]
    runtimes: Vec<f64>,
}

#[derive(Deserialize)]
struct Measurement {
    name: String,
    value: Json,
    unit: Option<String>,
}

pub(super) fn read(text: &str) -> Result<Contents, Invalid> {
    let File { metadata, results } =
        serde_json::from_str(text).map_err(|error| Invalid(format!("not T4 results: {error}")))?;
    let mut contents = Contents { may_repeat: true, ..Contents::default() };
    for (entry, number) in results.into_iter().zip(1..) {
        add(&mut contents, entry, metadata["timeunit"].as_str())
            .map_err(|error| error.within(format_args!("result {number}")))?;
    }
    read_quoted_values(&mut contents);
    Ok(contents)
}

fn add(contents: &mut Contents, entry: Entry, unit: Option<&str>) -> Result<(), Invalid> {
    let failed = |kind| Outcome::Failed(Failure::new(kind, format!("recorded as {}", entry.invalidity)));
    let outcome = match entry.invalidity.to_ascii_lowercase().as_str() {
        "constraints" => return Ok(()),
        "compile" => failed(FailureKind::CompileError),
        "runtime" => failed(FailureKind::LaunchError),
        "timeout" => failed(FailureKind::Timeout),
        "correct" if entry.correctness > 0.0 => {
            // Kernel Tuner's name, and KTT's.
            let stated = entry
                .measurements
                .iter()
                .find(|own| ["time", "totalduration"].contains(&own.name.to_lowercase().as_str()));
            let unit = stated
                .and_then(|own| own.unit.as_deref())
                .filter(|own| !own.is_empty())
                .or(unit)
                .map_or(Ok(1.0), milliseconds)?;
            let mean = entry.times.runtimes.iter().sum::<f64>() / entry.times.runtimes.len() as f64;
            match stated.map_or(Some(mean), |own| own.value.as_f64()) {
                Some(FAILED_TIME..) => {
                    Outcome::Failed(Failure::new(FailureKind::LaunchError, "recorded as a failure"))
                }
                time => timed(time.map(|time| time * unit))?,
            }
        }
        "correct" | "correctness" => failed(FailureKind::WrongOutput),
        other => invalid!("unknown invalidity `{other}`"),
    };
    contents.subject = Subject { key: entry.key, size: entry.problem_size, device: entry.device };
    let pair = |(name, json): (String, Json)| (name, python::parameter_value(&json));
    contents.add(entry.configuration.into_iter().map(pair).collect(), outcome)
}

/// Some versions of KTT write every value as a string. Those that read as a number or a bool become one.
fn read_quoted_values(contents: &mut Contents) {
    let mut values: Vec<&mut Value> =
        contents.groups.iter_mut().flat_map(|(_, rows)| rows).flat_map(|(values, _)| values).collect();
    if values.iter().all(|value| matches!(value, Value::Text(_))) {
        values.iter_mut().for_each(|value| **value = Value::parse(&value.to_string()));
    }
}
