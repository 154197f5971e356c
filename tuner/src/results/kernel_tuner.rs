//! A study's trials as a Kernel Tuner cache file.

use std::collections::HashSet;
use std::io::Write;

use serde_json::{Value as Json, json};
use tunefleet_client::Client;
use tunefleet_shared::recording::spell_as_python;
use tunefleet_shared::trial::{FailureKind, Outcome, Trial};
use tunefleet_shared::wire::StudyStatus;

use super::for_each_trial;

/// Kernel Tuner wants the results last, each on a line, and the end just so.
pub(super) async fn write(mut out: impl Write, client: &Client, study: &StudyStatus) -> anyhow::Result<()> {
    let studies = std::slice::from_ref(study);
    let mut seen = HashSet::new();
    let mut values = vec![Vec::new(); study.parameters.len()];
    let note = |_: &StudyStatus, trial: &Trial| {
        let new = trial.config.0.iter().cloned().enumerate().filter(|setting| seen.insert(setting.clone()));
        new.for_each(|(slot, value)| values[slot].push(value));
        Ok(())
    };
    for_each_trial(client, studies, note).await?;
    let axes = study.problem_size.0.iter().rposition(|&extent| extent != 1).unwrap_or(0);
    let tune_params: serde_json::Map<_, _> =
        study.parameters.iter().cloned().zip(values.into_iter().map(|list| json!(list))).collect();
    let head = json!({
        "device_name": study.device.name,
        "kernel_name": study.key,
        "problem_size": study.problem_size.0[..=axes],
        "tune_params_keys": study.parameters,
        "tune_params": tune_params,
        "objective": "time",
        "simulated": study.device.is_simulated(),
    });
    let mut separator = "";
    write!(out, "{}, \"cache\": {{", head.to_string().strip_suffix('}').unwrap_or_default())?;
    let write_one = |_: &StudyStatus, trial: &Trial| {
        let key = Vec::from_iter(trial.config.0.iter().map(spell_as_python)).join(",");
        Ok(write!(
            out,
            "{}\n{}: {}",
            std::mem::replace(&mut separator, ","),
            json!(key),
            entry(study, trial)
        )?)
    };
    for_each_trial(client, studies, write_one).await?;
    write!(out, "}}\n}}")?;
    Ok(out.flush()?)
}

fn entry(study: &StudyStatus, trial: &Trial) -> Json {
    let mut entry = super::json::config(&study.parameters, &trial.config);
    for name in ["compile_time", "verification_time", "benchmark_time", "strategy_time", "framework_time"] {
        entry[name] = json!(0);
    }
    match &trial.outcome {
        Outcome::Failed(failure) if failure.kind == FailureKind::CompileError => {
            entry["time"] = json!("CompilationFailedConfig")
        }
        Outcome::Failed(_) => entry["time"] = json!("RuntimeFailedConfig"),
        Outcome::Ok(timing) => {
            entry["time"] = json!(timing.median());
            entry["times"] = json!(timing.samples_ms);
            entry["compile_time"] = json!(timing.compile_ms.unwrap_or_default());
            entry["benchmark_time"] = json!(timing.samples_ms.iter().map(|time| time.0).sum::<f64>());
            study.metrics_of(trial).for_each(|(name, value)| entry[name] = json!(value));
        }
    }
    entry
}
