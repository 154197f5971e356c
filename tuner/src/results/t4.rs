//! A trial in T4, the auto-tuning community's results format.

use serde_json::{Value as Json, json};
use tunefleet_shared::trial::{FailureKind, Trial};
use tunefleet_shared::wire::StudyStatus;

/// The document before its results, and after them.
pub(super) const BRACKETS: [&str; 2] =
    [r#"{"schema_version": "1.0.0", "metadata": {"timeunit": "milliseconds"}, "results": ["#, "]}"];

/// The format has no place for a problem or a device, so each result names its own in further fields.
pub(super) fn result(study: &StudyStatus, trial: &Trial) -> Json {
    let (timing, failure) = (trial.outcome.timing(), trial.outcome.failure());
    let invalidity = match failure.map(|failure| failure.kind) {
        None => "correct",
        Some(FailureKind::CompileError) => "compile",
        Some(FailureKind::LaunchError | FailureKind::Crashed) => "runtime",
        Some(FailureKind::Timeout) => "timeout",
        Some(FailureKind::WrongOutput) => "correctness",
    };
    let time = timing.map(|timing| json!({"name": "time", "value": timing.median(), "unit": "ms"}));
    let energy = timing
        .and_then(|timing| timing.energy())
        .map(|joules| json!({"name": "energy", "value": joules, "unit": "J"}));
    let metrics = study
        .metrics_of(trial)
        .filter_map(|(name, value)| Some(json!({"name": name, "value": value?, "unit": ""})));
    json!({
        "configuration": super::json::config(&study.parameters, &trial.config),
        "times": {"runtimes": timing.map_or(&[][..], |timing| &timing.samples_ms)},
        "invalidity": invalidity,
        "correctness": u8::from(failure.is_none()),
        "measurements": time.into_iter().chain(energy).chain(metrics).collect::<Json>(),
        "objectives": [study.objective.as_ref().map_or("time", |objective| &objective.metric.name)],
    })
}
