//! Trials as CSV, which can be replayed.

use std::collections::HashSet;
use std::io::Write;

use serde_json::Value as Json;
use tunefleet_client::Client;
use tunefleet_shared::Value;
use tunefleet_shared::recording::table::{COLUMNS, text_cell};
use tunefleet_shared::trial::Trial;
use tunefleet_shared::wire::StudyStatus;

use super::for_each_trial;
use super::json::{DETAILS, OUTPUT_ERROR, detail_values};

/// The columns are the parameters of all studies, then [`COLUMNS`] and [`DETAILS`], the error if any study
/// records one, and then the metrics.
pub(super) async fn write(out: impl Write, client: &Client, studies: &[StudyStatus]) -> anyhow::Result<()> {
    let parameters = distinct(studies.iter().flat_map(|study| &study.parameters));
    let metrics = distinct(studies.iter().flat_map(|study| &study.metrics).map(|metric| &metric.name));
    let mut csv = csv::Writer::from_writer(out);
    let has_errors = studies.iter().any(|study| !study.tally.error_front.is_empty());
    let fixed =
        COLUMNS.into_iter().chain(DETAILS).chain(has_errors.then_some(OUTPUT_ERROR)).map(String::from);
    let title = |name: &&String| text_cell(name);
    csv.write_record(parameters.iter().map(title).chain(fixed).chain(metrics.iter().map(title)))?;
    let write_row = |study: &StudyStatus, trial: &Trial| {
        let values: Vec<_> = study.metrics_of(trial).collect();
        let metric = |name: &&String| Some(values.iter().find(|(metric, _)| metric == name)?.1?.to_string());
        let parameter_cells =
            parameters.iter().map(|name| parameter_cell(study, trial, name).unwrap_or_default());
        let metric_cells = metrics.iter().map(|name| metric(name).unwrap_or_default());
        let error = trial.outcome.timing().and_then(|timing| timing.output_error);
        let error_cell = has_errors.then(|| error.map(|error| format!("{error:e}")).unwrap_or_default());
        Ok(csv.write_record(
            parameter_cells.chain(outcome_cells(study, trial)).chain(error_cell).chain(metric_cells),
        )?)
    };
    for_each_trial(client, studies, write_row).await?;
    Ok(csv.flush()?)
}

fn parameter_cell(study: &StudyStatus, trial: &Trial, name: &str) -> Option<String> {
    let position = study.parameters.iter().position(|parameter| parameter == name)?;
    Some(match trial.config.0.get(position)? {
        Value::Text(text) => text_cell(text),
        number => number.to_string(),
    })
}

/// The cells of [`COLUMNS`] and of [`DETAILS`].
fn outcome_cells(study: &StudyStatus, trial: &Trial) -> impl Iterator<Item = String> {
    let timing = trial.outcome.timing();
    let detail_cell = |value| match value {
        Json::Null => String::new(),
        Json::String(text) => text_cell(&text),
        number => number.to_string(),
    };
    let columns = [
        trial.outcome.status(),
        timing.map(|timing| timing.median().0.to_string()).unwrap_or_default(),
        timing.map_or(0, |timing| timing.samples_ms.len()).to_string(),
        timing.is_some_and(|timing| timing.verified).to_string(),
        study.device.is_simulated().to_string(),
        text_cell(&study.key),
        study.problem_size.to_string(),
        text_cell(&study.device.name),
        trial.outcome.failure().map(|failure| text_cell(failure.headline())).unwrap_or_default(),
    ];
    columns.into_iter().chain(timing.map(detail_values).unwrap_or_default().map(detail_cell))
}

fn distinct<'a>(names: impl Iterator<Item = &'a String>) -> Vec<&'a String> {
    let mut seen = HashSet::new();
    names.filter(|name| seen.insert(*name)).collect()
}
