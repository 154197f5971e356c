//! Presentation. Results go to standard output, and all else to standard error.

mod kernel_tuner;
pub(crate) mod progress;
pub(crate) mod results;
pub(crate) mod summary;
mod t4;
pub(crate) mod timings;

use std::fmt::Display;
use std::io::{self, Write};

use comfy_table::{Table, presets};
use serde::Serialize;
use serde_json::{Map, Value as Json, json};
use tunefleet_shared::space::Config;
use tunefleet_shared::trial::{Millis, Outcome, Resources, Timing, Trial};
use tunefleet_shared::wire::StudyStatus;

#[derive(Clone, Copy)]
pub(crate) struct Output {
    pub json: bool,
}

impl Output {
    /// A reader that has closed the pipe is no error.
    pub(crate) fn print(self, document: &impl Serialize, text: impl FnOnce() -> String) {
        let text = if self.json {
            serde_json::to_string_pretty(document).unwrap_or_default()
        } else {
            plain(&text())
        };
        if !text.is_empty() {
            let _ = writeln!(io::stdout(), "{text}");
        }
    }
}

pub(crate) fn say(message: impl Display) {
    let _ = writeln!(io::stderr(), "{}", plain(&message.to_string()));
}

pub(crate) fn warn(message: impl Display) {
    say(format_args!("warning: {message}"));
}

/// Keeps keys and logs from sending commands to the terminal.
fn plain(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}")
}

/// Without rows there is no table.
pub(crate) fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(header).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    if table.is_empty() { String::new() } else { table.trim_fmt() }
}

/// What a trial may record besides its time.
pub(crate) const DETAILS: [&str; 7] =
    ["energy_j", "registers", "spill_bytes", "shared_bytes", "occupancy", "compile_ms", "disturbed"];

/// In the order of [`DETAILS`].
pub(crate) fn detail_values(timing: &Timing) -> [Json; 7] {
    let uses = json!(timing.resources);
    let [registers, spill, shared, occupancy] = [1, 2, 3, 4].map(|at| uses[DETAILS[at]].clone());
    [
        json!(timing.energy()),
        registers,
        spill,
        shared,
        occupancy,
        json!(timing.compile_ms),
        json!(timing.disturbed),
    ]
}

pub(crate) fn outcome_json(outcome: &Outcome) -> Json {
    match outcome {
        Outcome::Ok(timing) => {
            let mut document = json!({"status": "ok", "time_ms": timing.median(), "verified": timing.verified, "samples_ms": timing.samples_ms});
            document["interval_ms"] = json!(Millis::estimate(&timing.samples_ms).interval);
            DETAILS
                .iter()
                .zip(detail_values(timing))
                .filter(|(_, value)| !value.is_null())
                .for_each(|(name, value)| document[name] = value);
            document
        }
        Outcome::Failed(failure) => {
            json!({"status": failure.kind, "time_ms": null, "reason": failure.reason})
        }
    }
}

pub(crate) fn config_json(names: &[String], config: &Config) -> Json {
    names.iter().cloned().zip(config.0.iter().map(|value| json!(value))).collect::<Map<_, _>>().into()
}

pub(crate) fn trial_json(names: &[String], trial: &Trial) -> Json {
    let mut document = outcome_json(&trial.outcome);
    document["config"] = config_json(names, &trial.config);
    document
}

/// Such as `sgemm 512x512 on NVIDIA A100`.
pub(crate) fn title(study: &StudyStatus) -> String {
    format!("{} {} on {}", study.key, study.problem_size, study.device)
}

/// Such as `GFLOP/s 412.3, GB/s 90.12`.
pub(crate) fn metrics_text<'a>(metrics: impl Iterator<Item = (&'a str, Option<f64>)>) -> Option<String> {
    let show = |name: &str, value: f64| {
        format!("{name} {value:.*}", (3.0 - value.abs().log10().floor()).clamp(0.0, 9.0) as usize)
    };
    let all: Vec<_> = metrics.filter_map(|(name, value)| Some(show(name, value?))).collect();
    (!all.is_empty()).then(|| all.join(", "))
}

pub(crate) fn add_metrics<'a>(
    document: &mut Json,
    metrics: impl IntoIterator<Item = (&'a str, Option<f64>)>,
) {
    metrics.into_iter().for_each(|(name, value)| document["metrics"][name] = json!(value));
}

/// A study's trial, with its metrics.
pub(crate) fn full_trial_json(study: &StudyStatus, trial: &Trial) -> Json {
    let mut document = trial_json(&study.parameters, trial);
    add_metrics(&mut document, study.metrics_of(trial));
    document
}

/// What there is to say of a timing besides its time, as lines.
pub(crate) fn details(timing: &Timing) -> impl Iterator<Item = String> {
    let uses = timing.resources.map(|Resources { registers, spill_bytes, shared_bytes, occupancy }| {
  format!("uses:    {registers} registers, {} bytes spilled, {shared_bytes} bytes of shared memory, {:.0}% occupancy", spill_bytes.unwrap_or(0), 100.0 * occupancy) });
    let energy = timing.energy().map(|joules| format!("energy:  {joules:.4e} J"));
    [uses, energy, timing.disturbed.as_ref().map(|why| format!("warning: {why}"))].into_iter().flatten()
}
