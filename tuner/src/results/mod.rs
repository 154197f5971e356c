//! Writes every screening trial as CSV, JSON, T4 or a Kernel Tuner cache file, a page at a time.

mod csv;
pub mod json;
mod kernel_tuner;
mod stored;
mod t4;

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::Context;
use serde_json::{Value as Json, json};
use tunefleet_client::Client;
use tunefleet_shared::files::{self, NewFile};
use tunefleet_shared::problem::Input;
use tunefleet_shared::trial::Trial;
use tunefleet_shared::wire::StudyStatus;

pub use self::stored::JobStore;
use crate::outputs::refuse_to_replace;

#[derive(Clone, Copy)]
enum Format {
    Csv,
    Json,
    T4,
    KernelTuner,
}

/// A file for trials. Its name tells its format.
#[derive(Clone)]
pub struct ResultsFile {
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
        files::folder_of(&self.path)
    }

    fn unwritable(&self) -> String {
        format!("cannot write {}", self.path.display())
    }

    /// Fails now, and not after tuning, if it cannot be written or would replace one of the run's inputs.
    pub(crate) fn check_writable<'a>(
        &self,
        inputs: &'a [Input],
        other_inputs: impl IntoIterator<Item = &'a PathBuf>,
    ) -> anyhow::Result<()> {
        refuse_to_replace(&self.path, inputs, other_inputs)?;
        anyhow::ensure!(!self.path.is_dir(), "{}: it is a folder", self.unwritable());
        let existing = self.folder().ancestors().find(|folder| folder.exists()).unwrap_or(Path::new("."));
        tempfile::tempfile_in(existing).map(drop).with_context(|| self.unwritable())
    }

    /// Fails if the format cannot hold this many studies.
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
        let file = std::fs::create_dir_all(self.folder()).and_then(|()| NewFile::create(&self.path));
        let new = file.with_context(|| self.unwritable())?;
        let out = BufWriter::new(new.file());
        let written = match self.format {
            Format::Csv => csv::write(out, client, studies).await,
            Format::Json => write_json_list(out, client, studies, ["[", "]"], json::study_trial).await,
            Format::T4 => write_json_list(out, client, studies, t4::BRACKETS, t4::result).await,
            Format::KernelTuner => {
                kernel_tuner::write(out, client, studies.first().context("there is no study")?).await
            }
        };
        written.and_then(|()| Ok(new.finish()?)).with_context(|| self.unwritable())
    }
}

/// Writes an entry for each trial between the two brackets. Each entry names its study.
async fn write_json_list(
    mut out: impl Write,
    client: &Client,
    studies: &[StudyStatus],
    [start, end]: [&str; 2],
    entry: fn(&StudyStatus, &Trial) -> Json,
) -> anyhow::Result<()> {
    write!(out, "{start}")?;
    let mut separator = "";
    let write_entry = |study: &StudyStatus, trial: &Trial| {
        let mut document = entry(study, trial);
        document["key"] = json!(study.key);
        document["problem_size"] = json!(study.problem_size);
        document["device"] = json!(study.device.name);
        document["simulated"] = json!(study.device.is_simulated());
        Ok(write!(out, "{}\n{document}", std::mem::replace(&mut separator, ","))?)
    };
    for_each_trial(client, studies, write_entry).await?;
    writeln!(out, "\n{end}")?;
    Ok(out.flush()?)
}

/// Visits the screening trials of these studies, in the order in which they were stored.
pub async fn for_each_trial(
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
