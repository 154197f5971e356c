//! Trials as JSON, in the shape that results files and the command line's output share.

use serde_json::{Map, Value as Json, json};
use tunefleet_shared::profile::Profile;
use tunefleet_shared::space::Config;
use tunefleet_shared::trial::{Millis, Outcome, Timing, Trial};
use tunefleet_shared::wire::StudyStatus;

/// What a trial may record besides its time.
pub(super) const DETAILS: [&str; 7] =
    ["energy_j", "registers", "spill_bytes", "shared_bytes", "occupancy", "compile_ms", "disturbed"];

/// The name of a trial's error against the reference, which only some problems record.
pub(super) const OUTPUT_ERROR: &str = "output_error";

/// In the order of [`DETAILS`]. What was not recorded is null.
pub(super) fn detail_values(timing: &Timing) -> [Json; 7] {
    let resources = timing.resources;
    [
        json!(timing.energy()),
        json!(resources.map(|used| used.registers)),
        json!(resources.and_then(|used| used.spill_bytes)),
        json!(resources.map(|used| used.shared_bytes)),
        json!(resources.map(|used| used.occupancy)),
        json!(timing.compile_ms),
        json!(timing.disturbed),
    ]
}

pub fn outcome(outcome: &Outcome) -> Json {
    let timing = match outcome {
        Outcome::Ok(timing) => timing,
        Outcome::Failed(failure) => {
            return json!({"status": failure.kind, "time_ms": null, "reason": failure.reason});
        }
    };
    let mut document = json!({
        "status": "ok",
        "time_ms": timing.median(),
        "verified": timing.verified,
        "samples_ms": timing.samples_ms,
        "interval_ms": Millis::estimate(&timing.samples_ms).interval,
    });
    for (name, value) in DETAILS.into_iter().zip(detail_values(timing)).filter(|(_, value)| !value.is_null())
    {
        document[name] = value;
    }
    if let Some(sensors) = timing.sensors {
        document["sensors"] = json!(sensors);
    }
    if !timing.counters.values.is_empty() {
        document["counters"] = json!(timing.counters.values);
    }
    if let Some(reason) = &timing.counters.why_missing {
        document["why_counters_are_missing"] = json!(reason);
    }
    if let Some(error) = timing.output_error {
        document[OUTPUT_ERROR] = json!(error);
    }
    document
}

/// The values by their parameters' names.
pub fn config(names: &[String], config: &Config) -> Json {
    names.iter().cloned().zip(config.0.iter().map(|value| json!(value))).collect::<Map<_, _>>().into()
}

pub fn trial<'a>(
    names: &[String],
    trial: &Trial,
    metrics: impl IntoIterator<Item = (&'a str, Option<f64>)>,
) -> Json {
    let mut document = outcome(&trial.outcome);
    document["config"] = config(names, &trial.config);
    for (name, value) in metrics {
        document["metrics"][name] = json!(value);
    }
    document
}

/// A trial with the metrics of its study.
pub fn study_trial(study: &StudyStatus, measured: &Trial) -> Json {
    trial(&study.parameters, measured, study.metrics_of(measured))
}

/// What bounds a study's winner, with its figures and the default's. It is null if the winner has no profile.
pub fn profile(study: &StudyStatus) -> Json {
    let document = |(winner, default): (Profile, _)| json!({"verdict": winner.verdict(), "winner": winner, "default": default});
    study.profiles().map(document).unwrap_or_default()
}
