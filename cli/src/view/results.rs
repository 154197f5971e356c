//! Every screening trial as CSV or JSON, a page at a time.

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

#[derive(Clone, Copy)]
enum Format {
    Csv,
    Json,
}

#[derive(Clone)]
pub(crate) struct ResultsFile {
    path: PathBuf,
    format: Format,
}

impl FromStr for ResultsFile {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let format =
            match text.rsplit_once('.').map(|(_, extension)| extension.to_ascii_lowercase()).as_deref() {
                Some("csv") => Format::Csv,
                Some("json") => Format::Json,
                _ => return Err("the name must end in .csv or .json"),
            };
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

    pub(crate) async fn write(&self, client: &Client, studies: &[StudyStatus]) -> anyhow::Result<()> {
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
            let mut names: Vec<&String> = Vec::new();
            for name in studies.iter().flat_map(|study| &study.parameters) {
                if !names.contains(&name) {
                    names.push(name);
                }
            }
            let mut csv = csv::Writer::from_writer(out);
            csv.write_record(names.iter().map(|name| text_cell(name)).chain(COLUMNS.map(String::from)))?;
            for_each(client, studies, |study, trial| Ok(csv.write_record(row(&names, study, trial))?))
                .await?;
            Ok(csv.flush()?)
        }
        Format::Json => {
            let (mut out, mut separator) = (BufWriter::new(out), "");
            write!(out, "[")?;
            let write_one = |study: &StudyStatus, trial: &Trial| {
                let mut document = super::trial_json(&study.parameters, trial);
                document["key"] = json!(study.key);
                document["problem_size"] = json!(study.problem_size);
                document["device"] = json!(study.device.name);
                document["simulated"] = json!(study.device.is_simulated());
                Ok(write!(out, "{}\n{document}", std::mem::replace(&mut separator, ","))?)
            };
            for_each(client, studies, write_one).await?;
            writeln!(out, "\n]")?;
            Ok(out.flush()?)
        }
    }
}

async fn for_each(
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
    names.iter().map(|name| value(name).unwrap_or_default()).chain(rest).collect()
}
