//! Every screening trial as CSV, JSON, T4 or a Kernel Tuner cache file, a page at a time.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::Context;
use serde_json::json;
use tunefleet_client::Client;
use tunefleet_shared::Value;
use tunefleet_shared::recording::table::{COLUMNS, text_cell};
use tunefleet_shared::trial::Trial;
use tunefleet_shared::wire::StudyStatus;

use super::{DETAILS, detail_values, kernel_tuner, t4};

#[derive(Clone, Copy)]
enum Format {
    Csv,
    Json,
    T4,
    KernelTuner,
}

#[derive(Clone)]
pub(crate) struct ResultsFile {
    path: PathBuf,
    format: Format,
}

impl FromStr for ResultsFile {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let name = text.to_ascii_lowercase();
        let ends = [
            (".csv", Format::Csv),
            (".t4.json", Format::T4),
            (".cache.json", Format::KernelTuner),
            (".json", Format::Json),
        ];
        let (_, format) = ends.into_iter().find(|(end, _)| name.ends_with(end)).ok_or(
            "the name must end in .csv or .json, in .t4.json for T4, or in .cache.json for Kernel Tuner",
        )?;
        Ok(Self { path: text.into(), format })
    }
}

impl ResultsFile {
    fn folder(&self) -> &Path {
        self.path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }

    fn unwritable(&self) -> String {
        format!("cannot write {}", self.path.display())
    }

    pub(crate) fn check_writable(&self) -> anyhow::Result<()> {
        let existing = self.folder().ancestors().find(|folder| folder.exists()).unwrap_or(Path::new("."));
        tempfile::tempfile_in(existing).map(drop).with_context(|| self.unwritable())
    }

    pub(crate) fn check_holds(&self, studies: usize) -> anyhow::Result<()> {
        let holds = studies <= 1 || !matches!(self.format, Format::KernelTuner);
        anyhow::ensure!(
            holds,
            "{}: a cache file is of one problem on one device, and there are {studies} studies",
            self.unwritable()
        );
        Ok(())
    }

    pub(crate) async fn write(&self, client: &Client, studies: &[StudyStatus]) -> anyhow::Result<()> {
        self.check_holds(studies.len())?;
        let file = std::fs::create_dir_all(self.folder()).and_then(|()| File::create(&self.path));
        write(self.format, file.with_context(|| self.unwritable())?, client, studies)
            .await
            .with_context(|| self.unwritable())
    }
}

async fn write(
    format: Format,
    out: impl Write,
    client: &Client,
    studies: &[StudyStatus],
) -> anyhow::Result<()> {
    match format {
        Format::Csv => {
            let names = distinct(studies.iter().flat_map(|study| &study.parameters));
            let metrics =
                distinct(studies.iter().flat_map(|study| &study.metrics).map(|metric| &metric.name));
            let cells = |list: &[&String]| list.iter().map(|name| text_cell(name)).collect::<Vec<_>>();
            let mut csv = csv::Writer::from_writer(out);
            csv.write_record(
                [
                    cells(&names),
                    COLUMNS.map(String::from).into(),
                    DETAILS.map(String::from).into(),
                    cells(&metrics),
                ]
                .concat(),
            )?;
            let write_one = |study: &StudyStatus, trial: &Trial| {
                let own: Vec<_> = study.metrics_of(trial).collect();
                let value = |name: &&String| Some(own.iter().find(|(own, _)| own == name)?.1?.to_string());
                Ok(csv.write_record(
                    row(&names, study, trial)
                        .into_iter()
                        .chain(metrics.iter().map(|name| value(name).unwrap_or_default())),
                )?)
            };
            for_each(client, studies, write_one).await?;
            Ok(csv.flush()?)
        }
        Format::KernelTuner => {
            kernel_tuner::write(BufWriter::new(out), client, studies.first().context("there is no study")?)
                .await
        }
        Format::Json | Format::T4 => {
            let is_t4 = matches!(format, Format::T4);
            let (mut out, mut separator) = (BufWriter::new(out), "");
            write!(out, "{}", if is_t4 { t4::START } else { "[" })?;
            let write_one = |study: &StudyStatus, trial: &Trial| {
                let mut document =
                    if is_t4 { t4::result(study, trial) } else { super::full_trial_json(study, trial) };
                document["key"] = json!(study.key);
                document["problem_size"] = json!(study.problem_size);
                document["device"] = json!(study.device.name);
                document["simulated"] = json!(study.device.is_simulated());
                Ok(write!(out, "{}\n{document}", std::mem::replace(&mut separator, ","))?)
            };
            for_each(client, studies, write_one).await?;
            writeln!(out, "\n]{}", if is_t4 { "}" } else { "" })?;
            Ok(out.flush()?)
        }
    }
}

pub(crate) async fn for_each(
    client: &Client,
    studies: &[StudyStatus],
    mut visit: impl FnMut(&StudyStatus, &Trial) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    for study in studies {
        let mut after = 0;
        while let page @ [.., last] = client.trials(study.id, after).await?.as_slice() {
            page.iter().try_for_each(|stored| visit(study, &stored.trial))?;
            after = last.number;
        }
    }
    Ok(())
}

/// The parameters, then the cells of [`COLUMNS`].
fn row(names: &[&String], study: &StudyStatus, trial: &Trial) -> Vec<String> {
    let value =
        |name: &&String| match trial.config.0.get(study.parameters.iter().position(|own| own == *name)?)? {
            Value::Text(text) => Some(text_cell(text)),
            number => Some(number.to_string()),
        };
    let timing = trial.outcome.timing();
    let cell = |value| match value {
        serde_json::Value::Null => String::new(),
        serde_json::Value::String(text) => text_cell(&text),
        number => number.to_string(),
    };
    let details = timing.map(detail_values).unwrap_or_default().map(cell);
    let rest = [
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
    names.iter().map(|name| value(name).unwrap_or_default()).chain(rest).chain(details).collect()
}

fn distinct<'a>(names: impl Iterator<Item = &'a String>) -> Vec<&'a String> {
    let mut seen = std::collections::HashSet::new();
    names.filter(|name| seen.insert(*name)).collect()
}
